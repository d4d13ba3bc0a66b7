package e2e

import (
	"runtime"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
)

const (
	containerdConfig = "/etc/containerd/config.toml"
	allowRestart     = "--allow-runtime-restart"
)

// ascendBuildRuntime builds a release with ascend-docker-runtime into the lab's registry.
func ascendBuildRuntime(l *lab.Lab, version string, fault program.Fault) string {
	l.T().Helper()
	dir := l.TempDir()
	inputs := ascend.Inputs{Version: version, Archs: []string{runtime.GOARCH}, Tree: true, Runtime: true, RuntimeFault: fault}
	if err := inputs.Write(l.T().Context(), dir); err != nil {
		l.T().Fatalf("writing the inputs: %v", err)
	}
	reference := lab.Registry + "/accel/ascend:runtime" + strings.TrimSpace(string(fault))
	l.Accel("build", "ascend", "--inputs", dir, "--platform", "linux/"+runtime.GOARCH, "--to", reference, plainHTTP).OK()
	return reference
}

// ascendRuntimeComesAndGoes starts from an install in which node a has the deployer's runtime, and node b has two 310P chips and none.
func ascendRuntimeComesAndGoes(o operator, version string) {
	const pid = "systemctl show containerd -p MainPID"
	a, b := o.Node("a"), o.Node("b")
	b.Shell("echo '# The admin wrote this.' >>" + containerdConfig).OK()
	a.Shell("echo /opt/mine >>" + ascend.RuntimeMounts).OK()
	original, deployers := b.Run("cat", containerdConfig).OK(), a.Shell(pid+"; cat "+containerdConfig+" "+ascend.RuntimeMounts).OK()
	o.Kubectl("cordon", "b").OK()
	defer o.Kubectl("uncordon", "b")
	o.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: bystander}, spec: {nodeName: b, terminationGracePeriodSeconds: 0,
  containers: [{name: main, image: "` + lab.Busybox + `", command: [sleep, "6000"]}]}}`)
	defer o.Kubectl("delete", "pod", "bystander")
	o.Kubectl("wait", "pod/bystander", "--for=condition=Ready").OK()

	// The plugin is in Volcano mode, where an ordinary pod is served only if it takes every chip.
	look := func(o operator) string {
		o.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {nodeName: b, restartPolicy: Never, containers: [{name: main,
  image: "` + lab.Busybox + `", command: [sh, -c, "ls /dev/davinci1 ` + ascend.DriverLibrary + ` 2>/dev/null; true"],
  resources: {limits: {` + ascend310P + `: 2}}}]}}`)
		defer o.Kubectl("delete", "pod", "user")
		o.Kubectl("wait", "pod/user", "--for=jsonpath={.status.phase}=Succeeded").OK()
		return strings.Join(strings.Fields(o.Kubectl("logs", "user").OK()), " ")
	}
	wantOpen := func(o operator) {
		o.equal("our taints", strings.Count(o.Kubectl("get", "nodes", "-o", "jsonpath={..taints}").OK(), record.RestartTaint), 0)
		o.equal("b's cordon", o.Kubectl("get", "node", "b", "-o", "jsonpath={.spec.unschedulable}").OK(), "true")
		o.equal("the bystander", o.Kubectl("get", "pod", "bystander", "-o", "jsonpath={.status.phase} {..restartCount}").OK(), "Running 0")
	}

	o.step("one with which no container starts is taken back", func(o operator) {
		install := []string{"install", ascendBuildRuntime(o.Lab, version, program.Broken), plainHTTP, "--set", "runtime=true", allowRestart}
		wantText(o.Lab, o.Accel(install...).Exits(1).Stderr, "acceptLicense=true", "ASCEND_VISIBLE_DEVICES")
		result := o.Accel(append(install, "--set", "acceptLicense=true", "-l", "kubernetes.io/hostname=b")...).Exits(1)
		wantText(o.Lab, result.Stdout+result.Stderr, "no new container starts", "the rollout stopped")
		o.equal("b's settings", b.Run("cat", containerdConfig).OK(), original)
		wantOpen(o)
	})
	o.step("it comes only with consent, and the deployer's is replaced with no restart", func(o operator) {
		result := o.result(0, "install", ascendBuildRuntime(o.Lab, version, ""), plainHTTP, "--all-nodes")
		o.equal("consent is wanted for", result.NeedRuntimeRestart, "[a b]")
		o.equal("b's settings", b.Run("cat", containerdConfig).OK(), original)
		o.Accel("install", plainHTTP, allowRestart).OK()
		wantOpen(o)
		wantText(o.Lab, b.Run("cat", containerdConfig).OK(), "# The admin wrote this.", ascend.RuntimeProgram)
		o.equal("node a", a.Shell(pid+"; cat "+containerdConfig+" "+ascend.RuntimeMounts).OK(), deployers)
		wantText(o.Lab, a.Run("cat", ascend.RuntimeDir+"/ascend_docker_runtime_install.info").OK(), "version=v"+version)
		o.equal("what a pod gets", look(o), "/dev/davinci1 "+ascend.DriverLibrary)
		o.equal("whether a rerun changes anything", o.result(0, "install", plainHTTP, allowRestart).Changed, false)
	})
	o.step("status reports an entry that has vanished", func(o operator) {
		edited := b.Run("cat", containerdConfig).OK()
		b.Disk().Write(containerdConfig, original, 0o644)
		wantText(o.Lab, o.Accel("status", "--refresh").Exits(3).Stdout, status.ReasonRuntimeDrift, "vanished", allowRestart)
		b.Disk().Write(containerdConfig, edited, 0o644)
	})
	o.step("it goes when its value is turned off", func(o operator) {
		o.Accel("install", plainHTTP, allowRestart, "--set", "runtime=false").OK()
		wantOpen(o)
		o.equal("b's settings", b.Run("cat", containerdConfig).OK(), original)
		o.equal("node a", a.Shell(pid+"; cat "+containerdConfig+" "+ascend.RuntimeMounts).OK(), deployers)
		o.equal("what a pod gets", look(o), "/dev/davinci1")
	})
}
