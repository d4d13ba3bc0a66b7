// Package nodes times installs on real nodes, whose kubelets report every 10 s, as they do by default.
package nodes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/standin/example"
)

var rounds = flag.Int("rounds", 4, "how often each side of a comparison runs")

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return // There are only benchmarks here, so nothing needs building.
	}
	os.Exit(lab.Main(m.Run))
}

const (
	plainHTTP = "--registry-plain-http"
	// patience bounds each wait for the nodes.
	patience = 3 * time.Minute
)

// rig is a lab that the rounds of a benchmark share.
type rig struct {
	*lab.Lab
	b    *testing.B
	view *cluster.View
	// nodes names all nodes, and carded those that come to offer the resource.
	nodes, carded []string
	resource      string
}

func start(b *testing.B, spec lab.Spec, resource string, carded ...string) *rig {
	spec.StatusEvery = 10 * time.Second
	r := &rig{Lab: lab.Start(b, spec), b: b, resource: resource, carded: carded}
	for _, node := range spec.Nodes {
		r.nodes = append(r.nodes, node.Name)
	}
	if len(carded) == 0 {
		r.carded = r.nodes
	}
	c, err := cluster.New(r.Config)
	r.check(err)
	r.view, err = c.Watch(b.Context())
	r.check(err)
	r.check(r.view.WatchPods(b.Context(), cluster.PodQuery{}))
	b.ReportMetric(0, "ns/op")
	return r
}

// startExample starts nodes that all have the example's cards.
func startExample(b *testing.B, nodes int) *rig {
	var spec lab.Spec
	for i := range nodes {
		spec.Nodes = append(spec.Nodes, lab.Node{Name: fmt.Sprint("node-", i), Card: lab.ExampleX1})
	}
	return start(b, spec, example.Resource)
}

// exampleRecipe writes a release of the example, and returns its folder.
func (r *rig) exampleRecipe(version string) string {
	dir := filepath.Join(r.TempDir(), "recipe")
	r.check(example.Recipe(r.b.Context(), dir, example.Options{Version: version}))
	return dir
}

func (r *rig) check(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

// await waits until done holds for each of the nodes.
func (r *rig) await(nodes []string, done func(cluster.NodeState) bool) {
	r.b.Helper()
	ctx, cancel := context.WithTimeout(r.b.Context(), patience)
	defer cancel()
	for _, node := range nodes {
		r.check(r.view.Await(ctx, node, func(state cluster.NodeState) (bool, error) { return done(state), nil }))
	}
}

// install prepares an install that prints the times of its steps.
func (r *rig) install(args ...string) *exec.Cmd {
	return r.AccelCommand(append([]string{"install", "-v=1"}, args...)...)
}

// finish waits for a command to succeed. Under -v, it shows the command's progress.
func (r *rig) finish(process *lab.Process) {
	r.b.Helper()
	result := process.Wait().Exits(0)
	if testing.Verbose() {
		fmt.Print(result.Stderr)
	}
}

// apply prepares a kubectl apply.
func (r *rig) apply(set *appsv1.DaemonSet) *exec.Cmd {
	manifest, err := json.Marshal(set)
	r.check(err)
	cmd := r.Command("kubectl", "apply", "--filename=-")
	cmd.Stdin = bytes.NewReader(manifest)
	return cmd
}

const bareName = "device-plugin"

// barePlugin returns the installed device plugin as a DaemonSet that needs nothing else of the install.
func (r *rig) barePlugin() *appsv1.DaemonSet {
	plugins := metav1.ListOptions{LabelSelector: record.WorkloadLabel + "=device-plugin"}
	sets, err := r.Client.AppsV1().DaemonSets("").List(r.b.Context(), plugins)
	r.check(err)
	inUse := slices.MaxFunc(sets.Items, func(a, b appsv1.DaemonSet) int { return cmp.Compare(a.Status.NumberReady, b.Status.NumberReady) })
	pod, labels := inUse.Spec.Template.Spec, map[string]string{"app": bareName}
	pod.NodeSelector, pod.Affinity, pod.ServiceAccountName, pod.DeprecatedServiceAccount = nil, nil, "", ""
	if len(r.carded) == 1 {
		pod.NodeSelector = map[string]string{corev1.LabelHostname: r.carded[0]}
	}
	return &appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: bareName, Namespace: metav1.NamespaceSystem},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}
}

func (r *rig) deleteBarePlugin() {
	r.check(r.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Delete(r.b.Context(), bareName, metav1.DeleteOptions{}))
	r.reset()
}

func (r *rig) uninstall(bundle string) {
	r.Accel("uninstall", bundle, "--purge").OK()
	r.reset()
	r.Kubectl("wait", "--for=delete", "namespace/"+record.Namespace, "--timeout=90s").OK()
}

// dropImages removes all images but the pause image, and the ended containers that would keep their layers.
const dropImages = `export CONTAINERD_NAMESPACE=k8s.io
ctr containers list --quiet | xargs -r ctr containers delete || true
pause=$(ctr images list | awk '/pause/ {print $3; exit}')
ctr images list | awk -v pause="$pause" 'NR > 1 && $3 != pause {print $1}' | xargs -r ctr images remove --sync`

// reset makes the nodes like new ones once their pods have gone: they have no images, and offer no devices.
func (r *rig) reset() {
	r.await(r.nodes, func(state cluster.NodeState) bool { return len(state.Pods) == 0 })
	for _, node := range r.nodes {
		r.Node(node).Shell(dropImages).OK()
	}
	// The kubelet would write the same with its next report.
	patch := fmt.Appendf(nil, `{"status": {"allocatable": {%q: "0"}}}`, r.resource)
	for _, node := range r.carded {
		_, err := r.Client.CoreV1().Nodes().PatchStatus(r.b.Context(), node, patch)
		r.check(err)
	}
	r.await(r.carded, func(state cluster.NodeState) bool { return !r.offers(state) })
}
