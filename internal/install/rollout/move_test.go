package rollout_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rollout"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// ours is a DaemonSet of the bundle. Those whose name begins with "plugin" are device plugins.
func ours(name, hash string) *program {
	marks := map[string]string{record.BundleLabel: bundle, record.PlacementLabel: hash, "app": "plugin"}
	p := &program{
		stopsIn: 2 * time.Second, DaemonSet: &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: hash, Namespace: "ns", Labels: marks}},
	}
	p.Spec.Template.Labels = maps.Clone(marks)
	p.Spec.Template.Spec.NodeSelector = map[string]string{record.RunLabel(bundle, name): hash}
	if strings.HasPrefix(name, "plugin") {
		p.offers = cards
		p.Spec.Template.Spec.Volumes = []corev1.Volume{
			{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/kubelet/device-plugins"}}},
		}
	}
	return p
}

// theirs is another installer's device plugin, in a namespace of its own.
func theirs() *program {
	p := ours("plugin", "theirs")
	p.Namespace, p.Labels, p.Spec.Template.Spec.NodeSelector = "kube-system", nil, nil
	p.Spec.Template.Labels = map[string]string{"app": "plugin"}
	p.Spec.Selector = &metav1.LabelSelector{MatchLabels: p.Spec.Template.Labels}
	return p
}

// upgrade is a serving node, and the plan that moves it.
type upgrade struct {
	*machine
	node  *plan.Node
	mover *rollout.Mover
}

// serve starts a node on the old programs, and lets it settle. The move begins just after a check of the kubelet's.
func serve(m *machine, old, next []*program, otherNodes ...*corev1.Node) upgrade {
	n := &plan.Node{
		Name: nodeName, From: record.Placement{}, To: record.Placement{}, Work: true, Serving: true, Before: cards, Required: cards,
	}
	n.Old = record.Node{Resources: []string{x1}, Units: cards, Revision: 1, Outcome: record.Outcome{State: record.Ready}}
	n.Record = n.Old
	in := fence.Input{Plan: &plan.Plan{Nodes: []*plan.Node{n}}, Nodes: append(otherNodes, m.State(nodeName).Node), Recipe: &recipe.Recipe{
		Name: bundle, Workloads: []recipe.Workload{{Name: "w", Replaces: []recipe.Predecessor{{PodLabels: map[string]string{"app": "plugin"}}}}},
	}}
	for _, p := range old {
		if record.IsEvictLabel(p.key()) {
			in.Predecessors = append(in.Predecessors, *p.DaemonSet)
			n.To[p.key()], n.Record.AdoptedFrom = record.Evicted, []string{p.Namespace + "/" + p.Name}
			continue
		}
		in.Live = append(in.Live, *p.DaemonSet)
		for label, hash := range p.Spec.Template.Spec.NodeSelector {
			n.From[label] = hash
		}
	}
	for _, p := range next {
		for label, hash := range p.Spec.Template.Spec.NodeSelector {
			n.To[label] = hash
			in.Plan.DaemonSets = append(in.Plan.DaemonSets, &render.DaemonSet{Object: p.DaemonSet, Label: label, Hash: hash, Workload: "w"})
		}
		if p.offers > 0 {
			n.Plugins = append(n.Plugins, p.key())
		}
	}
	n.Done = n.Record
	n.Done.Revision = 2
	mover := &rollout.Mover{
		Cluster: m, View: m, Tasks: m, Fences: fence.Raise(in), Bundle: bundle, Timeout: 40 * time.Second, Progress: func(string, record.Step) {},
	}
	m.programs, m.placement = slices.Concat(old, next), n.From
	go m.run(m.t.Context())
	time.Sleep(2*m.period + tick/2)
	return upgrade{m, n, mover}
}

func newMachine(t *testing.T, period time.Duration) *machine {
	t.Cleanup(func() { time.Sleep(tick) }) // lets it see the test end
	return &machine{t: t, period: period, writesLeft: -1}
}

func (u upgrade) move(want string) (rollout.Outcome, time.Duration) {
	u.t.Helper()
	start := time.Now()
	outcome := u.mover.Move(u.t.Context(), u.node, nil)
	if got := strings.TrimSuffix(fmt.Sprint(outcome.Record.State, "/", outcome.Record.Reason), "/"); got != want {
		u.t.Fatalf("the node ended as %s, want %s: %s", got, want, outcome.Record.Message)
	}
	return outcome, time.Since(start)
}

// settlesOn checks what the node runs once it has been left to itself.
func (u upgrade) settlesOn(want ...string) {
	u.t.Helper()
	time.Sleep(time.Minute)
	u.mu.Lock()
	defer u.mu.Unlock()
	if got := u.running(); !slices.Equal(got, want) {
		u.t.Fatalf("the node runs %v, want %v", got, want)
	}
}

func onFakeTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// eachKubelet runs a test with every way of getting the kubelet's word, and with quick and slow reports.
func eachKubelet(t *testing.T, test func(*testing.T, *machine)) {
	for _, period := range []time.Duration{time.Second, 10 * time.Second, time.Minute} {
		for _, way := range []string{"agent", "asked report", "unasked report"} {
			onFakeTime(t, fmt.Sprint(way, " every ", period), func(t *testing.T) {
				m := newMachine(t, period)
				m.deaf, m.forbidden = way != "agent", way == "unasked report"
				test(t, m)
			})
		}
	}
}

func TestBrokenPluginIsNeverReady(t *testing.T) {
	for name, damage := range map[string]func(*program){
		"idle":                   func(p *program) { p.worksAfter = 99 },
		"short of a device":      func(p *program) { p.offers = cards - 1 },
		"idle after first crash": func(p *program) { p.crashesAfter = 700 * time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			eachKubelet(t, func(t *testing.T, m *machine) {
				next := ours("plugin", "new")
				damage(next)
				u := serve(m, []*program{ours("plugin", "old")}, []*program{next})
				outcome, _ := u.move("Failed/NotRegistered")
				if message := outcome.Record.Message; !strings.Contains(message, "restarted once") || !strings.Contains(message, "node was moved") {
					t.Errorf("the message is %q", message)
				}
				if got := record.Total(m.State(nodeName).Node.Status.Allocatable, []string{x1}); got != cards {
					t.Errorf("it is said to be back with %d devices", got)
				}
				u.settlesOn("old")
			})
		})
	}
}

func TestSoundPluginIsReadyAndNeverRestarted(t *testing.T) {
	eachKubelet(t, func(t *testing.T, m *machine) {
		// In the second case the kubelet reports in the gap between the plugins, and not again for a period.
		for _, delay := range []time.Duration{0, max(0, m.period-2*time.Second)} {
			m := &machine{t: t, period: m.period, deaf: m.deaf, forbidden: m.forbidden, writesLeft: -1}
			next := ours("plugin", "new")
			u := serve(m, []*program{ours("plugin", "old")}, []*program{next})
			time.Sleep(delay)
			_, took := u.move("Ready")
			if got := record.Total(m.State(nodeName).Node.Status.Allocatable, []string{x1}); got != cards {
				t.Errorf("Ready with %d devices allocatable", got)
			}
			u.settlesOn("new")
			if next.made != 1 {
				t.Errorf("the plugin was started %d times", next.made)
			}
			if !m.deaf && delay == 0 && took > 5*time.Second || !m.forbidden && took > 2*m.period+5*time.Second {
				t.Errorf("it waited %s for what it could have asked", took)
			}
		}
	})
}

func TestOnlyASoundCanaryPassesBeforeItsReport(t *testing.T) {
	for name, damage := range map[string]func(plugin, exporter *program){
		"sound":                  func(_, _ *program) {},
		"idle":                   func(p, _ *program) { p.worksAfter = 99 },
		"short of a device":      func(p, _ *program) { p.offers = cards - 1 },
		"idle after first crash": func(p, _ *program) { p.crashesAfter = 700 * time.Millisecond },
		"exporter finds no room": func(_, e *program) { e.unschedulable = true },
	} {
		t.Run(name, func(t *testing.T) {
			eachKubelet(t, func(t *testing.T, m *machine) {
				plugin, exporter := ours("plugin", "new"), ours("exporter", "exporter")
				damage(plugin, exporter)
				u := serve(m, nil, []*program{plugin, exporter})
				passed := false
				ready := u.mover.Move(t.Context(), u.node, func() { passed = true }).Record.State == record.Ready
				if sound := name == "sound"; ready != sound || passed && !sound || !passed && sound && !m.deaf && m.period > time.Second {
					t.Errorf("passed: %t, Ready: %t", passed, ready)
				}
			})
		})
	}
}

func TestPluginThatNeedsARestartGetsOne(t *testing.T) {
	eachKubelet(t, func(t *testing.T, m *machine) {
		next := ours("plugin", "new")
		next.worksAfter = 1
		outcome, _ := serve(m, []*program{ours("plugin", "old")}, []*program{next}).move("Ready")
		if want := []string{"restarted pod ns/new-1, which had not registered its devices"}; !slices.Equal(outcome.Changes, want) {
			t.Errorf("the changes are %q, want %q", outcome.Changes, want)
		}
	})
}

func TestNoAgentIsRunWhereNoneIsNeededOrAllowed(t *testing.T) {
	onFakeTime(t, "a first install", func(t *testing.T) {
		u := serve(newMachine(t, 10*time.Second), nil, []*program{ours("plugin", "new")})
		u.mover.Timeout = 5 * time.Minute
		u.move("Ready")
		if u.agentPods != 0 {
			t.Errorf("%d pods asked the kubelet", u.agentPods)
		}
	})
	onFakeTime(t, "an agent that was not verified", func(t *testing.T) {
		u := serve(newMachine(t, 10*time.Second), []*program{ours("plugin", "old")}, []*program{ours("plugin", "new")})
		u.mover.NoAgent = true
		u.move("Ready")
		if u.agentPods != 0 {
			t.Errorf("%d pods asked the kubelet", u.agentPods)
		}
	})
}

