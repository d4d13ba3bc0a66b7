package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

// until starts the plugin, and returns as soon as it has said something.
func (o operator) until(progress string, args ...string) *lab.Process {
	o.t.Helper()
	p := o.Background(o.AccelCommand(append(args, "-o", "json")...))
	for !strings.Contains(p.Stderr(), progress) {
		if p.Done() {
			o.t.Fatalf("the plugin ended without saying %q:\n%s", progress, p.Stderr())
		}
		time.Sleep(2 * time.Millisecond)
	}
	return p
}

// release is a version of the made-up vendor's bundle whose host needs one more account, and so a Job.
func (o operator) release(n int) string {
	return buildExample(o.Lab, example.Options{Version: fmt.Sprintf("%d.0.0", n), Edit: func(recipe string) string {
		return strings.Replace(recipe, "host:\n", fmt.Sprintf("host:\n  - {name: account, account: {name: x%[1]d, uid: %[2]d, gid: %[2]d}}\n",
			n, 7000+n), 1)
	}})
}

// stall makes the Job on a node hang in a host command, until the returned function is called.
func (o operator) stall(node string) (lift func()) {
	m := o.Node(node)
	m.Shell("rm -f /stalled; touch /stall; test -e /usr/sbin/groupadd.real || mv /usr/sbin/groupadd /usr/sbin/groupadd.real").OK()
	m.Disk().Write("/usr/sbin/groupadd",
		"#!/bin/sh\nwhile [ -e /stall ]; do touch /stalled; sleep 0.1; done\nexec groupadd.real \"$@\"\n", 0o755)
	return func() { m.Disk().Remove("/stall") }
}

func (o operator) awaitStall(node string) {
	o.Wait("the Job to reach the host command", func() bool { return o.Node(node).Run("test", "-e", "/stalled").Status == 0 })
}

// heals checks that one more run takes both nodes to the release, and leaves nothing of the failed one.
func (o operator) heals(reference string, release int) {
	o.t.Helper()
	o.ended(o.result(0, "install", reference, plainHTTP), "a=Ready", "b=Ready")
	o.serves("a", "b")
	for _, node := range []string{"a", "b"} {
		o.Node(node).Run("id", fmt.Sprint("x", release)).OK()
	}
	o.equal("Jobs", o.names("jobs", "accel-system"), []string{})
	history := o.revisions(example.Name)
	wantText(o.Lab, history[len(history)-1], "deployed")
}

// TestFaults breaks the things around kubectl accel, and then stops the program itself. pkg/install tries many more
// faults on fake time: these are the ones that need a real kubelet, runtime or signal.
func TestFaults(t *testing.T) {
	o := operator{lab.Start(t, lab.Spec{Nodes: []lab.Node{x1Node("a"), x1Node("b")}}), t}
	good := o.release(1)
	o.Accel("install", good, plainHTTP).OK()

	o.step("a plugin that never registers stops at the canary and --atomic goes back", func(o operator) {
		before := o.pluginUIDs()
		bad := buildExample(o.Lab, example.Options{Version: "1.1.0", NeverRegister: true})
		result := o.result(1, "install", bad, plainHTTP, "--timeout", "30s", "--atomic")
		o.ended(result, "a=Failed/NotRegistered", "b=Pending/HeldBack")
		wantText(o.Lab, result.Nodes[0].Message, "restarted once", "The log of", "moved back")
		o.serves("a", "b")
		o.equal("the plugin of b", o.pluginUIDs()["b"], before["b"])
		o.equal("history", o.revisions(example.Name), []string{"1=deployed", "2=failed", "3=deployed"})
	})

	// Each of these faults meets an upgrade in its first step on the canary.
	next, before, lift := o.release(2), o.pluginUIDs(), o.stall("a")
	stopsAtCanary := func(o operator, run lab.Result, reason string) string {
		o.t.Helper()
		result := o.decode(run.Exits(1))
		o.ended(result, "a=Failed/"+reason, "b=Pending/HeldBack")
		o.equal("the plugins", o.pluginUIDs(), before)
		wantText(o.Lab, result.Notes, "returns to revision 3")
		return result.Nodes[0].Message
	}
	o.step("a hung host command is ended and its Job stays", func(o operator) {
		message := stopsAtCanary(o, o.Accel("install", next, plainHTTP, "--timeout", "14s", "-o", "json"), "HostStepFailed")
		_, command, _ := strings.Cut(message, "Its log: kubectl ")
		wantText(o.Lab, message, "groupadd")
		wantOutput(o.Lab, o.Accel("status"), 3, "'kubectl accel rollback example' returns to revision 3")
		wantOutput(o.Lab, o.Accel("doctor"), 3, "'kubectl accel rollback example' returns to revision 3")
		wantText(o.Lab, o.Kubectl(strings.Fields(command)...).OK(), "account")
	})
	o.step("the registry goes down midway", func(o operator) {
		lift()
		// The canary has pulled the images of next beside its Job. Its pull pod takes a second to get to those of another release.
		p := o.until("a: preparing", "install", o.release(9), plainHTTP)
		o.Daemon(lab.RegistryDaemon).Stop()
		stopsAtCanary(o, p.Wait(), "CannotPull")
		o.Daemon(lab.RegistryDaemon).Start()
	})
	o.step("a node reboots during its Job and one rerun mends it all", func(o operator) {
		lift := o.stall("b")
		p := o.until("b: preparing", "install", next, plainHTTP)
		o.awaitStall("b")
		o.Node("b").Stop()
		lift()
		o.Node("b").Start()
		o.equal("b", o.nodeIn(o.decode(p.Wait().Exits(3)), "b").State, "Failed")
		o.heals(next, 2)
	})

	interruptions(o)
}
