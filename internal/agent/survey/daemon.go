package survey

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Daemon is the process of containerd or Docker.
type Daemon struct {
	// PID is empty if the process was not found.
	PID string
	// Exe is the program's file. It ends in " (deleted)" once that has been replaced.
	Exe  string
	args flags
}

// Flag returns the last value of a flag, or "".
func (d Daemon) Flag(names ...string) string { return d.args.get(names...) }

// FindDaemon returns the process of the runtime that the kubelet uses.
func FindDaemon(h *host.Host, r protocol.Runtime) Daemon {
	for _, p := range listProcesses(h) {
		if r.Name == "docker" && p.name == "dockerd" || r.Name == "containerd" && p.serves(h, r.Socket) {
			return Daemon{PID: p.pid, Exe: p.exe, args: p.args}
		}
	}
	return Daemon{}
}

// serves reports whether the process is the containerd behind a socket.
func (p process) serves(h *host.Host, socket string) bool {
	if p.name != "containerd" {
		return false
	}
	config, _ := readContainerdFile(h, cmp.Or(p.args.get("--config", "-c"), defaultContainerdConfig))
	return resolved(h, cmp.Or(p.args.get("--address", "-a"), config.Plugins.GRPC.Address, config.GRPC.Address, containerdSocket)) == socket
}

// ContainerdFiles lists a main configuration file and its imports, in the order in which containerd loads them.
func ContainerdFiles(h *host.Host, main string) ([]string, error) {
	config, err := loadContainerdConfig(h, main, true)
	return config.files, err
}

// Owner names the distribution that configures and starts containerd, or is empty. A distribution can be pointed at
// the system's containerd, and then does neither.
func Owner(r protocol.Runtime) string {
	if r.Config == defaultContainerdConfig {
		return ""
	}
	return r.Distribution
}

// EditAdvice says how to make an edit to one of containerd's files so that it lasts and takes effect. The distributions write
// their files anew at each start. The version is that of the main file.
func EditAdvice(h *host.Host, r protocol.Runtime, version int, file, edit string) string {
	owner, dir := Owner(r), path.Dir(r.Config)
	restart := restartAdvice(h, owner)
	switch {
	case generatedByK0s(h, r, file):
		return fmt.Sprintf("create %s/containerd.d/runtime.toml with the line 'version = %d', and there %s; "+
			"k0s then restarts containerd by itself", dir, version, edit)
	case file != r.Config:
	case owner == microK8s:
		file = dir + "/containerd-template.toml"
	case owner == k3s || owner == rke2:
		template := dir + "/config.toml.tmpl"
		if version >= 3 {
			template = dir + "/config-v3.toml.tmpl"
		}
		// The stock template has the table already, and TOML allows it only once. A template that includes that one cannot add the key.
		if text := h.Text(template); text == "" || strings.Contains(text, `template "base"`) {
			return fmt.Sprintf("copy %s to %s, and there %s, %s. The copy names this release's folders, so remove it before an upgrade",
				file, template, edit, restart)
		}
		file = template
	}
	return fmt.Sprintf("in %s, %s, %s", file, edit, restart)
}

func generatedByK0s(h *host.Host, r protocol.Runtime, file string) bool {
	return Owner(r) == k0s && strings.HasPrefix(h.Text(r.Config), "# k0s_managed=true") &&
		(file == r.Config || strings.HasPrefix(file, "/run/"))
}

// ContainerPrograms lists the programs that started the containers which may still run. A container calls
// that program again to be stopped, entered or removed. complete is false if there are containers that do not tell.
func ContainerPrograms(h *host.Host) (programs []string, complete bool) {
	complete = true
	seen := map[string]bool{}
	for _, process := range h.Glob("/proc/[0-9]*") {
		if !strings.HasPrefix(h.Text(process+"/comm"), "containerd-shim") {
			continue
		}
		// A shim works in the folder of one of its containers, and notes the program in each of them.
		bundle, err := h.Readlink(process + "/cwd")
		if err != nil || seen[path.Dir(bundle)] {
			continue
		}
		seen[path.Dir(bundle)] = true
		complete = complete && !strings.Contains(bundle, "io.containerd.runtime.v1.linux")
		for _, note := range h.Glob(path.Dir(bundle) + "/*/options.json") {
			var options struct {
				Program string `json:"binary_name"`
			}
			if json.Unmarshal([]byte(h.Text(note)), &options) == nil && options.Program != "" && !slices.Contains(programs, options.Program) {
				programs = append(programs, options.Program)
			}
		}
	}
	return programs, complete
}
