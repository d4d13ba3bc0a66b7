package plan_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// policy is an object of a workload that has no DaemonSet, and that no later plan brings.
func policy() record.ObjectRef {
	return record.ObjectRef{
		APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy", Namespace: "metrics", Name: "closed", Workload: "policy",
	}
}

func editRecord(m *machine, edit func(*record.Node)) {
	rec, _ := record.ReadNode(m.node, name)
	edit(&rec)
	m.node.Annotations[record.NodeAnnotation(name)] = rec.Encode()
}

func TestObjectsStayWhileANodeThatRunsThemIsNotPlanned(t *testing.T) {
	for what, c := range map[string]struct {
		befall     func(*machine)
		outOfScope bool
		pruned     bool
	}{
		"is down":          {befall: func(m *machine) { m.node.Status.Conditions[0].Status = corev1.ConditionUnknown }},
		"gives no answer":  {befall: func(m *machine) { m.mute = true }},
		"lost its driver":  {befall: func(m *machine) { m.facts.Cards[0].Driver = "" }},
		"is out of scope":  {befall: func(*machine) {}, outOfScope: true},
		"has no pods":      {befall: func(m *machine) { m.mute, m.node.Labels = true, map[string]string{} }},
		"has a bad record": {befall: func(m *machine) { m.node.Annotations[record.NodeAnnotation(name)] = "{" }, outOfScope: true},
		"was left halfway": {befall: func(m *machine) {
			m.mute = true
			editRecord(m, func(rec *record.Node) { rec.Revision, rec.Move = 0, &record.Move{} })
		}},
		"is planned":       {befall: func(*machine) {}, pruned: true},
		"is to be cleared": {befall: func(m *machine) { m.node.Labels[record.SkipLabel] = "true" }, pruned: true},
	} {
		for _, upgrade := range []bool{false, true} {
			good, lost, plain := newMachine("good", "amd64", 1), newMachine("lost", "amd64", 1), newMachine("plain", "amd64", 0)
			rev := revision(t, 1, "1", nil)
			install(t, rev, good, lost, plain)
			rev.Objects = []record.ObjectRef{policy()}
			stock := plan.Stock{History: record.History{rev}}
			if upgrade {
				rev = revision(t, 2, "2", nil)
				stock.History = stock.History.With(rev)
			}
			c.befall(lost)
			plain.mute = true
			scope := []*machine{good, plain, lost}
			if c.outOfScope {
				scope = scope[:2]
			}
			stock.Plan = mustPlan(t, input(t, rev, scope...))
			for _, obj := range stock.Plan.Objects {
				stock.Planned = append(stock.Planned, record.RefTo(obj))
			}
			foreseen := stock.Plan.Arrived(name, []*corev1.Node{good.node, lost.node, plain.node})
			for i, m := range scope {
				m.follow(stock.Plan.Nodes[i])
			}
			for _, stock.Nodes = range [][]*corev1.Node{foreseen, {good.node, lost.node, plain.node}} {
				garbage := plan.Collect(stock)
				pruned := slices.Contains(garbage.Objects, policy())
				if pruned != c.pruned || !upgrade && slices.Contains(garbage.Kept, policy()) == pruned {
					t.Errorf("a node %s, upgrade %t: %v go and %v are kept", what, upgrade, garbage.Objects, garbage.Kept)
				}
			}
		}
	}
}

func TestARevisionIsInUseWhileANodeRunsIt(t *testing.T) {
	behind, ahead := newMachine("behind", "amd64", 1), newMachine("ahead", "amd64", 1)
	history := record.History{revision(t, 1, "1", nil), revision(t, 2, "2", nil), revision(t, 3, "3", nil)}
	install(t, history[0], behind)
	install(t, history[2], ahead)
	if got := plan.InUse(history, []*corev1.Node{behind.node, ahead.node}); !slices.Equal(got, []*record.Revision{history[0], history[2]}) {
		t.Errorf("%d revisions are in use, want the first and the last", len(got))
	}
}
