//go:build linux

package containerd

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

// noContainers is a real daemon that is taken at its word. These nodes cannot run containers; test/lab proves those.
type noContainers struct{ daemon.Daemon }

func (noContainers) SandboxImage(context.Context) (string, error) { return "none", nil }
func (noContainers) Prove(context.Context, daemon.Proof) error    { return nil }

// runtimeStep returns the agent's runtime step for the node, with the test in the place of systemd.
func (n *node) runtimeStep(s setup) *runtimestep.Node {
	h := &host.Host{Root: n.Root}
	j, err := journal.Open(n.t.Context(), h)
	must(n.t, err)
	n.t.Cleanup(func() { must(n.t, j.Close()) })
	facts := &protocol.Facts{Runtime: protocol.Runtime{
		Name: "containerd", Version: n.version, Socket: "/run/containerd/containerd.sock", Config: n.config,
	}}
	if s.kubelet != "" {
		facts.Runtime.Distribution = "k3s"
	}
	r := &runtimestep.Node{
		Env: &step.Env{Host: h, Bundle: "x", Facts: facts, Journal: j, Executable: os.DevNull}, AllowRestart: true,
		Connect: func(a daemon.Address) daemon.Daemon { return noContainers{daemon.At(h, a)} },
	}
	n.write(hosttest.Files{"/run/systemd/system/": ""})
	h.Runner = func(ctx context.Context, c host.Command) (string, error) {
		switch line := strings.Join(c.Args, " "); {
		case c.Args[0] != "systemctl":
			c.Args[0] = path.Base(c.Args[0]) // the process table shows the daemons from outside their nodes
			return n.Run(ctx, c)
		case c.Args[1] == "show":
			return "MainPID=" + survey.FindDaemon(h, facts.Runtime).PID + "\nKillMode=process", nil
		case line == "systemctl restart containerd.service":
			_, err := n.restart()
			return "", err
		case c.Args[1] == "restart":
			return "", r.Run(ctx, func() {})
		}
		return "", nil
	}
	return r
}

// TestRuntimeStep adds a handler to each shape of configuration, and takes it out again.
func TestRuntimeStep(t *testing.T) {
	const program = "/usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime"
	wrapper := protocol.RuntimeStep{Handler: &protocol.RuntimeHandler{Name: "wrapper", Program: program, Default: true}}
	all := []setup{{name: "every default", majors: []int{1, 2}, files: func(n *node) hosttest.Files {
		defaults := n.run("containerd", "config", "default")
		return hosttest.Files{mainConfig: strings.ReplaceAll(defaults, "SystemdCgroup = false", "SystemdCgroup = true")}
	}}}
	// The others differ from these only in their registries.
	for _, s := range setups() {
		if slices.Contains([]string{"no file", "no version", "ascend-deployer", "Olares with version 3", "k3s", "a drop-in"}, s.name) {
			all = append(all, s)
		}
	}
	// The nodes share one process table, in which the agent must find one daemon.
	var turn sync.Mutex
	onEach(t, all, []int{1, 2}, func(t *testing.T, n *node, s setup) {
		turn.Lock()
		defer func() { n.stop(); turn.Unlock() }()
		n.write(hosttest.Files{program: "#!/bin/sh"})
		n.mustRestart()
		r, keepsSettings, text := n.runtimeStep(s), n.keepsSettings(), n.Text(n.config)
		state := func() daemon.State {
			state, err := daemon.At(n.Host, daemon.Address{Socket: r.Facts.Runtime.Socket}).State(t.Context())
			must(t, err)
			return state
		}
		before := state()
		want := cmp.Or(map[string]protocol.StepState{"ascend-deployer": protocol.StepOK, "k3s": protocol.StepKept}[s.name], protocol.StepChanged)
		if s.name == "a drop-in" && n.major == 1 {
			want = protocol.StepKept
		}
		if result := r.Apply(t.Context(), "runtime", wrapper); result.State != want {
			t.Fatalf("got %s (%s), want %s", result.State, result.Message, want)
		}
		if want != protocol.StepChanged {
			return
		}
		after, copied := state(), before.Handlers["runc"]
		copied.Program = program
		if after.Default != "wrapper" || after.Handlers["wrapper"] != copied || after.Handlers["runc"] != before.Handlers["runc"] {
			t.Fatalf("the handlers were %+v, and are %+v with the default %s", before.Handlers, after.Handlers, after.Default)
		}
		keepsSettings()
		// A later edit keeps the purge from just putting the old file back.
		n.write(hosttest.Files{n.config: "# later\n" + n.Text(n.config) + "\n"})
		if results := r.Purge(t.Context(), nil); results[0].State != protocol.StepChanged {
			t.Fatalf("the purge gave %+v", results)
		}
		unquoted := strings.NewReplacer(`"`, "", "'", "").Replace
		got := n.Text(n.config)
		if unquoted(got) != unquoted("# later\n"+cmp.Or(text, "version = 2")) || !maps.Equal(state().Handlers, before.Handlers) {
			t.Errorf("the purge left the handlers %+v, and:\n%s", state().Handlers, got)
		}
	})
}
