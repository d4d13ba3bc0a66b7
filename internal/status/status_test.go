package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const (
	x1         = "example.com/x1"
	pluginHash = "0123456789"
)

func noon() time.Time { return time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC) }

func devices(n int64) corev1.ResourceList {
	return corev1.ResourceList{x1: *resource.NewQuantity(n, resource.DecimalSI), corev1.ResourceCPU: resource.MustParse("4")}
}

func revision() *record.Revision {
	return &record.Revision{Number: 2, State: record.RevisionDeployed, Content: record.Content{Recipe: recipe.Recipe{
		Name: "example", Version: "1.2.0", Devices: []recipe.Device{{Name: "x1", Resource: recipe.Strings{x1}}},
	}}}
}

// machine is a node as an install leaves it, for a test to spoil.
type machine struct {
	node *corev1.Node
	rec  *record.Node
	pods []*corev1.Pod
}

func served(name string) *machine {
	return &machine{
		node: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: map[string]string{record.RunLabel("example", "plugin"): pluginHash, "accelerator": "x1"},
			},
			Status: corev1.NodeStatus{
				Allocatable: devices(4), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		},
		rec: &record.Node{
			Cards: []record.Card{{Name: "x1", Count: 4}}, Resources: []string{x1}, Units: 4, Revision: 2, SurveyedAt: noon().Add(-3 * time.Hour),
			Report: map[string]string{"driver": "5.1"}, Labels: map[string]record.OwnedLabel{"accelerator": {Value: "x1"}},
			Outcome: record.Outcome{State: record.Ready},
		},
		pods: []*corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{
				Name: "plugin", Namespace: "kube-system", Labels: map[string]string{record.BundleLabel: "example", record.PlacementLabel: pluginHash},
			},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Ready: true}}},
		}, {
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: devices(3)}}}},
		}},
	}
}

func (m *machine) bare() {
	m.node.Labels, m.node.Status.Allocatable, m.rec, m.pods = map[string]string{}, nil, nil, nil
}

func snapshotOf(rev *record.Revision, machines ...*machine) *Snapshot {
	s := &Snapshot{Histories: map[string]record.History{}, Pods: map[string][]*corev1.Pod{}}
	if rev != nil {
		s.Histories["example"] = record.History{rev}
	}
	for _, m := range machines {
		if m.rec != nil {
			m.node.Annotations = map[string]string{record.NodeAnnotation("example"): m.rec.Encode()}
		}
		s.Nodes, s.Pods[m.node.Name] = append(s.Nodes, m.node), m.pods
	}
	return s
}

