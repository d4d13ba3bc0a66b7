package runtimestep_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

const (
	configTOML = "/etc/containerd/config.toml"
	daemonJSON = "/etc/docker/daemon.json"
	program    = "/opt/vendor/bin/wrapper"
	list       = "/etc/vendor.d/base.list"
	unitFile   = "/etc/systemd/system/kubectl-accel-runtime.service"
	cri        = `plugins."io.containerd.grpc.v1.cri"`
	ownConfig  = "# ours\nversion = 2\n[" + cri + ".containerd.runtimes.runc]\n  runtime_type = 'io.containerd.runc.v2'\n" +
		"[" + cri + ".containerd.runtimes.runc.options]\n  SystemdCgroup = true # as the kubelet\n"
)

// node is a temporary folder with a made-up systemd and runtime. A wrapper acts as its text says, such as "broken".
type node struct {
	*host.Host
	t *testing.T
	// runtime is the Node's word on it.
	runtime string
	running daemon.State
	down    bool
	// unit holds the runtime's properties, and refuse a text with which in its file the runtime does not start.
	unit, refuse    string
	invalid         string
	restarts, boots int
	// watch is called with each line that the agent logs.
	watch func(line string)
	agent string
}

// powerCut ends the agent and the unit at once.
type powerCut struct{}

// simulate runs a test on fake time, on a node that has started with the files.
func simulate(t *testing.T, runtime string, files hosttest.Files, test func(*node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		process := "containerd"
		if strings.HasPrefix(runtime, "docker") {
			process = "dockerd"
		}
		n := &node{t: t, runtime: runtime, unit: "MainPID=7\nKillMode=process\nCanReload=yes\n", refuse: "\x00", invalid: "\x00"}
		n.Host = hosttest.New(t, hosttest.Files{
			"/run/systemd/system/": "", "/etc/systemd/system/multi-user.target.wants/": "", "/usr/local/sbin/": "", "/var/lib/": "", "/opt/": "",
			"/usr/bin/runc": "#!runc", "/run/containerd/containerd.sock": "", "/proc/7/cmdline": process, "/proc/7/exe": "-> /usr/bin/" + process,
		}, files)
		n.Runner, n.Log, n.agent = n.command, n, n.source("agent")
		n.boot()
		test(n)
	})
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) write(files hosttest.Files) { hosttest.Write(n.t, n.Host, files) }

func (n *node) read(name string) string {
	data, _ := n.ReadFile(name)
	return string(data)
}

