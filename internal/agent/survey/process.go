package survey

import (
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// process is a running kubelet, distribution or runtime.
type process struct {
	pid, name string
	// exe is the program's file, if it can be read.
	exe  string
	args flags
}

// listProcesses reads the node's process table. What runs says more than what
// is installed: a node may hold several runtimes, of which the kubelet uses one.
func listProcesses(h *host.Host) []process {
	names := []string{"kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent", "containerd", "dockerd"}
	var found []process
	for _, dir := range h.Glob("/proc/[0-9]*") {
		// k3s overwrites its arguments with one string.
		first, rest, _ := strings.Cut(h.Text(dir+"/cmdline"), "\x00")
		args := append(strings.Fields(first), strings.Split(rest, "\x00")...)
		name := path.Base(args[0])
		if !slices.Contains(names, name) || nested(h.Text(dir+"/status")) {
			continue
		}
		exe, _ := h.Readlink(dir + "/exe")
		found = append(found, process{pid: path.Base(dir), name: name, exe: exe, args: args})
	}
	return found
}

// nested reports whether a process is in a container, like the kubelet of a kind cluster in a pod.
func nested(status string) bool {
	for line := range strings.Lines(status) {
		if pids, ok := strings.CutPrefix(line, "NSpid:"); ok {
			return len(strings.Fields(pids)) > 1
		}
	}
	return false
}

// flags is a command line.
type flags []string

// get returns the last value of a flag, given as name=value or as two arguments.
func (f flags) get(names ...string) string {
	var value string
	for i, arg := range f {
		name, inline, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			value = inline
		case i+1 < len(f):
			value = f[i+1]
		}
	}
	return strings.Trim(value, `"'`)
}
