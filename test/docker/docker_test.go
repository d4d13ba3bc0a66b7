// Package docker tests both vendors on nodes that run Docker under the dockershim of Kubernetes 1.22.
package docker

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/lab/runtimetest"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/deployer"
)

const (
	// trust is the line of daemon.json that install advises for the lab's registry.
	trust = `"insecure-registries": ["` + lab.Registry + `"]`
	// amdAsDefault is daemon.json after 'amd-ctk runtime configure --set-as-default'.
	amdAsDefault = `{` + trust + `, "features": {"cdi": true},
  "default-runtime": "amd", "runtimes": {"amd": {"path": "amd-container-runtime", "runtimeArgs": []}}}`
	store = "127.0.0.1:5731"
)

// TestBothVendors installs and uninstalls with no registry, and then installs, upgrades and uninstalls with one.
func TestBothVendors(t *testing.T) {
	whole := lab.Start(t, lab.Spec{Docker: true, Nodes: []lab.Node{
		{Name: gpuNode, Card: lab.MI300X, Count: gpus, Prepare: func(d lab.Disk) { d.Write(daemonJSON, "{}", 0o644) }},
		{Name: npuNode, Card: lab.Ascend910B, Count: npus},
	}})
	older, newer := release{toolkit: "1.2.0", ascend: "7.2.RC1"}, release{toolkit: amd.ToolkitVersion, ascend: ascend.Newest}

	// Each stage starts from what the one before left.
	for _, stage := range []struct {
		name string
		run  func(*lab.Lab)
	}{
		{"dockerd has namespaces of its own", confined},
		{"the runtime step", func(l *lab.Lab) { runtimetest.Exercise(l.T().(*testing.T), l, npuNode, runtimetest.Agent(l)) }},
		{"build", func(l *lab.Lab) { older.build(l); newer.build(l) }},
		{"install with no registry", func(l *lab.Lab) { installWithNoRegistry(l, newer) }},
		{"Huawei's runtime comes and goes", func(l *lab.Lab) { ascendRuntime(l, newer) }},
		{"purge with no registry", purge},
		{"the advice on a registry with plain HTTP works", func(l *lab.Lab) { untrustedRegistry(l, older) }},
		{"install from a registry, and take over from ascend-deployer", func(l *lab.Lab) { adopt(l, older) }},
		{"upgrade from a registry, under the vendors' runtimes", func(l *lab.Lab) { upgradeUnderRuntimes(l, newer) }},
		{"a purge leaves the runtime that Docker uses", purgeInUse},
	} {
		if !t.Run(stage.name, func(t *testing.T) { stage.run(whole.For(t)) }) {
			return
		}
	}
}

func confined(l *lab.Lab) {
	for _, node := range []string{gpuNode, npuNode} {
		wantText(l, l.Kubectl("get", "node", node, "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}").OK(), "docker://")
		for _, kind := range []string{"net", "mnt", "cgroup", "pid"} {
			own, err := os.Readlink("/proc/self/ns/" + kind)
			must(l, err)
			if strings.TrimSpace(l.Node(node).Shell("readlink /proc/$(pidof dockerd)/ns/"+kind).OK()) == own {
				l.T().Fatalf("dockerd on %s shares %s with the test", node, own)
			}
		}
	}
}

func installWithNoRegistry(l *lab.Lab, r release) {
	l.Daemon(lab.RegistryDaemon).Stop()
	leavesDockerAlone(l, func() { install(l, r.files) })
	wantRunning(l, r, store)
	wantText(l, l.Accel("doctor", "--smoke", "--timeout=60s").OK(), "/dev/kfd", "/dev/dri/renderD", "/dev/davinci")
	wantText(l, l.Accel("status").OK(), "Store (the registry inside the cluster): Ready")
}

func purge(l *lab.Lab) {
	leavesDockerAlone(l, func() {
		l.Accel("uninstall", "amd", "--purge", "--yes").OK()
		l.Accel("uninstall", "ascend", "--purge", "--yes").OK()
	})
	wantNothingLeft(l)
	l.Node(gpuNode).Shell("test ! -e /usr/local/bin/amd-ctk -a ! -e /etc/cdi/amd.json").OK()
}

func untrustedRegistry(l *lab.Lab, r release) {
	l.Daemon(lab.RegistryDaemon).Start()
	result := l.Accel("install", r.references[0], plainHTTP, "-l", "kubernetes.io/hostname="+gpuNode, "--timeout=60s").Exits(1)
	wantText(l, result.Stdout+result.Stderr, daemonJSON, "reload Docker", trust)
	configureDocker(l, "{"+trust+"}", "reload")
	l.Wait("Docker to trust the registry", func() bool { return l.Node(gpuNode).Run("docker", "pull", lab.Busybox).Status == 0 })
}

func adopt(l *lab.Lab, r release) {
	deployer.InstallRuntime(l, npuNode, ascend.Newest)
	deployer.Run{Version: r.ascend, Workers: map[string]lab.Card{npuNode: lab.Ascend910B}}.Deploy(l)
	l.Wait("the deployer's plugin", func() bool { return l.Allocatable(npuNode, npuResource) == npus })
	leavesDockerAlone(l, func() { install(l, r.references, plainHTTP, "--adopt", "--all-nodes") })
	wantRunning(l, r, lab.Registry)
}

// upgradeUnderRuntimes runs the toolkit's removal script, which takes AMD's runtime out of daemon.json.
func upgradeUnderRuntimes(l *lab.Lab, r release) {
	configureDocker(l, amdAsDefault, "restart")
	l.Wait("the GPUs to be back", func() bool { return l.Accel("status", "amd").Status == 0 })
	leavesDockerAlone(l, func() { install(l, r.references, plainHTTP) })
	wantRunning(l, r, lab.Registry)
	wantText(l, runPod(l, gpuResource, "ls /dev/kfd /dev/dri"), "/dev/kfd", "renderD")
	wantText(l, runPod(l, npuResource, "env"), "ASCEND_DOCKER_RUNTIME=True", "ASCEND_VISIBLE_DEVICES=")
}

func purgeInUse(l *lab.Lab) {
	leavesDockerAlone(l, func() {
		result := l.Accel("uninstall", "amd", "--purge", "--yes").Exits(0)
		wantText(l, result.Stdout+result.Stderr, "amd-container-toolkit is needed by Docker", daemonJSON)
		l.Accel("uninstall", "ascend", "--purge", "--yes").OK()
	})
	wantNothingLeft(l)
	node := l.Node(gpuNode)
	node.Run("docker", "run", "--name=after", lab.Busybox, "true").OK()
	wantText(l, node.Run("docker", "inspect", "--format=runtime={{.HostConfig.Runtime}}", "after").OK(), "runtime=amd")
}

// configureDocker gives the AMD node a daemon.json, and has systemd reload or restart Docker.
func configureDocker(l *lab.Lab, config, verb string) {
	l.Node(gpuNode).Disk().Write(daemonJSON, config, 0o644)
	l.Node(gpuNode).Run("systemctl", verb, "docker").OK()
}
