package runtimestep

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

const noSystemd = "the node has no systemd, so a bad change could not be undone"

// obstacle says why work on the runtime's configuration is not safe, or returns "". The settings are those to be made.
func (e *engine) obstacle(ctx context.Context, work protocol.RuntimeWork, settings []confedit.Setting) string {
	main := e.config.files[0].name
	// The keys that decide the outcome count even where the main file needs no edit, since the way back may have to set them.
	decisive := settings
	if len(settings) == 0 {
		decisive = e.config.pin(e.running)
	}
	overrider := e.config.overrider(decisive).name
	switch {
	case !e.config.docker && survey.Owner(e.Facts.Runtime) != "":
		return survey.Owner(e.Facts.Runtime) + " rewrites containerd's configuration at each start"
	case e.unreadable != nil:
		return e.unreadable.Error()
	case overrider != main:
		return fmt.Sprintf("%s imports %s, which would override an edit", main, overrider)
	case e.config.docker && e.dockerFlag() != "":
		return "dockerd is started with " + e.dockerFlag() + ", and its configuration file must not repeat that setting"
	case !e.Host.HasSystemd():
		return noSystemd
	}
	if reason := cmp.Or(e.generated(), e.unwritable(e.config.path)); reason != "" || work == protocol.WorkEdit {
		return reason
	}
	return cmp.Or(e.unitObstacle(ctx), e.unloadedEdit())
}

func (e *engine) dockerFlag() string {
	for _, flag := range []string{"--default-runtime", "--add-runtime"} {
		if e.process.Flag(flag) != "" {
			return flag
		}
	}
	return ""
}

// generated says why an edit would not last. Tools that own a file say so in the comments that start it.
func (e *engine) generated() string {
	head := regexp.MustCompile(`^\x{feff}?(\s*#.*)*`).Find(e.config.data)
	owned := regexp.MustCompile(`(?i)(do not|don't) (edit|modify)|managed by|ansible.managed|auto-?generated|will be overwritten`)
	if mark := owned.Find(head); mark != nil {
		return fmt.Sprintf("%s says %q, so you must edit the source that the file is made from", e.config.path, mark)
	}
	if strings.HasPrefix(e.config.path, "/run/") {
		return e.config.path + " is created again at each boot, so you must edit the source that the file is made from"
	}
	return ""
}

// unwritable says why a file cannot be replaced. It tries nothing, since a survey has the node's root read-only.
func (n *Node) unwritable(name string) string {
	const pointField, optionsField = 4, 5
	var point, options string
	for line := range strings.Lines(n.Host.Text("/proc/1/mountinfo")) {
		f := strings.Fields(line)
		if len(f) <= optionsField || len(f[pointField]) < len(point) {
			continue
		}
		if strings.HasPrefix(name+"/", strings.TrimSuffix(f[pointField], "/")+"/") {
			point, options = f[pointField], f[optionsField]
		}
	}
	switch {
	case strings.HasPrefix(options, "ro"):
		return name + " is on a read-only file system"
	case point == name:
		return name + " is a separate mount"
	case n.immutable(name) || n.immutable(path.Dir(name)):
		return name + " is immutable (see lsattr)"
	}
	return ""
}

// exposed returns the file, or a folder above it, that others than root can write to, or "". A wrapper runs as root for every
// container. Huawei's also refuses such a path, but only for a pod with chips, so that no proof would show it.
func (n *Node) exposed(file string) (string, host.Perm) {
	const othersWrite = 0o022
	name, _ := n.Host.Resolve(file) // a path that does not resolve has failed the plan by now
	for ; len(name) > 1; name = path.Dir(name) {
		info, err := n.Host.Stat(name)
		if err != nil {
			continue
		}
		if perm := host.PermOf(info); perm.Mode&othersWrite != 0 || perm.UID != os.Geteuid() {
			return name, perm
		}
	}
	return "", host.Perm{}
}

