package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestStates(t *testing.T) {
	for _, test := range []struct {
		name, want string
		change     func(*machine)
	}{
		{"a card", "Ready  2", func(*machine) {}},
		{"a platform that lacks one image", "Ready  1", func(m *machine) { m.node.Status.NodeInfo.Architecture = "arm64" }},
		{"a platform that lacks the agent", "Skipped UnsupportedPlatform 0", func(m *machine) {
			m.node.Status.NodeInfo.OperatingSystem = "windows"
		}},
		{"no driver", "Skipped NoDriver 0", func(m *machine) { m.facts.Cards[0].Driver = "" }},
		{"an excepted device", "NoDevice  0", func(m *machine) { m.facts.Cards[0].Device = "00ff" }},
		{"a failed survey", "Unknown Timeout 0", func(m *machine) { m.mute = true }},
		{"the skip label", "Skipped SkipLabel 0", func(m *machine) { m.node.Labels[record.SkipLabel] = "true" }},
		{"facts that pose as the planner's", "Ready  2", func(m *machine) {
			m.facts.Vendor = map[string]string{"exporter": "false", "device.driver": "none"}
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := newMachine("n", "amd64", 8)
			test.change(m)
			n := install(t, revision(t, 1, "1", nil), m).Nodes[0]
			if got := fmt.Sprint(n.Done.State, " ", n.Done.Reason, " ", len(n.To)); got != test.want {
				t.Errorf("state, reason and number of pods are %q, want %q", got, test.want)
			}
		})
	}
}

func TestAFallbackDeviceCountsOnlyAlone(t *testing.T) {
	devices := revision(t, 1, "1", nil).Content.Recipe.Devices
	bridge, card := protocol.Cards{Vendor: "1234", Device: "0001", Count: 3}, protocol.Cards{Vendor: "1234", Device: "00a1", Count: 2}
	for want, cards := range map[string][]protocol.Cards{"other": {bridge}, "x1": {bridge, card}} {
		if found := plan.Match(devices, cards); len(found) != 1 || found[0].Device.Name != want {
			t.Errorf("%v gives %v, want only %s", cards, found, want)
		}
	}
}

func TestAStopCheckNamesItsNodes(t *testing.T) {
	good, bad := newMachine("good", "amd64", 1), newMachine("bad", "amd64", 1)
	bad.facts.OS.ID = "broken"
	if _, err := plan.Make(input(t, revision(t, 1, "1", nil), good, bad)); err == nil ||
		!strings.Contains(err.Error(), "bad: known mismatch") {
		t.Errorf("got %v", err)
	}
}

func TestAnUpgradeJudgesEachNodeByItsOwnCount(t *testing.T) {
	whole, short := newMachine("whole", "amd64", 8), newMachine("short", "amd64", 8)
	install(t, revision(t, 1, "1", nil), whole, short)
	short.advertise(7)
	nodes := mustPlan(t, input(t, revision(t, 2, "2", nil), whole, short)).Nodes
	if got := fmt.Sprint(nodes[0].Required, nodes[0].Short, nodes[1].Required, nodes[1].Short); got != "8 false 7 true" {
		t.Errorf("required and short are %s", got)
	}
	if len(nodes[0].Pull) != 2 || !nodes[0].Disturbs() || nodes[0].Kind != nodes[1].Kind {
		t.Errorf("want two images pulled first on serving nodes of one kind, got %+v", nodes[0])
	}
}

