package docker

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd"
	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m.Run)) }

const (
	plainHTTP  = "--registry-plain-http"
	daemonJSON = "/etc/docker/daemon.json"

	gpuNode, gpuResource, gpus = "amd-1", "amd.com/gpu", 2
	npuNode, npuResource, npus = "npu-1", "huawei.com/Ascend910", 8
)

// release is a version of each vendor's software.
type release struct {
	toolkit, ascend string
	// files and references name the two bundles, AMD's first, once they are built.
	files, references []string
}

// build makes both vendors' bundles, as files and in the lab's registry.
func (r *release) build(l *lab.Lab) {
	ctx, dir := l.T().Context(), l.TempDir()
	flags, err := amd.Inputs(ctx, dir, lab.Registry)
	must(l, err)
	must(l, amd.WritePackages(ctx, dir, r.toolkit))
	must(l, ascend.Inputs{Version: r.ascend, Archs: []string{"amd64"}, Runtime: true}.Write(ctx, dir))
	for _, recipe := range [][]string{
		append([]string{"amd", "--set=systems=ubuntu-24.04", "--set=toolkitVersion=" + r.toolkit}, flags...),
		{"ascend", "--inputs", dir},
	} {
		file := filepath.Join(l.TempDir(), recipe[0]+".tar")
		reference := fmt.Sprintf("%s/accel/%s:%s", lab.Registry, recipe[0], r.ascend)
		l.Accel(slices.Concat([]string{"build", "--platform=linux/amd64", "--to", file, plainHTTP}, recipe)...).OK()
		l.Accel("mirror", file, reference, plainHTTP).OK()
		r.files, r.references = append(r.files, file), append(r.references, reference)
	}
}

// install runs install, which must succeed with the devices of both nodes allocatable.
func install(l *lab.Lab, bundles []string, flags ...string) {
	l.T().Helper()
	result := l.Accel(slices.Concat([]string{"install", "--yes", "--timeout=60s"}, bundles, flags)...).Exits(0)
	gotGPUs, gotNPUs := l.Allocatable(gpuNode, gpuResource), l.Allocatable(npuNode, npuResource)
	if gotGPUs != gpus || gotNPUs != npus {
		l.T().Fatalf("%d GPUs and %d NPUs are allocatable, want %d and %d:\n%s", gotGPUs, gotNPUs, gpus, npus, result.Stdout)
	}
}

// wantRunning checks that the nodes have the release, that its pods name registry, and that Huawei's programs log no error.
func wantRunning(l *lab.Lab, r release, registry string) {
	l.T().Helper()
	wantText(l, l.Node(gpuNode).Shell("amd-ctk version; cat /etc/cdi/amd.json").OK(), "v"+r.toolkit, "/dev/dri/renderD129")
	for _, program := range []string{"name=ascend-device-plugin-ds", "app=npu-exporter"} {
		pod := l.Kubectl("get", "pods", "-A", "-l", program, "-o", "jsonpath={.items[0].metadata.namespace} {.items[0].metadata.name}").OK()
		log := l.Kubectl(append([]string{"logs", "-n"}, strings.Fields(pod)...)...).OK()
		if strings.Contains(log, "[ERROR]") || !strings.Contains(log, "v"+r.ascend) {
			l.T().Fatalf("want the log of v%s with no error from %s, got:\n%s", r.ascend, pod, log)
		}
	}
	images := strings.Fields(l.Kubectl("get", "pods", "-A", "-l", "kubectl-accel.dev/workload", "-o",
		"jsonpath={.items[*].spec.containers[*].image}").OK())
	elsewhere := func(image string) bool { return !strings.HasPrefix(image, registry+"/") }
	if len(images) != 3 || slices.ContainsFunc(images, elsewhere) {
		l.T().Fatalf("want two plugins and an exporter from %s, got %q", registry, images)
	}
}

// runPod runs a script in a pod that asks for one device, and returns what it printed.
func runPod(l *lab.Lab, resource, script string) string {
	l.T().Helper()
	// The deployer's plugin runs in Volcano mode, where an ordinary pod is served only if it takes every chip.
	count := map[string]int{gpuResource: 1, npuResource: npus}[resource]
	l.Apply(fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {restartPolicy: Never,
  containers: [{name: user, image: %q, command: [sh, -ec, %q], resources: {limits: {%s: %d}}}]}}`, lab.Busybox, script, resource, count))
	l.Kubectl("wait", "pod/user", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s").OK()
	defer l.Kubectl("delete", "pod/user")
	return l.Kubectl("logs", "pod/user").OK()
}

// wantNothingLeft checks that no DaemonSet, running container or store is left.
func wantNothingLeft(l *lab.Lab) {
	l.T().Helper()
	if left := l.Kubectl("get", "daemonsets", "-A", "-o", "name").OK(); left != "" {
		l.T().Fatalf("left in the cluster:\n%s", left)
	}
	for _, node := range []string{gpuNode, npuNode} {
		l.Node(node).Run("test", "!", "-e", "/var/lib/kubectl-accel-store").OK()
		l.Wait("the containers on "+node+" to end", func() bool { return l.Node(node).Run("docker", "ps", "--quiet").OK() == "" })
	}
}

// leavesDockerAlone runs work, which must neither restart nor reconfigure the nodes' Docker.
func leavesDockerAlone(l *lab.Lab, work func()) {
	l.T().Helper()
	state := func() string {
		const script = "systemctl show docker -p MainPID; cat " + daemonJSON
		return l.Node(gpuNode).Shell(script).OK() + l.Node(npuNode).Shell(script).OK()
	}
	before := state()
	work()
	if after := state(); after != before {
		l.T().Fatalf("Docker was restarted or reconfigured. It was:\n%s\nand is:\n%s", before, after)
	}
}

func wantText(l *lab.Lab, text string, parts ...string) {
	l.T().Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.T().Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func must(l *lab.Lab, err error) {
	l.T().Helper()
	if err != nil {
		l.T().Fatalf("%v", err)
	}
}
