package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

const (
	storeDir     = "/var/lib/kubectl-accel-store"
	storeAddress = "127.0.0.1:5731"
)

// storeLab starts a lab with its registry switched off.
func storeLab(t *testing.T, spec lab.Spec) *lab.Lab {
	l := lab.Start(t, spec)
	l.Daemon(lab.RegistryDaemon).Stop()
	listImages(l, spec.Nodes[0].Name)
	return l
}

// listImages has a node report its pause image. A kubelet lists its images when it starts, and then not for 30 seconds.
func listImages(l *lab.Lab, node string) { l.Node(node).Run("systemctl", "restart", "kubelet").OK() }

// storeArchive builds a release of the made-up vendor into a file, and returns it with its size.
func storeArchive(l *lab.Lab, version string, ballast int) (string, int64) {
	dir := exampleRecipe(l, example.Options{Version: version})
	if ballast > 0 {
		check(l, example.AddBallast(dir, ballast) == nil, "cannot add the ballast")
	}
	archive := filepath.Join(dir, "example.tar")
	l.Accel("build", dir, "--to", archive).OK()
	info, err := os.Stat(archive)
	check(l, err == nil, "%v", err)
	return archive, info.Size()
}

func storeStatus(l *lab.Lab) status.Report {
	l.T().Helper()
	var report status.Report
	r := l.Accel("status", "-o", "json")
	check(l, json.Unmarshal([]byte(r.Stdout), &report) == nil, "status printed %s%s", r.Stdout, r.Stderr)
	return report
}

// storeGone checks that nothing of the store is left in the cluster or on the nodes.
func storeGone(l *lab.Lab, nodes ...string) {
	l.T().Helper()
	left := l.Kubectl("get", "configmaps,secrets,daemonsets,serviceaccounts", "-A", "-l", "kubectl-accel.dev/store-part", "-o", "name").OK() +
		l.Kubectl("get", "nodes", "-l", "kubectl-accel.dev/store-base", "-o", "name").OK()
	check(l, left == "", "left in the cluster:\n%s", left)
	for _, node := range nodes {
		l.Node(node).Run("test", "!", "-e", storeDir).OK()
	}
}

func storeNamespaceGone(l *lab.Lab) {
	l.T().Helper()
	phase := l.Kubectl("get", "namespace", "accel-system", "--ignore-not-found", "-o", "jsonpath={.status.phase}").OK()
	check(l, phase != "Active", "namespace accel-system is left")
}

// storePods lists the running pods of a namespace, each with its restarts.
func storePods(l *lab.Lab, namespace string) string {
	return l.Kubectl("get", "pods", "-n", namespace, "--field-selector=status.phase=Running", "-o",
		`jsonpath={range .items[*]}{.spec.nodeName} {.metadata.name} {.status.containerStatuses[*].restartCount}{"\n"}{end}`).OK()
}

// storeRuntime describes what a node's containerd was started with, and when.
func storeRuntime(l *lab.Lab, node string) string {
	return l.Node(node).Shell("systemctl show containerd -p MainPID; find /etc/containerd -type f -exec sha256sum {} +").OK()
}

// storeImagePath returns the path at which a runtime asks for the made-up vendor's image.
func storeImagePath(l *lab.Lab) string {
	image := l.Kubectl("get", "pods", "-n", example.Namespace, "-o", "jsonpath={.items[0].spec.containers[0].image}").OK()
	return "/v2" + strings.Replace(strings.TrimPrefix(image, storeAddress), "@", "/manifests/", 1)
}
