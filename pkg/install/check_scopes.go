package install

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// usePools is the advice for a user who installs with one selector after another, each with its own values. That does not keep
// the groups apart: a revision has one set of values, which the next selector inherits and which a rollback gives to both groups.

const usePools = "To give groups of nodes different settings, give each group a pool in the file that 'kubectl accel export' prints, " +
	"and run 'kubectl accel install -f' with it"

// apart reports whether two revisions give different settings to groups of nodes that have none in common.
func apart(a, b *record.Revision, nodes []*corev1.Node) bool {
	first, second := &a.Settings, &b.Settings
	if first.Scope.Selector == "" || second.Scope.Selector == "" || first.Scope.Selector == second.Scope.Selector {
		return false
	}
	alike := *b
	alike.Settings.Values, alike.Settings.Overrides = first.Values, first.Overrides
	return !alike.Repeats(b) && len(selected(first.Scope.Selector+","+second.Scope.Selector, nodes)) == 0
}

// selected names the nodes that a recorded selector picks.
func selected(recorded string, nodes []*corev1.Node) (names []string) {
	selector, err := labels.Parse(recorded)
	for _, node := range nodes {
		if err == nil && selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	return names
}

// scopeNotes warns of a run that gives a second group of nodes other settings than the last run gave the first.
func scopeNotes(e *env, rev *record.Revision) []string {
	latest, nodes := e.history().Latest(), e.view.Nodes()
	if latest == nil || rev.RollbackTo != nil || !apart(latest, rev, nodes) {
		return nil
	}
	others := selected(latest.Settings.Scope.Selector, nodes)
	if len(others) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Values and overrides belong to the whole bundle, not to a selector. "+
		"This run keeps the settings of the run with %s unless it sets or resets them, "+
		"and the next run that includes %s applies this run's settings there. %s.",
		latest.Settings.Scope, text.SomeOf(others), usePools)}
}

// checkWayBack refuses to pick, for a rollback, a revision that was meant for other nodes.
func checkWayBack(e *env, target *record.Revision) error {
	latest := e.history().Latest()
	if latest.RollbackTo != nil || !apart(target, latest, e.view.Nodes()) {
		return nil
	}
	return fmt.Errorf("revision %d was for %s, and a rollback would give its settings to the nodes of %s too, so nothing was changed. "+
		"If you mean that, run 'kubectl accel rollback %s %[1]d'. %[5]s",
		target.Number, target.Settings.Scope, latest.Settings.Scope, e.name, usePools)
}