func mustReport(t testing.TB, s *Snapshot) Report {
	t.Helper()
	report, err := s.Report("")
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestStates(t *testing.T) {
	crash := func(m *machine) {
		m.pods[0].Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	}
	unskip := func(m *machine) {
		m.node.Labels, m.rec.Outcome = nil, record.Outcome{State: record.Skipped, Reason: ReasonSkipLabel}
	}
	type rev = *record.Revision
	for _, tc := range []struct {
		name, want, message string
		healthy             bool
		spoil               func(*machine, rev)
	}{
		{"as installed", "Ready", "", true, func(*machine, rev) {}},
		{"a chip lost", "Degraded (Short)", "3 of 4", false, func(m *machine, _ rev) { m.node.Status.Allocatable = devices(3) }},
		{"not registered", "Failed (NotAllocatable)", "", false, func(m *machine, _ rev) { m.node.Status.Allocatable = devices(0) }},
		{"a pod crashes", "Degraded (PodNotReady)", "kube-system/plugin is CrashLoopBackOff", false, func(m *machine, _ rev) { crash(m) }},
		{"the plugin crashes", "Failed (PodNotReady)", "", false, func(m *machine, _ rev) { crash(m); m.node.Status.Allocatable = nil }},
		{"another DaemonSet's pod", "Degraded (PodMissing)", "", false, func(m *machine, _ rev) {
			m.pods[0].Labels[record.PlacementLabel] = "other"
		}},
		{"placement removed", "Failed (NotPlaced)", "", false, func(m *machine, _ rev) { m.node.Labels = nil }},
		{"a label removed", "Degraded (LabelDrift)", "accelerator", false, func(m *machine, _ rev) { delete(m.node.Labels, "accelerator") }},
		{"a label changed", "Ready", "", true, func(m *machine, _ rev) { m.node.Labels["accelerator"] = "mine" }},
		{"host drift", "Degraded (HostDrift)", "cdi needs work: stale", false, func(m *machine, _ rev) {
			m.rec.Drift, m.rec.Steps = []string{"cdi"}, []protocol.StepResult{{Name: "cdi", State: protocol.StepNeeded, Message: "stale"}}
		}},
		{"not ready", "Unknown (NodeNotReady)", "", false, func(m *machine, _ rev) { m.node.Status.Conditions = nil }},
		{"stuck in a move", "Pending at verify (Moving)", "", false, func(m *machine, _ rev) {
			m.rec.Move, m.rec.Step = &record.Move{}, record.StepVerify
		}},
		{"failed", "Failed at prepare (HostStep)", "disk full", false, func(m *machine, _ rev) {
			m.rec.Outcome = record.Outcome{State: record.Failed, Step: record.StepPrepare, Reason: "HostStep", Message: "disk full"}
		}},
		{"behind", "Pending (OldRevision)", "revision 3", false, func(_ *machine, r rev) { r.Number = 3 }},
		{"behind, outside a canary", "Ready", "", true, func(_ *machine, r rev) { r.Number, r.Settings.Scope.Selector = 3, "canary" }},
		{"joined", "Unknown (NotSurveyed)", "", false, func(m *machine, _ rev) { m.bare() }},
		{"joined and discovered", "Pending (NotInstalled)", "", false, func(m *machine, _ rev) {
			m.node.Labels, m.rec.State = nil, record.Discovered
		}},
		{"outside the selector", "Skipped (OutOfScope)", "", true, func(m *machine, r rev) { m.bare(); r.Settings.Scope.Selector = "canary" }},
		{"outside the inventory", "Skipped (OutOfScope)", "", true, func(m *machine, r rev) { m.bare(); r.Settings.Scope.Inventory = "abc" }},
		{"to be cleared", "Pending (SkipLabel)", "", false, func(m *machine, _ rev) { m.node.Labels[record.SkipLabel] = "true" }},
		{"cleared", "Skipped (SkipLabel)", "", true, func(m *machine, _ rev) { m.node.Labels = map[string]string{record.SkipLabel: "true"} }},
		{"no longer skipped", "Pending (NotInstalled)", "install' again", false, func(m *machine, _ rev) { unskip(m) }},
		{"no longer skipped, outside a canary", "Pending (NotInstalled)", "--all-nodes", false, func(m *machine, r rev) {
			unskip(m)
			r.Settings.Scope.Selector = "canary"
		}},
		{"handed back", "Ready (HandedBack)", "", true, func(m *machine, r rev) {
			r.RollbackTo, m.node.Labels, m.rec.Reason = new(0), nil, "HandedBack"
		}},
		{"a later format", "Unknown (DamagedRecord)", "upgrade kubectl accel", false, func(m *machine, _ rev) {
			m.rec, m.node.Annotations = nil, map[string]string{record.NodeAnnotation("example"): `{"formatVersion":99}`}
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m, r := served("a"), revision()
			tc.spoil(m, r)
			bundle := mustReport(t, snapshotOf(r, m)).Bundles[0]
			if node := bundle.Nodes[0]; node.Summary() != tc.want || !strings.Contains(node.Message, tc.message) || bundle.Healthy != tc.healthy {
				t.Errorf("got %s, %q, healthy %v; want %s, %q, healthy %v",
					node.Summary(), node.Message, bundle.Healthy, tc.want, tc.message, tc.healthy)
			}
		})
	}
}

func TestAfterAFailedUpgrade(t *testing.T) {
	canary, other, upgrade := served("a"), served("b"), revision()
	canary.rec.Outcome = record.Outcome{State: record.Failed, Reason: "CrashLoop", Message: "it keeps exiting"}
	upgrade.Number, upgrade.State, upgrade.Content.Digest = 3, record.RevisionFailed, "newer"
	s := snapshotOf(revision(), canary, other)
	s.Histories["example"] = s.Histories["example"].With(upgrade)

	report := mustReport(t, s)
	bundle := report.Bundles[0]
	if strings.Contains(fmt.Sprint(bundle), rerun) ||
		!strings.Contains(bundle.Advice, "'kubectl accel rollback example' returns to revision 2") {
		t.Errorf("got advice to run again, or no way back, in %+v", bundle)
	}
	if !report.Bundles[0].Serves() {
		t.Error("nodes that stayed on their old plugin do not count as serving")
	}
	canary.node.Status.Allocatable, other.node.Status.Conditions = nil, nil
	if mustReport(t, s).Bundles[0].Serves() {
		t.Error("the stale count of a node that is down counts as serving")
	}
}

func TestDiscoveredAndUnknownBundles(t *testing.T) {
	m := served("a")
	m.node.Labels, m.rec.Revision, m.rec.Outcome = nil, 0, record.Outcome{State: record.Discovered}
	s := snapshotOf(nil, m)
	bundle := mustReport(t, s).Bundles[0]
	if !bundle.Healthy || bundle.Nodes[0].State != record.Discovered || len(bundle.Nodes[0].Cards) != 1 {
		t.Errorf("a discovered bundle is %+v, want its cards and no fault", bundle)
	}
	if _, err := s.Report("other"); err == nil || !strings.Contains(err.Error(), `"other" is not installed`) {
		t.Errorf("got error %v for a bundle that is not there", err)
	}
}

func TestDevicesInUseAreCounted(t *testing.T) {
	if node := mustReport(t, fleet(2)).Bundles[0].Nodes[0]; node.Allocatable[x1] != 4 || node.InUse[x1] != 3 {
		t.Errorf("got %v allocatable and %v in use, want 4 and 3", node.Allocatable, node.InUse)
	}
}

func fleet(size int) *Snapshot {
	machines := make([]*machine, size)
	for i := range machines {
		machines[i] = served(fmt.Sprintf("n%04d", i))
		machines[i].rec.Notes = []string{"CDI is off"}
	}
	machines[1].node.Status.Allocatable = devices(3)
	return snapshotOf(revision(), machines...)
}

func BenchmarkReport5000(b *testing.B) {
	s := fleet(5000)
	b.ReportAllocs()
	for b.Loop() {
		mustReport(b, s)
	}
}
