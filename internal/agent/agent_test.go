package agent_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-accel/kubectl-accel/internal/agent"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const journalFile = journal.Dir + "/journal.json"

// node is a made-up node with one card.
type node struct {
	*host.Host
	t *testing.T
}

func newNode(t *testing.T, files ...hosttest.Files) node {
	const card = "/sys/bus/pci/devices/0000:03:00.0/"
	return node{hosttest.New(t, append(files, hosttest.Files{
		card + "vendor": "0x1234", card + "device": "0x00a1", card + "class": "0x120000", "/var/lib/": "", "/etc/": "",
	})...), t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func task(action protocol.Action, bundle string, steps ...protocol.HostStep) protocol.Task {
	return protocol.Task{Action: action, Bundle: bundle, Cards: []protocol.CardFilter{{Vendor: "1234"}}, Steps: steps, TimeoutSeconds: 120}
}

func (n node) write(files hosttest.Files) { hosttest.Write(n.t, n.Host, files) }

func (n node) run(task protocol.Task) protocol.Summary {
	return (&agent.Agent{Host: n.Host}).Run(n.t.Context(), task)
}

// expect runs a task, and checks the steps' states. It returns their messages.
func (n node) expect(states string, task protocol.Task) string {
	n.t.Helper()
	summary := n.run(task)
	var got, messages []string
	for _, result := range summary.Steps {
		got, messages = append(got, string(result.State)), append(messages, result.Message)
	}
	if summary.Error != "" || strings.Join(got, " ") != states {
		n.t.Fatalf("%s gave %q %+v, want the states %q", task.Action, summary.Error, summary.Steps, states)
	}
	return strings.Join(messages, "\n")
}

// remember returns a check that the folders are as they are now.
func (n node) remember(dirs ...string) func() {
	var before []map[string]string
	for _, dir := range dirs {
		before = append(before, hosttest.Snapshot(n.t, n.Host, dir))
	}
	return func() {
		n.t.Helper()
		for i, dir := range dirs {
			if diff := cmp.Diff(before[i], hosttest.Snapshot(n.t, n.Host, dir)); diff != "" {
				n.t.Fatalf("the node changed (-before +after):\n%s", diff)
			}
		}
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func directory(name, path string) protocol.HostStep {
	return protocol.HostStep{Name: name, Directory: &protocol.Directory{Path: path, Mode: 0o750, UID: os.Getuid(), GID: os.Getgid()}}
}

func file(name, path, content string) protocol.HostStep {
	return protocol.HostStep{Name: name, File: &protocol.File{Path: path, Content: content, Mode: 0o640, UID: os.Getuid(), GID: os.Getgid()}}
}

func TestApplyThenPurgeLeavesNoTrace(t *testing.T) {
	n := newNode(t, hosttest.Files{"/var/log": "-> /data/log", "/data/log/": ""})
	steps := []protocol.HostStep{directory("logs", "/var/log/x/plugin"), file("config", "/etc/x/$(y) z.cfg", "a=$(b)\n")}
	untouched := n.remember("/")
	n.expect("needed needed", task(protocol.Survey, "x", steps...))
	untouched()

	n.expect("changed changed", task(protocol.Apply, "x", steps...))
	for name, mode := range map[string]uint32{
		"/data/log/x": 0o755, "/data/log/x/plugin": 0o750, "/etc/x/$(y) z.cfg": 0o640, journal.Dir: 0o700, journalFile: 0o600,
	} {
		info, err := n.Stat(name)
		must(t, err)
		if got := host.PermOf(info).Mode; got != mode {
			t.Errorf("%s has mode %o, want %o", name, got, mode)
		}
	}
	applied := n.remember("/")
	n.expect("ok ok", task(protocol.Survey, "x", steps...))
	n.expect("ok ok", task(protocol.Apply, "x", steps...))
	n.expect("", task(protocol.Purge, "other"))
	applied()

	n.expect("changed changed", task(protocol.Purge, "x"))
	n.expect("", task(protocol.Purge, "x"))
	untouched()
}

func TestWhatWasThereIsNeverOurs(t *testing.T) {
	n := newNode(t, hosttest.Files{"/logs/": "", "/etc/same": "a", "/etc/other": "theirs"})
	must(t, os.Chmod(n.Root+"/etc/same", 0o640))
	untouched := n.remember("/")
	messages := n.expect("kept ok kept",
		task(protocol.Apply, "x", directory("a", "/logs"), file("b", "/etc/same", "a"), file("c", "/etc/other", "ours")))
	contains(t, messages, "/logs has mode 0755", "/etc/other differs")
	n.expect("", task(protocol.Purge, "x"))
	untouched()
}

func TestPurgeKeepsLogsAndEdits(t *testing.T) {
	n := newNode(t)
	n.expect("changed changed", task(protocol.Apply, "x", directory("logs", "/var/log/x/plugin"), file("config", "/etc/x.cfg", "")))
	n.write(hosttest.Files{"/var/log/x/plugin/plugin.log": "line", "/etc/x.cfg": "edited"})
	untouched := n.remember("/var/log", "/etc")
	contains(t, n.expect("kept kept", task(protocol.Purge, "x")), "/var/log/x/plugin is not empty", "/etc/x.cfg was changed later")
	untouched()
	if n.Exists(journal.Dir) {
		t.Error("the state folder is still there")
	}
}

func TestOurFileFollowsTheRecipeUntilEdited(t *testing.T) {
	n := newNode(t)
	n.expect("changed", task(protocol.Apply, "x", file("config", "/etc/x.cfg", "one")))
	n.expect("changed", task(protocol.Apply, "x", file("config", "/etc/x.cfg", "two")))
	contains(t, n.Text("/etc/x.cfg"), "two")
	n.write(hosttest.Files{"/etc/x.cfg": "edited"})
	n.expect("kept", task(protocol.Apply, "x", file("config", "/etc/x.cfg", "three")))
	contains(t, n.Text("/etc/x.cfg"), "edited")
}

func TestPurgeLeavesWhatAnotherBundleNeeds(t *testing.T) {
	n := newNode(t)
	untouched := n.remember("/")
	steps := []protocol.HostStep{directory("logs", "/logs/shared"), file("config", "/etc/x/x.cfg", "a")}
	n.expect("changed changed", task(protocol.Apply, "first", steps...))
	n.expect("needed needed", task(protocol.Survey, "second", steps...))
	n.expect("changed changed", task(protocol.Apply, "second", steps...))
	contains(t, n.expect("kept kept", task(protocol.Purge, "first")), "/logs/shared is needed by second")
	n.expect("ok ok", task(protocol.Survey, "second", steps...))
	n.expect("changed changed", task(protocol.Purge, "second"))
	untouched()
}

func TestAgentsTakeTurns(t *testing.T) {
	n := newNode(t)
	untouched := n.remember("/")
	for _, action := range []protocol.Action{protocol.Apply, protocol.Purge} {
		var running sync.WaitGroup
		for _, bundle := range strings.Split("abcdef", "") {
			running.Go(func() {
				s := n.run(task(action, bundle, directory("logs", "/logs/"+bundle)))
				if s.Error != "" || len(s.Steps) != 1 || s.Steps[0].State == protocol.StepFailed {
					t.Errorf("%s of %s: %+v", action, bundle, s)
				}
			})
		}
		running.Wait()
	}
	untouched()
}

func TestBusyLockEndsInAnError(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	held, err := journal.Open(t.Context(), n.Host)
	must(t, err)
	defer held.Close()
	apply := task(protocol.Apply, "x", directory("logs", "/logs"))
	apply.TimeoutSeconds = 1
	contains(t, n.run(apply).Error, "another agent is at work", "did not finish within 1s")
}

func TestFailedStepStopsTheRest(t *testing.T) {
	n := newNode(t, hosttest.Files{"/logs": "a file"})
	untouched := n.remember("/")
	contains(t, n.expect("failed failed", task(protocol.Apply, "x", directory("a", "/logs"), directory("b", "/b"))),
		"/logs is in the way", "not tried, since step a failed")
	contains(t, n.expect("failed", task(protocol.Apply, "x", protocol.HostStep{Name: "newer"})), "does not know this kind of step")
	contains(t, n.run(task("dance", "x")).Error, `does not know the action "dance"`)
	untouched()
}

func TestStepsAreNotCheckedWithoutACard(t *testing.T) {
	survey := task(protocol.Survey, "x", directory("logs", "/logs"))
	survey.Cards[0].Vendor, survey.Probes = "19e5", []string{"no such probe"}
	newNode(t).expect("", survey)
}

// The fixture is what an agent of the first release leaves when it is killed. Never edit it: add another.
func TestJournalOfVersion1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/journal-v1.json")
	must(t, err)
	n := newNode(t, hosttest.Files{
		journalFile: string(fixture), journal.ScratchDir + "/packages/a.deb": "",
		"/var/log/x/": "", "/etc/x.cfg": "one", "/etc/made/": "", "/etc/.unmade.accel~/": "", "/etc/.x.cfg.accel~": "tw",
		"/etc/replaced.json":      "two",
		"/etc/docker/daemon.json": "edited after the guard's end",
		"/etc/passwd":             "", "/etc/group": "",
	})
	contains(t, n.expect("needed", task(protocol.Survey, "x", directory("any", "/var/log/x"))), "did not finish")
	n.expect("", task(protocol.Recover, ""))
	contains(t, n.Text("/etc/cdi/nvidia.yaml"), "kind: nvidia.com/gpu")
	contains(t, n.Text("/etc/docker/daemon.json"), "edited after")
	contains(t, n.expect("changed changed changed kept", task(protocol.Purge, "x")), "/var/log/x is needed by y")
	n.expect("changed", task(protocol.Purge, "y"))
	contains(t, n.Text("/etc/replaced.json"), "theirs")
	want := "/etc/cdi /etc/docker /etc/group /etc/passwd /etc/replaced.json"
	if got := strings.Join(append(n.Glob("/etc/*"), n.Glob("/var/*/*")...), " "); got != want {
		t.Errorf("left %s, want %s", got, want)
	}
}

func TestUnreadableJournalChangesNothing(t *testing.T) {
	for content, want := range map[string]string{
		`{"version": 3, "entries": 7}`: "has version 3", `{"version": 1, "entr`: "is damaged", `{}`: "is damaged",
		`{"version":1,"entries":[null]}`: "is damaged",
	} {
		n := newNode(t, hosttest.Files{journalFile: content})
		contains(t, n.expect("failed", task(protocol.Survey, "x", directory("logs", "/logs"))), want)
		contains(t, n.run(task(protocol.Apply, "x", directory("logs", "/logs"))).Error, want)
		if n.Text(journalFile) != content || n.Exists("/logs") {
			t.Errorf("%s: the node changed", content)
		}
	}
}

func TestCopy(t *testing.T) {
	n := newNode(t, hosttest.Files{"/agent": "program"})
	to := filepath.Join(n.Root, "copy")
	summary := (&agent.Agent{Executable: n.Root + "/agent"}).Run(t.Context(), protocol.Task{Action: protocol.Copy, CopyTo: to})
	info, err := os.Stat(to)
	if summary.Error != "" || err != nil || info.Mode() != 0o755 || n.Text("/copy") != "program" {
		t.Errorf("got %+v, %v, %v", summary, info, err)
	}
}

func TestMainReportsByStatus(t *testing.T) {
	encode := func(action protocol.Action) []string {
		arg, err := protocol.EncodeTask(protocol.Task{Action: action, OnHost: true})
		must(t, err)
		return []string{arg}
	}
	for want, args := range [][]string{encode(protocol.Exit), encode("dance"), nil} {
		var stdout, stderr bytes.Buffer
		if got := agent.Main(t.Context(), args, nil, &stdout, &stderr); got != want {
			t.Errorf("status %d, want %d: %s", got, want, &stderr)
		}
		if summary, err := protocol.DecodeSummary(stdout.String()); args != nil && (err != nil || (summary.Error != "") != (want == 1)) {
			t.Errorf("summary %+v, %v", summary, err)
		}
	}
}

// The plugin embeds only this folder and the command, and compiles them on the user's machine.
func TestAgentStandsAlone(t *testing.T) {
	t.Parallel()
	const module = "github.com/kubectl-accel/kubectl-accel/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/accel-agent").Output()
	must(t, err)
	for name := range strings.FieldsSeq(string(out)) {
		own, inModule := strings.CutPrefix(name, module)
		if strings.HasPrefix(name, "k8s.io/") || inModule && own != "cmd/accel-agent" && !strings.HasPrefix(own, "internal/agent") {
			t.Errorf("the agent imports %s", name)
		}
	}
}