func TestAnImageThatIsRunningIsNotPulled(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	for _, set := range install(t, revision(t, 1, "1", nil), m).DaemonSets {
		running := corev1.ContainerStatus{ImageID: set.Images()[0], State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		m.pods[0].Status.ContainerStatuses = append(m.pods[0].Status.ContainerStatuses, running)
	}
	if n := mustPlan(t, input(t, revision(t, 2, "1", map[string]string{"naming": "mixed"}), m)).Nodes[0]; !n.Moves() || len(n.Pull) > 0 {
		t.Errorf("moves is %v, and it pulls %v", n.Moves(), n.Pull)
	}
}

func TestTwoDaemonSetsOfOneNameAreRefused(t *testing.T) {
	rev := revision(t, 1, "1", nil)
	rev.Content.Manifests["exporter"] = strings.ReplaceAll(exporterYAML, "name: exporter", "name: plugin")
	if _, err := plan.Make(input(t, rev, newMachine("n", "amd64", 8))); err == nil || !strings.Contains(err.Error(), "two DaemonSets") {
		t.Errorf("got %v", err)
	}
}

func TestAPluginThatNoLongerFitsIsNotTakenAway(t *testing.T) {
	serving, fresh := newMachine("serving", "amd64", 8), newMachine("fresh", "amd64", 8)
	install(t, revision(t, 1, "1", nil), serving)
	selecting, skipping := revision(t, 2, "2", nil), revision(t, 2, "2", nil)
	selecting.Content.Manifests["plugin"] += "      nodeSelector: {pool: gpu}\n"
	skipping.Content.Recipe.Workloads[0].Skip = []recipe.Skip{{Message: "not here"}}
	for _, rev := range []*record.Revision{selecting, skipping} {
		nodes := mustPlan(t, input(t, rev, serving, fresh)).Nodes
		if nodes[0].Work || nodes[0].Done.State != record.Skipped || nodes[1].Done.State != record.Skipped || len(nodes[1].To) != 1 {
			t.Errorf("want both skipped, the serving node untouched and the exporter on the other; got %+v and %+v", nodes[0], nodes[1])
		}
	}
}

func TestRenamedResourcesAreCountedByTheirOldNames(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	install(t, revision(t, 1, "1", nil), m)
	rev := revision(t, 2, "2", nil)
	rev.Content.Recipe.Devices[0].Resource = recipe.Strings{"example.com/renamed"}
	if n := mustPlan(t, input(t, rev, m)).Nodes[0]; n.Short || n.Required != 8 {
		t.Errorf("short is %v, and %d are required", n.Short, n.Required)
	}
}

func TestAdoptionLeavesAPluginWhoseCardsTheRecipeMisses(t *testing.T) {
	known, missed := newMachine("known", "amd64", 8), newMachine("missed", "amd64", 8)
	old := predecessor(nil, known, missed)
	missed.facts.Cards = nil
	in := input(t, revision(t, 1, "1", nil), known, missed)
	in.Predecessors, in.Adopt = []appsv1.DaemonSet{old}, true
	if n := mustPlan(t, in).Nodes[1]; len(n.To) > 0 || n.Done.State != record.Unknown {
		t.Errorf("got placement %v, state %s", n.To, n.Done.State)
	}
}

func TestAnInterruptedMoveKeepsTheEarlierCount(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	n := install(t, revision(t, 1, "1", nil), m).Nodes[0]
	n.Done.Move = &record.Move{From: n.To, Allocatable: 8}
	m.node.Annotations[record.NodeAnnotation(name)] = n.Done.Encode()
	m.node.Labels, m.pods = plan.WithLabels(m.node.Labels, n.To.Changes(nil)), nil
	m.advertise(0)
	if n := mustPlan(t, input(t, revision(t, 2, "2", nil), m)).Nodes[0]; !n.Work || n.Required != 8 || !n.Serving || n.Short {
		t.Errorf("got %+v", n)
	}
}

func TestANodeThatAdvertisesDevicesKeepsItsPluginWhenNoCardIsFound(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	install(t, revision(t, 1, "1", nil), m)
	m.facts.Cards = nil
	if n := mustPlan(t, input(t, revision(t, 1, "1", nil), m)).Nodes[0]; n.Work || n.Done.State != record.Unknown {
		t.Errorf("got work %v, state %s", n.Work, n.Done.State)
	}
	m.advertise(0)
	if n := mustPlan(t, input(t, revision(t, 1, "1", nil), m)).Nodes[0]; len(n.To) > 0 || n.Done.State != record.NoDevice {
		t.Errorf("once the cards are gone: got placement %v, state %s", n.To, n.Done.State)
	}
}

func TestAdoption(t *testing.T) {
	served, fresh := newMachine("served", "amd64", 8), newMachine("fresh", "amd64", 8)
	old := predecessor([]string{"-v", "5", "-naming=mixed"}, served)
	rev := revision(t, 1, "1", map[string]string{"exporter": "false"})
	in := input(t, rev, served, fresh)
	in.Predecessors = []appsv1.DaemonSet{old}
	if _, err := plan.Make(in); err == nil || !strings.Contains(err.Error(), "DaemonSet ns/old") || !strings.Contains(err.Error(), "--adopt") {
		t.Fatalf("without --adopt: %v", err)
	}

	in.Adopt = true
	p := mustPlan(t, in)
	evict := record.EvictLabel(name, "ns", "old")
	if n := p.Nodes[0]; n.From[evict] != "" || n.To[evict] == "" || n.Required != 8 {
		t.Errorf("the old pod must stay until the node moves: %+v", n)
	}
	if p.Nodes[1].Labels[evict] == nil {
		t.Error("the label that draws the old DaemonSet to the fresh node comes without the one that keeps it off")
	}
	var args []string
	for _, set := range p.DaemonSets {
		args = append(args, strings.Join(set.Object.Spec.Template.Spec.Containers[0].Args[1:], " "))
	}
	slices.Sort(args)
	if !slices.Equal(args, []string{"-naming=mixed -v=5", "-naming=single"}) {
		t.Errorf("the plugins' flags are %q", args)
	}

	served.follow(p.Nodes[0])
	fresh.follow(p.Nodes[1])
	later := input(t, rev, served, fresh)
	later.Saved = p.Hold
	checkSettled(t, mustPlan(t, later))

	back := *rev
	back.Number, back.RollbackTo, later.Revision = 2, new(0), &back
	p = mustPlan(t, later)
	if len(p.Hold) != 1 || len(p.Nodes[0].To)+len(p.Nodes[1].To) > 0 || p.Nodes[0].Required != 8 || p.Nodes[1].Required != 0 {
		t.Errorf("the way back: hold %d, nodes %+v %+v", len(p.Hold), p.Nodes[0], p.Nodes[1])
	}
	later.Nodes[0].Node.Labels[record.SkipLabel], later.Nodes[1].Node.Status.Conditions = "true", nil
	for _, n := range mustPlan(t, later).Nodes {
		if n.Work || n.Done.State != record.Pending && n.Done.State != record.Unknown {
			t.Errorf("%s must wait for a later rollback: work %v, state %s", n.Name, n.Work, n.Done.State)
		}
	}
}

func TestAdoptionStopsBeforeRenamingAResource(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	old := predecessor([]string{"-naming=mixed"}, m)
	in := input(t, revision(t, 1, "1", map[string]string{"naming": "single"}), m)
	in.Predecessors, in.Adopt = []appsv1.DaemonSet{old}, true
	if _, err := plan.Make(in); err == nil || !strings.Contains(err.Error(), "rename") {
		t.Errorf("got %v", err)
	}
}

func TestGarbageIsWhatNoNodeUses(t *testing.T) {
	a, b := newMachine("a", "amd64", 1), newMachine("b", "amd64", 1)
	var stock plan.Stock
	apply := func(rev *record.Revision, machines ...*machine) []string {
		p := install(t, rev, machines...)
		stock.Planned = nil
		for _, obj := range p.Objects {
			stock.Planned = append(stock.Planned, record.RefTo(obj), record.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: obj.GetNamespace()})
		}
		rev.Objects = append(rev.Objects, stock.Planned...)
		for _, set := range p.DaemonSets {
			if !slices.ContainsFunc(stock.DaemonSets, func(ds appsv1.DaemonSet) bool { return ds.Name == set.Object.Name }) {
				stock.DaemonSets = append(stock.DaemonSets, *set.Object)
			}
		}
		stock.History, stock.Nodes = stock.History.With(rev), []*corev1.Node{a.node, b.node}
		var kinds []string
		for _, ref := range plan.Collect(stock).Objects {
			kinds = append(kinds, ref.Kind)
		}
		return kinds
	}
	second := revision(t, 2, "2", map[string]string{"exporter": "false"})
	apply(revision(t, 1, "1", nil), a, b)
	if garbage := apply(second, a); len(garbage) > 0 {
		t.Errorf("b still runs revision 1, yet %v go", garbage)
	}
	want := []string{"DaemonSet", "DaemonSet", "Service", "Namespace"}
	if garbage := apply(second, a, b); !slices.Equal(garbage, want) {
		t.Errorf("got %v, want %v", garbage, want)
	}
	a.mute, b.mute = true, true
	if garbage := apply(second, a, b); !slices.Equal(garbage, want) {
		t.Errorf("with no node answering: got %v, want %v", garbage, want)
	}

	a.mute = false
	for number := 3; number <= 14; number++ {
		apply(revision(t, number, "2", nil), a)
	}
	var forgotten []int
	for _, rev := range plan.Collect(stock).Revisions {
		forgotten = append(forgotten, rev.Number)
	}
	if !slices.Equal(forgotten, []int{1, 3, 4}) {
		t.Errorf("forgotten revisions are %v; b runs revision 2, and ten more stay", forgotten)
	}
}

