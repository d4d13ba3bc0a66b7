package runtimetest

import (
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

// Exercise takes a node with a card through failed changes, power cuts, an install, upgrades and a purge. agent is from [Agent].
func Exercise(t *testing.T, l *lab.Lab, name, agent string) {
	n := newNode(t, l, name)
	n.Disk().Copy(agentPath, agent)
	n.Disk().Write("/usr/local/sbin/systemctl", gate, 0o755)
	// These let the agent run on the node as it does in its pod.
	n.Disk().Symlink("/", protocol.HostRoot)
	n.Disk().Write(protocol.SummaryPath, "", 0o644)
	n.Run("chmod", "+x", agentPath).OK()
	n.Run("chmod", "640", n.config).OK()
	untouched := n.remember(n.files())

	for _, stage := range []struct {
		name   string
		run    func(node)
		docker bool
	}{
		{"a wrapper that starts no container is taken back", node.brokenWrapper, true},
		{"a unit that is killed takes its change back", node.killedUnit, false},
		{"a power cut at each stage is taken back", node.powerCuts, true},
		{"install, upgrade and purge", node.lifeCycle, true},
		{"systemd's cgroup driver", node.systemdCgroups, false},
	} {
		if l.RunsDocker() && !stage.docker {
			continue
		}
		if !t.Run(stage.name, func(t *testing.T) { stage.run(newNode(t, l, name)) }) {
			return
		}
		untouched()
	}
	n.Shell("rm -r /opt/test /usr/local/sbin/systemctl " + protocol.HostRoot).OK()
}

func (n node) brokenWrapper() {
	stillRuns := n.remember(n.startPod("old"))
	result := n.do(protocol.Apply, broken, "first", protocol.StepFailed)
	n.contains(result.Message, "no new container starts", "containers start as before")
	stillRuns()
}

// killedUnit is not for Docker, which would take long to give up on the container that is stuck.
func (n node) killedUnit() {
	n.startPod("old")
	task := n.lab.Background(n.Command(agentPath, n.task(protocol.Apply, stuck, "")))
	n.lab.Wait("the proof", func() bool { return n.Run("rm", "/reached").Status == 0 })
	n.Run("systemctl", "kill", "--signal=KILL", "kubectl-accel-runtime.service").OK()
	n.contains(n.expect(task.Wait().Stdout, protocol.StepFailed).Message, "cut short", "containers start as before")
	// The wrapper may have been reached again meanwhile.
	n.Disk().Remove("/reached")
	// The container that is stuck may still call the wrapper, so a script stands in for that until the next boot.
	n.rebootAndSweep()
}

// systemdCgroups needs no pod of the kubelet's after the first, and so leaves the kubelet's own driver as it is.
func (n node) systemdCgroups() {
	n.startPod("last")
	original := n.Run("cat", n.config).OK()
	configure := func(text string) {
		n.Disk().Write(n.config, text, 0o640)
		n.Run("systemctl", "restart", n.unit).OK()
		n.lab.Wait("the CRI", func() bool {
			return !strings.Contains(n.Run(agentPath, n.task(protocol.Survey, good, "")).Stdout, "failed")
		})
	}
	const runc = `plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc`
	configure(original + "[" + runc + "]\nruntime_type = 'io.containerd.runc.v2'\n[" + runc + ".options]\nSystemdCgroup = true\n")
	n.do(protocol.Apply, good, "", protocol.StepChanged)
	if count := strings.Count(n.Run("cat", n.config).OK(), "SystemdCgroup = true"); count != 2 {
		n.t.Fatalf("%d handlers have systemd's driver, want both", count)
	}
	n.do(protocol.Purge, good, "", protocol.StepChanged)
	configure(original)
	n.lab.Kubectl("delete", "pod", n.Name+"-last", "--timeout=60s").OK()
}

func (n node) powerCuts() {
	verb := "restart "
	if n.lab.RunsDocker() {
		verb = "reload "
	}
	asBefore := n.remember(n.files())
	for _, cut := range []struct{ when, gate, script, report string }{
		{"before the unit starts", "1 restart kubectl-accel-runtime.service", good, "Nothing was changed"},
		{"after the edit", "1 " + verb + n.unit, good, "went down"},
		{"during the proof", "", stuck, "went down"},
		{"on the way back", "2 " + verb + n.unit, broken, "no new container starts"},
	} {
		n.t.Log("cutting the power", cut.when)
		n.startPod("old")
		n.Disk().Write("/gate", cut.gate+"\n", 0o644)
		n.lab.Background(n.Command(agentPath, n.task(protocol.Apply, cut.script, cut.when)))
		n.lab.Wait("the moment "+cut.when, func() bool { return n.Run("test", "-e", "/reached").Status == 0 })
		n.Stop()
		n.Disk().Remove("/gate")
		n.Disk().Remove("/reached")
		n.Start()
		n.awaitUnit()
		asBefore()
		status := n.do(protocol.Survey, cut.script, "", protocol.StepNeeded).Runtime
		if status.Active || status.Unproven || status.Busy || !strings.Contains(status.Failure, cut.report) {
			n.t.Fatalf("after a cut %s, the survey says %+v", cut.when, status)
		}
		// The cluster repeats the task that was lost.
		n.contains(n.do(protocol.Apply, cut.script, cut.when, protocol.StepFailed).Message, cut.report)
	}
}

func (n node) lifeCycle() {
	oldStillRuns := n.remember(n.startPod("old"))
	original := n.Run("cat", n.config).OK()
	if status := n.inPod(protocol.Survey, good, protocol.StepNeeded).Runtime; !status.Work.NeedsConsent() {
		n.t.Fatalf("the survey says %+v", status)
	}
	n.inPod(protocol.Apply, good, protocol.StepChanged)
	wrapped := n.startPod("new")
	n.contains(n.Shell("cat /proc/$("+wrapped+")/environ").OK(), mark)

	notRestarted := n.remember("systemctl show -p MainPID " + n.unit + "; cat " + n.config)
	n.do(protocol.Apply, good, "", protocol.StepOK)
	n.contains(n.do(protocol.Apply, broken, "", protocol.StepFailed).Message, "containers start as before")
	n.contains(n.do(protocol.Apply, "#!/bin/sh\nexec runc \"$@\"\n", "", protocol.StepFailed).Message, "not given "+mark)
	n.do(protocol.Survey, good, "", protocol.StepOK)
	newer := good + "# newer\n"
	n.do(protocol.Apply, newer, "", protocol.StepChanged)
	notRestarted()

	n.Disk().Write(n.config, original, 0o640)
	if status := n.do(protocol.Survey, newer, "", protocol.StepNeeded).Runtime; !status.Vanished || status.Work != protocol.WorkEdit {
		n.t.Fatalf("with the entry gone, the survey says %+v", status)
	}
	n.do(protocol.Apply, newer, "", protocol.StepChanged)
	notRestarted()

	newStillRuns := n.remember(wrapped)
	n.contains(n.inPod(protocol.Purge, newer, protocol.StepChanged).Message, "until the next boot")
	oldStillRuns()
	newStillRuns()
	if environment := n.Shell("cat /proc/$(" + n.startPod("plain") + ")/environ").OK(); strings.Contains(environment, mark) {
		n.t.Fatal("a pod went through the wrapper after the purge")
	}
	// A pod that the wrapper started can still be stopped.
	n.lab.Kubectl("delete", "pod", n.Name+"-new", n.Name+"-plain", n.Name+"-old", "--timeout=60s").OK()
	n.rebootAndSweep()
}

func (n node) rebootAndSweep() {
	n.Reboot()
	n.lab.Wait("the boot to remove the rest", func() bool {
		return n.Shell("test ! -e /opt/wrapper && ! ls /etc/systemd/system/*-sweep-*").Status == 0
	})
}