func (n *Node) immutable(name string) bool {
	// These are Linux's FS_IOC_GETFLAGS, FS_IMMUTABLE_FL and FS_APPEND_FL, which x/sys lacks on other systems.
	const getFlags, immutable, appendOnly = 0x80086601, 0x10, 0x20
	local, err := n.Host.Local(name)
	if err != nil {
		return false
	}
	f, err := os.OpenFile(local, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	flags, err := unix.IoctlGetInt(int(f.Fd()), getFlags)
	return err == nil && flags&(immutable|appendOnly) != 0
}

func unitOf(a daemon.Address) string { return a.Kind + ".service" }

// unitObstacle says why systemd cannot restart or reload the runtime with no harm to what runs.
func (e *engine) unitObstacle(ctx context.Context) string {
	name := unitOf(e.address)
	out, err := e.Host.Output(ctx, "systemctl", "show", "--property=MainPID,KillMode,CanReload,RequiredBy,BoundBy,ConsistsOf", name)
	if err != nil {
		return fmt.Sprintf("systemd cannot be asked about %s: %v", name, err)
	}
	unit := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		unit[key] = value
	}
	followers := strings.Fields(unit["RequiredBy"] + " " + unit["BoundBy"] + " " + unit["ConsistsOf"])
	switch {
	case e.process.PID == "" || unit["MainPID"] != e.process.PID:
		return fmt.Sprintf("the kubelet's %s is not the one that %s runs", e.name(), name)
	case e.config.docker && unit["CanReload"] != "yes":
		return name + " has no ExecReload"
	case e.config.docker:
		return ""
	case unit["KillMode"] != "process" && unit["KillMode"] != "none":
		return fmt.Sprintf("%s has KillMode=%s, so a restart would stop every pod unless you set KillMode=process", name, unit["KillMode"])
	case strings.HasSuffix(e.process.Exe, " (deleted)"):
		return "containerd's program was replaced since it started, so a restart could not be undone"
	case slices.Contains(followers, "docker.service") && e.dockerIsFragile(ctx):
		return "Docker would restart with containerd, and stop its containers unless you set live-restore"
	}
	return ""
}

func (e *engine) dockerIsFragile(ctx context.Context) bool {
	// Asking a Docker that does not run would start it.
	if survey.FindDaemon(e.Host, protocol.Runtime{Name: daemon.Docker}).PID == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	state, err := e.connect(daemon.Address{Kind: daemon.Docker, Socket: dockerSocket}).State(ctx)
	return err != nil || state.Fragile
}

// unloadedEdit names an edit that containerd has yet to load, and that could stop the node. A restart would put it
// in force, and the file from before it is gone.
func (e *engine) unloadedEdit() string {
	if e.config.docker {
		return ""
	}
	const format = "containerd's files set %s, but it runs without that setting, so a restart could not be undone"
	merged, running, main := e.config.merged(), e.running.Settings, e.config.files[0].tree
	for _, s := range []struct{ key, configured, running string }{
		{"root", main.Text("root"), running.Text("containerdRootDir")},
		{"snapshotter", merged.Text("containerd", "snapshotter"), running.Text("containerd", "snapshotter")},
		{"sandbox_image", merged.Text("sandbox_image"), running.Text("sandboxImage")},
	} {
		flagged := e.process.Flag("--"+s.key) != ""
		if s.configured != "" && s.running != "" && path.Clean(s.configured) != path.Clean(s.running) && !flagged {
			return fmt.Sprintf(format, fmt.Sprintf("%s to %q", s.key, s.configured))
		}
	}
	configured := e.config.state()
	if systemd := configured.Handlers[configured.Default].SystemdCgroup; systemd != e.running.Handlers[e.running.Default].SystemdCgroup {
		return fmt.Sprintf(format, fmt.Sprint("SystemdCgroup to ", systemd))
	}
	for _, registry := range []confedit.Tree{merged.Table("registry"), main.Table("plugins", "io.containerd.cri.v1.images", "registry")} {
		if registry.Text("config_path") != "" && len(registry.Table("mirrors").Settings()) > 0 {
			return "containerd's files set both registry.mirrors and config_path, and it does not start with both"
		}
	}
	return ""
}