func TestAPredecessorGoesOnlyWhenEveryNodeHasLeft(t *testing.T) {
	a, b := newMachine("a", "amd64", 1), newMachine("b", "amd64", 1)
	old := predecessor(nil, a, b)
	adopt.Narrow(name, &old)
	stock := plan.Stock{
		History: record.History{revision(t, 1, "1", nil)}, Nodes: []*corev1.Node{a.node, b.node}, Predecessors: []appsv1.DaemonSet{old},
	}
	for left, m := range []*machine{a, b} {
		maps.Copy(m.node.Labels, record.Placement{record.EvictLabel(name, "ns", "old"): record.Evicted})
		if got := len(plan.Collect(stock).Predecessors); got != left {
			t.Errorf("after %d nodes have left, %d predecessors go", left+1, got)
		}
	}
}

func TestNoLabelIsReleasedBesideARecordThatCannotBeRead(t *testing.T) {
	m := newMachine("n", "amd64", 8)
	install(t, revision(t, 1, "1", nil), m)
	unlabelling := revision(t, 2, "2", nil)
	unlabelling.Content.Recipe.Labels = nil
	m.node.Annotations[record.NodeAnnotation("other")] = `{"formatVersion": 99}`
	install(t, unlabelling, m)
	if m.node.Labels["chip"] == "" {
		t.Error("a label went that the other bundle may need")
	}
	delete(m.node.Annotations, record.NodeAnnotation("other"))
	install(t, unlabelling, m)
	if m.node.Labels["chip"] != "" {
		t.Error("the label stays after the other bundle has gone")
	}
}
