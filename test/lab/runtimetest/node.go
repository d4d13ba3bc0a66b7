// Package runtimetest runs the agent's runtime step on a lab's node, with no plugin, under containerd or Docker.
package runtimetest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/agentbin"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

const (
	agentPath = "/opt/test/agent"
	program   = "/opt/wrapper/bin/wrapper"
	mark      = "WRAPPED=yes"

	// good gives each container the mark, and hands it to runc.
	good = `#!/bin/bash
for argument; do
  [[ $previous == --bundle ]] && sed -i 's/"env":\[/&"` + mark + `",/' "$argument/config.json"
  previous=$argument
done
exec runc "$@"
`
	// broken lets the runtime start, and no container.
	broken = "#!/bin/bash\n[[ \" $* \" == *' create '* ]] && exit 1\nexec runc \"$@\"\n"
	// stuck holds the first new container up, so that the power can be cut during the proof.
	stuck = "#!/bin/bash\n[[ \" $* \" == *' create '* ]] && touch /reached && sleep 600\nexec runc \"$@\"\n"
	// gate comes before systemctl on PATH. It stops at the call that /gate gives the number and the arguments of.
	gate = `#!/bin/bash
if [[ -e /gate ]] && read -r count arguments </gate && [[ $* == "$arguments" ]]; then
  echo "$((count - 1)) $arguments" >/gate
  ((count == 1)) && touch /reached && sleep 600
fi
exec /usr/bin/systemctl "$@"
`
)

// Agent compiles the node agent, and returns its file.
func Agent(l *lab.Lab) string {
	dir := l.TempDir()
	if err := agentbin.Compile(l.T().Context(), dir, runtime.GOARCH, io.Discard); err != nil {
		l.T().Fatalf("%v", err)
	}
	return filepath.Join(dir, agentbin.FileName(runtime.GOARCH))
}

type node struct {
	*lab.Machine
	t   *testing.T
	lab *lab.Lab
	// runtime is the Node's word on it, unit its service, and config its main file.
	runtime, unit, config string
}

func newNode(t *testing.T, whole *lab.Lab, name string) node {
	l := whole.For(t)
	n := node{Machine: l.Node(name), t: t, lab: l, unit: "containerd.service", config: "/etc/containerd/config.toml"}
	n.runtime = l.Kubectl("get", "node", name, "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}").OK()
	if l.RunsDocker() {
		n.unit, n.config = "docker.service", "/etc/docker/daemon.json"
	}
	return n
}

// task returns the agent's argument for a step whose wrapper is a script.
func (n node) task(action protocol.Action, script, attempt string) string {
	n.Disk().Write("/opt/test/wrapper", script, 0o644)
	step := protocol.RuntimeStep{
		Handler: &protocol.RuntimeHandler{Name: "wrapper", Program: program, Default: true, Env: mark},
		Files: []protocol.RuntimeFile{{
			Path: program, Source: "/host/opt/test/wrapper", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(script))), Mode: 0o550,
		}},
	}
	task, err := protocol.EncodeTask(protocol.Task{
		Action: action, Bundle: "test", Runtime: n.runtime, Cards: []protocol.CardFilter{{Vendor: "1002"}, {Vendor: "19e5"}},
		Steps: []protocol.HostStep{{Name: "runtime", Runtime: &step}}, AllowRestart: true, Attempt: attempt,
	})
	if err != nil {
		n.t.Fatal(err)
	}
	return task
}

// do runs a task on the node itself, which is quicker than a pod, and checks the step's state.
func (n node) do(action protocol.Action, script, attempt string, want protocol.StepState) protocol.StepResult {
	n.t.Helper()
	return n.expect(n.Run(agentPath, n.task(action, script, attempt)).Stdout, want)
}

// inPod is like do, in a pod such as the plugin starts. The pod must come to its end.
func (n node) inPod(action protocol.Action, script string, want protocol.StepState) protocol.StepResult {
	n.t.Helper()
	name := n.Name + "-" + string(action)
	n.lab.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, restartPolicy: Never, hostPID: true, hostNetwork: true,
  volumes: [{name: host, hostPath: {path: /}}],
  containers: [{name: agent, image: %q, command: [/host%s, %s], securityContext: {privileged: true},
    volumeMounts: [{name: host, mountPath: /host, mountPropagation: HostToContainer, readOnly: %t}]}]}}`,
		name, n.Name, lab.Busybox, agentPath, n.task(action, script, ""), action == protocol.Survey))
	defer n.lab.Kubectl("delete", "pod", name, "--wait=false")
	var summary string
	n.lab.Wait("the pod "+name+" to end", func() bool {
		summary = n.lab.Kubectl("get", "pod", name, "-o", "jsonpath={.status.containerStatuses[0].state.terminated.message}").OK()
		return summary != ""
	})
	return n.expect(summary, want)
}

func (n node) expect(message string, want protocol.StepState) protocol.StepResult {
	n.t.Helper()
	summary, err := protocol.DecodeSummary(strings.TrimSpace(message))
	if err != nil || len(summary.Steps) != 1 || summary.Steps[0].State != want {
		log := n.Run("journalctl", "--unit=kubectl-accel-runtime", "--lines=40").Stdout
		n.t.Fatalf("want the state %s, got %s (%v)\n%s", want, message, err, log)
	}
	return summary.Steps[0]
}

func (n node) contains(text string, parts ...string) {
	n.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			n.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// remember returns a check that a script prints the same later.
func (n node) remember(script string) func() {
	before := n.Shell(script).OK()
	return func() {
		n.t.Helper()
		if after := n.Shell(script).OK(); after != before {
			n.t.Fatalf("%s printed:\n%s\nand then:\n%s", script, before, after)
		}
	}
}

// files is a script that lists what the step may touch.
func (n node) files() string {
	return fmt.Sprintf("cat %s; stat -c %%a %[1]s; ls -A %s / /opt /usr/local/sbin; find /etc/systemd/system -name 'kubectl-accel-[rs]*'",
		n.config, filepath.Dir(n.config))
}

// startPod starts a pod that runs until it is deleted. It returns a script that prints the pod's process ids.
func (n node) startPod(name string) string {
	n.lab.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s-%s}, spec: {nodeName: %[1]s, hostNetwork: true, terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: %[3]q, command: [sh, -c, 'sleep 9999; : pod-%[2]s']}]}}`, n.Name, name, lab.Busybox))
	script := "pgrep -f ': pod-" + name + "$'"
	n.lab.Wait("the pod "+name, func() bool { return n.Shell(script).Status == 0 })
	return script
}

// awaitUnit waits until the unit has removed itself.
func (n node) awaitUnit() {
	n.lab.Wait("the unit to end", func() bool {
		return n.Run("test", "-e", "/etc/systemd/system/kubectl-accel-runtime.service").Status != 0
	})
}
