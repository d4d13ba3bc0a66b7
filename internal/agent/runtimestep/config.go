package runtimestep

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

const (
	// runc names both the built-in handler and its program.
	runc     = "runc"
	runcShim = "io.containerd.runc.v2"
	// linuxShim is the shim that containerd 2 has dropped. Its program is set in a plugin of its own.
	linuxShim = "io.containerd.runtime.v1.linux"
	enableCDI = "enable_cdi"
)

// config is a runtime's configuration as its files have it. Keys start at containerd's CRI table, or at the top of Docker's file.
type config struct {
	docker bool
	// mergesKeys says that imports add to a table, as from containerd 2 on. Before that, they replace it whole.
	mergesKeys bool
	// path is the main file, with no link left in it. It is the only one that is ever edited.
	path string
	// data is nil if there is no such file.
	data []byte
	perm host.Perm
	// files holds the main file, and then its imports.
	files []configFile
}

type configFile struct {
	name    string
	version int
	tree    confedit.Tree
}

// criKey returns where containerd's settings for running containers are.
func (f configFile) criKey() []string {
	switch f.version {
	case 0:
		return nil // Docker's file
	case 1:
		return []string{"plugins", "cri"}
	case 2:
		return []string{"plugins", "io.containerd.grpc.v1.cri"}
	}
	return []string{"plugins", "io.containerd.cri.v1.runtime"}
}

func (f configFile) table() confedit.Tree { return f.tree.Table(f.criKey()...) }

// read fills in the files.
func (c *config) read(h *host.Host, name string) (err error) {
	c.perm, c.files = host.Perm{Mode: 0o644}, []configFile{{name: name}}
	if c.path, err = h.Resolve(name); err != nil {
		return err
	}
	data, err := h.ReadFile(c.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info, err := h.Stat(c.path); err == nil {
		c.perm = host.PermOf(info)
	}
	parsed, err := c.with(data)
	if err != nil {
		return err
	}
	*c = parsed
	if c.docker {
		return nil
	}
	names, err := survey.ContainerdFiles(h, name)
	if err != nil {
		return err
	}
	for _, name := range names[1:] {
		file, err := c.parse(name, []byte(h.Text(name)), c.files[0].version)
		if err != nil {
			return err
		}
		c.files = append(c.files, file)
	}
	return nil
}

func (c config) format() confedit.Format {
	if c.docker {
		return confedit.JSON{}
	}
	return confedit.TOML{}
}

func (c config) parse(name string, data []byte, defaultVersion int) (configFile, error) {
	tree, err := confedit.Parse(c.format(), data)
	if err != nil {
		return configFile{}, fmt.Errorf("reading %s: %w", name, err)
	}
	file := configFile{name: name, tree: tree}
	if version, _ := tree["version"].(int64); !c.docker {
		file.version = cmp.Or(int(version), defaultVersion)
	}
	return file, nil
}

// with returns the configuration with another main file.
func (c config) with(data []byte) (config, error) {
	version := 1
	if data == nil {
		version = 2 // a new file gets the version that every containerd reads
	}
	main, err := c.parse(c.files[0].name, data, version)
	c.data, c.files = data, append([]configFile{main}, c.files[1:]...)
	return c, err
}

// edited returns the configuration with the settings made in its main file.
func (c config) edited(settings ...confedit.Setting) (config, error) {
	if len(settings) == 0 {
		return c, nil
	}
	data := c.data
	if data == nil && !c.docker {
		data = []byte("version = 2\n")
	}
	data, err := confedit.Apply(c.format(), data, c.files[0].fromTop(settings)...)
	if err != nil {
		return c, fmt.Errorf("in %s, %w", c.files[0].name, err)
	}
	return c.with(data)
}

// fromTop returns the settings with keys that start at the top of the file.
func (f configFile) fromTop(settings []confedit.Setting) []confedit.Setting {
	settings = slices.Clone(settings)
	for i, s := range settings {
		settings[i].Key = slices.Concat(f.criKey(), s.Key)
	}
	return settings
}

// merged returns the outcome of all the files.
func (c config) merged() confedit.Tree {
	merged := confedit.Tree{}
	for _, file := range c.files {
		if file.table() != nil && !c.mergesKeys {
			clear(merged)
		}
		for _, s := range file.table().Settings() {
			merged.Put(s)
		}
	}
	return merged
}

func (c config) defaultKey() []string {
	if c.docker {
		return []string{"default-runtime"}
	}
	return []string{"containerd", "default_runtime_name"}
}

// handlerKey returns the table of all handlers, or a key beneath it.
func (c config) handlerKey(rest ...string) []string {
	if c.docker {
		return append([]string{"runtimes"}, rest...)
	}
	return append([]string{"containerd", "runtimes"}, rest...)
}

func (c config) programKey(handler string) []string {
	if c.docker {
		return c.handlerKey(handler, "path")
	}
	return c.handlerKey(handler, "options", "BinaryName")
}

// state returns the handlers that the runtime would have after its next start.
func (c config) state() daemon.State {
	merged := c.merged()
	state := daemon.State{Default: cmp.Or(merged.Text(c.defaultKey()...), runc), Handlers: map[string]daemon.Handler{runc: {}}}
	for name := range merged.Table(c.handlerKey()...) {
		state.Handlers[name] = daemon.Handler{
			Type: merged.Text(c.handlerKey(name, "runtime_type")...), Program: merged.Text(c.programKey(name)...),
			SystemdCgroup: merged.Get(c.handlerKey(name, "options", "SystemdCgroup")...) == true,
		}
	}
	return state
}

// program returns what a handler starts containers with.
func (c config) program(h daemon.Handler) string {
	if h.Type != linuxShim {
		return cmp.Or(h.Program, runc)
	}
	program := runc
	for _, file := range c.files {
		program = cmp.Or(file.tree.Text("plugins", linuxShim, "runtime"), file.tree.Text("plugins", "linux", "runtime"), program)
	}
	return program
}