func TestRunThatDiesLeavesOnePlugin(t *testing.T) {
	moved := func() *program {
		p := ours("plugin", "old")
		p.Namespace = "elsewhere"
		return p
	}
	unlisted := func() *program {
		p := theirs()
		p.Spec.Template.Labels["app"] = "operator"
		return p
	}
	for name, old := range map[string]func() *program{
		"an operator's plugin":   unlisted,
		"an upgrade":             func() *program { return ours("plugin", "old") },
		"a DaemonSet's new name": func() *program { return ours("plugin-v1", "old") },
		"a new namespace":        moved,
		"a predecessor":          theirs,
	} {
		// The plugin is broken, so the writes are: there, back, and the outcome.
		for writes := range 4 {
			onFakeTime(t, fmt.Sprint(name, " after write ", writes), func(t *testing.T) {
				old, next := old(), ours("plugin", "new")
				next.worksAfter = 99
				u := serve(newMachine(t, 10*time.Second), []*program{old}, []*program{next})
				u.writesLeft = writes
				u.mover.Move(t.Context(), u.node, nil)
				if writes == 2 {
					time.Sleep(5 * time.Minute) // the old DaemonSet has no fence of its own, and nobody is left to wake its pod
				}
				if writes == 1 {
					u.settlesOn("new")
				} else {
					u.settlesOn(old.Name)
				}
				if want := min(writes, 2); u.placements != want {
					t.Errorf("the labels were written %d times, want %d", u.placements, want)
				}
			})
		}
	}
}

func TestWithNoFenceTheRunKeepsPluginsApart(t *testing.T) {
	namesake := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: map[string]string{corev1.LabelHostname: nodeName}}}
	onFakeTime(t, "nodes share a host name", func(t *testing.T) {
		u := serve(newMachine(t, time.Second), []*program{ours("plugin", "old")}, []*program{ours("plugin", "new")}, namesake)
		u.move("Ready")
		if u.placements != 2 {
			t.Errorf("the labels were written %d times", u.placements)
		}
		u.settlesOn("new")
	})
	onFakeTime(t, "another scheduler", func(t *testing.T) {
		next := ours("plugin", "new")
		next.Spec.Template.Spec.SchedulerName = "volcano"
		u := serve(newMachine(t, time.Second), []*program{ours("plugin", "old")}, []*program{next})
		u.move("Ready")
		if u.placements != 2 {
			t.Errorf("the labels were written %d times", u.placements)
		}
	})
	for _, others := range [][]*corev1.Node{nil, {namesake}} {
		onFakeTime(t, fmt.Sprint("a pod outlasts the timeout, with namesakes: ", len(others)), func(t *testing.T) {
			old := ours("plugin", "old")
			old.stopsIn = 100 * time.Second
			u := serve(newMachine(t, time.Second), []*program{old}, []*program{ours("plugin", "new")}, others...)
			u.move("Failed/Timeout")
			u.settlesOn("old")
		})
		for _, after := range []time.Duration{time.Second, 5 * time.Second} {
			onFakeTime(t, fmt.Sprint("an interruption after ", after, ", with namesakes: ", len(others)), func(t *testing.T) {
				next := ours("plugin", "new")
				next.worksAfter = 99
				u := serve(newMachine(t, time.Second), []*program{ours("plugin", "old")}, []*program{next}, others...)
				ctx, interrupt := context.WithCancel(t.Context())
				defer time.AfterFunc(after, interrupt).Stop()
				if reason := u.mover.Move(ctx, u.node, nil).Record.Reason; reason != "Interrupted" {
					t.Errorf("the reason is %q", reason)
				}
				u.settlesOn("old")
			})
		}
	}
}

func TestExporterThatFindsNoRoomTakesNoPluginAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldExporter, newExporter := ours("exporter", "old-exporter"), ours("exporter", "new-exporter")
		u := serve(newMachine(t, 10*time.Second), []*program{ours("plugin", "old"), oldExporter}, []*program{ours("plugin", "new"), newExporter})
		u.mu.Lock()
		oldExporter.unschedulable, newExporter.unschedulable = true, true
		u.mu.Unlock()
		outcome, _ := u.move("Failed/Timeout")
		for _, want := range []string{"a warning on new-exporter", "not yet back", "a warning on old-exporter"} {
			if !strings.Contains(outcome.Record.Message, want) {
				t.Errorf("the message lacks %q: %s", want, outcome.Record.Message)
			}
		}
		u.settlesOn("old")
		if len(u.State(nodeName).Pods) != 2 {
			t.Error("the new exporter's pod is left waiting")
		}
	})
}

func TestPodWithAnAntiAffinityOfItsOwnIsWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := ours("plugin", "new")
		next.Spec.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}},
			},
		}}
		serve(newMachine(t, time.Second), []*program{ours("plugin", "old")}, []*program{next}).move("Ready")
	})
}