func (n *node) Write(line []byte) (int, error) {
	if n.watch != nil {
		n.watch(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func (n *node) docker() bool { return strings.HasPrefix(n.runtime, "docker") }

// boot starts the node as systemd would: the unit first, if it is enabled, and the runtime once that is ready.
func (n *node) boot() {
	n.boots++
	n.write(hosttest.Files{"/proc/sys/kernel/random/boot_id": fmt.Sprint(n.boots)})
	n.down, n.running = true, daemon.State{Default: "runc", Handlers: map[string]daemon.Handler{"runc": {}}}
	if n.Exists("/etc/systemd/system/multi-user.target.wants/" + filepath.Base(unitFile)) {
		n.must(n.step(nil).Run(n.t.Context(), n.load))
	} else {
		n.load()
	}
}

// load has the runtime read its main file.
func (n *node) load() {
	var tree confedit.Tree
	if n.docker() {
		// Like the real one, it keeps each setting that the file lacks.
		_ = json.Unmarshal([]byte(n.read(daemonJSON)), &tree)
		n.down, n.running.Default = false, cmp.Or(tree.Text("default-runtime"), n.running.Default)
		if tree["runtimes"] != nil {
			n.running.Handlers = map[string]daemon.Handler{"runc": {}}
		}
		for name := range tree.Table("runtimes") {
			n.running.Handlers[name] = daemon.Handler{Program: tree.Text("runtimes", name, "path")}
		}
		return
	}
	n.down = toml.Unmarshal([]byte(n.read(configTOML)), &tree) != nil || strings.Contains(n.read(configTOML), n.refuse)
	version, _ := tree["version"].(int64)
	table := tree.Table("plugins", []string{"cri", "cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"}[version])
	onByDefault := table["enable_cdi"] == nil && strings.Contains(n.runtime, "//2")
	n.running = daemon.State{
		Default: cmp.Or(table.Text("containerd", "default_runtime_name"), "runc"), Settings: confedit.Tree{"sandboxImage": "pause:1"},
		CDI:      !strings.Contains(n.runtime, "//1.6") && (table["enable_cdi"] == true || onByDefault),
		Handlers: map[string]daemon.Handler{"runc": {Type: "io.containerd.runc.v2"}},
	}
	for name := range table.Table("containerd", "runtimes") {
		h := table.Table("containerd", "runtimes", name)
		n.running.Handlers[name] = daemon.Handler{
			Type: h.Text("runtime_type"), Program: h.Text("options", "BinaryName"), SystemdCgroup: h.Get("options", "SystemdCgroup") == true,
		}
	}
}

func (n *node) command(ctx context.Context, c host.Command) (string, error) {
	switch line := strings.Join(c.Args, " "); {
	case strings.HasSuffix(line, "config dump") && strings.Contains(n.read(configTOML), n.invalid):
		return "", errors.New("invalid plugin config")
	case strings.HasPrefix(line, "systemctl show"):
		return n.unit, nil
	case strings.HasSuffix(line, "start "+filepath.Base(unitFile)):
		n.runUnit(context.WithoutCancel(ctx))
	case line == "systemctl restart containerd.service" || line == "systemctl reload docker.service":
		n.restarts++
		n.load()
		fmt.Fprintln(n, "the runtime has read its file")
	}
	return "", nil
}

// killed ends the unit alone, which systemd then starts again.
type killed struct{}

func (n *node) runUnit(ctx context.Context) {
	for survive[killed](func() { n.must(n.step(nil).Run(ctx, func() {})) }) {
		n.t.Log("the unit was killed")
	}
}

// survive runs work, and reports whether that was ended by a T.
func survive[T any](work func()) (ended bool) {
	defer func() {
		value := recover()
		if _, ended = value.(T); value != nil && !ended {
			panic(value)
		}
	}()
	work()
	return false
}

func (n *node) State(context.Context) (daemon.State, error) {
	if n.down {
		return daemon.State{}, errors.New("connection refused")
	}
	return n.running, nil
}

func (n *node) SandboxImage(context.Context) (string, error) { return "pause:1", nil }

func (n *node) Prove(ctx context.Context, p daemon.Proof) error {
	name := cmp.Or(n.running.Handlers[cmp.Or(p.Handler, n.running.Default)].Program, "/usr/bin/runc")
	switch text := n.Text(name); {
	case n.down || text == "" || strings.Contains(text, "broken"):
		return fmt.Errorf("%s failed", name)
	case strings.Contains(text, "disturbed"):
		return daemon.ErrDisturbed
	case strings.Contains(text, "only the pod"):
		return daemon.ErrOnlyPod
	case strings.Contains(text, "slow"):
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
		return ctx.Err()
	}
	return nil
}

func (n *node) step(j *journal.Journal) *runtimestep.Node {
	facts, err := survey.Node(n.t.Context(), n.Host, protocol.Task{Runtime: n.runtime})
	n.must(err)
	env := &step.Env{Host: n.Host, Bundle: "x", Facts: facts, Journal: j, Executable: n.agent}
	return &runtimestep.Node{Env: env, AllowRestart: true, Connect: func(daemon.Address) daemon.Daemon { return n }}
}

// locked runs a task that may change the node.
func (n *node) locked(task func(*runtimestep.Node)) {
	j, err := journal.Open(n.t.Context(), n.Host)
	n.must(err)
	defer func() { n.must(j.Close()) }()
	s := n.step(j)
	n.must(s.Settle(n.t.Context()))
	task(s)
}

func (n *node) expect(result protocol.StepResult, state protocol.StepState, texts ...string) protocol.RuntimeStatus {
	n.t.Helper()
	report, _ := json.Marshal(result)
	all := strings.ReplaceAll(string(report), `\"`, `"`)
	for _, text := range append(texts, `"state":"`+string(state)) {
		if !strings.Contains(all, text) {
			n.t.Fatalf("%s is missing from %s", text, all)
		}
	}
	return *cmp.Or(result.Runtime, new(protocol.RuntimeStatus))
}

// check is survey, which must change nothing.
func (n *node) check(s protocol.RuntimeStep) protocol.StepResult {
	n.t.Helper()
	defer n.rememberAll()()
	return n.survey(s)
}

func (n *node) survey(s protocol.RuntimeStep) protocol.StepResult {
	j, err := journal.Read(n.Host)
	n.must(err)
	return n.step(j).Check(n.t.Context(), "runtime", s)
}

func (n *node) apply(s protocol.RuntimeStep) (result protocol.StepResult) {
	n.locked(func(r *runtimestep.Node) { result = r.Apply(n.t.Context(), "runtime", s) })
	return result
}

func (n *node) purge() (result protocol.StepResult) {
	n.locked(func(r *runtimestep.Node) {
		for _, result = range r.Purge(n.t.Context(), nil) {
			n.t.Log(result.Message)
		}
	})
	return result
}

// remember returns a check that the folders are as they are now.
func (n *node) remember(dirs ...string) func() {
	snapshot := func() (all []map[string]string) {
		for _, dir := range dirs {
			all = append(all, hosttest.Snapshot(n.t, n.Host, dir))
		}
		return all
	}
	before := snapshot()
	return func() {
		n.t.Helper()
		if diff := gocmp.Diff(before, snapshot()); diff != "" {
			n.t.Fatalf("the node has changed:\n%s", diff)
		}
	}
}

func (n *node) rememberAll() func() { return n.remember("/etc", "/opt", "/usr", "/var") }

func (n *node) wantRestarts(want int) {
	n.t.Helper()
	if n.restarts != want {
		n.t.Fatalf("the runtime was restarted %d times, want %d", n.restarts, want)
	}
}

func (n *node) source(text string) string {
	name := filepath.Join(n.t.TempDir(), "source")
	n.must(os.WriteFile(name, []byte(text), 0o600))
	return name
}

func (n *node) file(name, text string, mode uint32) protocol.RuntimeFile {
	return protocol.RuntimeFile{Path: name, Source: n.source(text), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(text))), Mode: mode}
}

// wrapper returns a step that brings a default handler, whose program has the text.
func (n *node) wrapper(text string) protocol.RuntimeStep {
	settings := n.file(list, "/lib", 0o440)
	settings.Keep = true
	return protocol.RuntimeStep{
		Handler: &protocol.RuntimeHandler{Name: "vendor", Program: program, Default: true},
		Files:   []protocol.RuntimeFile{n.file(program, "#!"+text, 0o550), settings},
	}
}
