package scale

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

// BenchmarkThreeNodes times the AMD bundle from command to allocatable on three of the demo's real nodes,
// against a kubectl apply of its device plugin alone. Each turn has a fresh cluster.
func BenchmarkThreeNodes(b *testing.B) {
	const turns, reportInterval = 4, 10 * time.Second
	spec := demo.Spec()
	spec.Nodes, spec.StatusEvery = spec.Nodes[:3], 10*time.Second
	var install, apply time.Duration
	for turn := range turns {
		// The count shows with the kubelet's next report, so the turns start at different points between two reports.
		offset := time.Duration(turn) * reportInterval / turns
		timed := func(t lab.T, start func(l *lab.Lab, reference string) *lab.Process, after func(*lab.Lab)) time.Duration {
			l := lab.Start(t, spec)
			up := time.Now()
			reference := build(l, "amd")
			time.Sleep((offset + reportInterval - time.Since(up)%reportInterval) % reportInterval)
			began := time.Now()
			process := start(l, reference)
			l.Wait("the devices", func() bool { return l.Allocatable(demo.AMDNode, demo.AMDResource) > 0 })
			elapsed := time.Since(began)
			process.Wait().OK()
			after(l)
			return elapsed
		}

		var manifest []byte
		inScope(b, func(t lab.T) {
			install += timed(t, func(l *lab.Lab, reference string) *lab.Process {
				return l.Background(l.AccelCommand("install", reference, plainHTTP))
			}, func(l *lab.Lab) { manifest = barePlugin(l) })
		})
		inScope(b, func(t lab.T) {
			apply += timed(t, func(l *lab.Lab, _ string) *lab.Process {
				cmd := l.Command("kubectl", "apply", "--filename=-")
				cmd.Stdin = bytes.NewReader(manifest)
				return l.Background(cmd)
			}, func(*lab.Lab) {})
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(install.Seconds()/turns, "install-s")
	b.ReportMetric(apply.Seconds()/turns, "apply-s")
	b.ReportMetric(install.Seconds()/apply.Seconds(), "install/apply")
}

// barePlugin returns the installed device plugin as a manifest that needs nothing else of the install.
func barePlugin(l *lab.Lab) []byte {
	t := l.T()
	sets, err := l.Client.AppsV1().DaemonSets("").List(t.Context(),
		metav1.ListOptions{LabelSelector: "kubectl-accel.dev/workload=device-plugin"})
	check(t, err)
	spec := sets.Items[0].Spec
	pod := &spec.Template.Spec
	pod.NodeSelector, pod.Affinity = map[string]string{corev1.LabelHostname: demo.AMDNode}, nil
	pod.ServiceAccountName, pod.DeprecatedServiceAccount = "", ""
	manifest, err := json.Marshal(appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
		ObjectMeta: metav1.ObjectMeta{Name: "device-plugin", Namespace: metav1.NamespaceSystem},
		Spec:       spec,
	})
	check(t, err)
	return manifest
}
