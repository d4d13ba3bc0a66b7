package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Choice is what a run that nobody attends may do with a node. One of its fields is set.
type Choice struct {
	// Revision is the one to serve the node from.
	Revision *record.Revision
	// Held says why the node is left for a person's run.
	Held string
	// Outside says that the bundle was not installed for this node.
	Outside bool
}

// Runs returns the revision whose workloads a node has, or zero if it has none.
func Runs(bundle string, node *corev1.Node, rec *record.Node) int {
	if rec.State == record.Ready || len(record.PlacementOf(bundle, node.Labels).Runs()) > 0 {
		return rec.Revision
	}
	return 0
}

// Choose decides how the watcher serves a node. It must not spread a change whose rollout no person has finished.
// A node keeps the revision that it has. Any other gets the newest that covers it and stands.
// running holds the results of [Runs] for all the nodes, and the history must not be empty.
func Choose(history record.History, running map[int]bool, node *corev1.Node, rec *record.Node) Choice {
	latest := history.Latest()
	name := latest.Content.Name()
	own := Runs(name, node, rec)
	switch {
	case latest.Removing:
		return held("an uninstall has begun; 'kubectl accel uninstall %s' finishes it, and 'kubectl accel install' cancels it", name)
	case latest.Withdrawn():
		return held("the nodes were handed back to the other installer; 'kubectl accel install BUNDLE --adopt' takes them over again")
	case latest.RollbackTo != nil && !latest.Stands():
		return held("the rollback to revision %d did not finish; 'kubectl accel rollback %s' finishes it", *latest.RollbackTo, name)
	case node.Labels[record.SkipLabel] == "true":
		return held("the node is labelled %s=true; remove the label so that the node is set up", record.SkipLabel)
	case leftByRollout(latest, node, rec):
		return held("the rollout of revision %d did not finish on the node; 'kubectl accel install' tries it again", latest.Number)
	case own == 0:
		return chooseAnew(history, running, node, rec)
	}
	switch rev := history.Find(own); {
	case rev != nil && !covers(rev, node, rec):
		return Choice{Outside: true}
	case rev == nil || !serves(history, rev):
		return held("the node has revision %d, which is not the cluster's current revision; 'kubectl accel install' updates the node", own)
	default:
		return Choice{Revision: rev}
	}
}

func held(format string, args ...any) Choice { return Choice{Held: fmt.Sprintf(format, args...)} }

// leftByRollout reports whether a person's run was changing the node's revision when it failed or stopped.
func leftByRollout(latest *record.Revision, node *corev1.Node, rec *record.Node) bool {
	unfinished := rec.Move != nil || rec.State == record.Failed || rec.State == record.Pending
	noRollout := latest.State == record.RevisionDeployed && (rec.Revision == 0 || rec.Revision == latest.Number)
	// A failure says nothing about a host that has been booted since.
	outdated := rec.Move == nil && rec.Rebooted(node)
	return unfinished && !rec.Unattended && !noRollout && !outdated
}

// chooseAnew is [Choose] for a node that has none of the bundle's workloads.
func chooseAnew(history record.History, running map[int]bool, node *corev1.Node, rec *record.Node) Choice {
	choice := Choice{Outside: true}
	for _, rev := range slices.Backward(history) {
		// The objects of an earlier revision last only while a node runs it.
		gone := rev != history.Latest() && (!running[rev.Number] || !serves(history, rev))
		switch {
		case rev.Number == 0 || gone || !covers(rev, node, rec):
		case rev.Stands():
			return Choice{Revision: rev}
		case choice.Outside:
			choice = held("revision %d is %s, and no earlier revision can set up the node; 'kubectl accel install' tries it again",
				rev.Number, rev.State)
		}
	}
	return choice
}

func covers(rev *record.Revision, node *corev1.Node, rec *record.Node) bool {
	scope := rev.Settings.Scope
	selector, err := labels.Parse(scope.Selector)
	return err == nil && selector.Matches(labels.Set(node.Labels)) && (scope.Inventory == "" || scope.Inventory == rec.Inventory)
}

// serves reports whether a revision may still be run: no rollback has undone it, it meets the present key, and its store stays.
func serves(history record.History, rev *record.Revision) bool {
	latest := history.Latest()
	fled := slices.ContainsFunc(history, func(later *record.Revision) bool {
		return later.Number > rev.Number && later.RollbackTo != nil && *later.RollbackTo < rev.Number
	})
	leftStore := rev.Settings.Source.InCluster && !latest.Settings.Source.InCluster && latest.Stands()
	return rev == latest || !fled && !leftStore && !rev.Removing && !rev.Withdrawn() && rev.CheckKey([]byte(latest.Settings.Key)) == nil
}

// AwaitsDriver reports whether a node has cards that cannot be served until something changes on its host, as when it gains a driver.
func AwaitsDriver(rec *record.Node) bool {
	return rec.State == record.Skipped && len(rec.Cards) > 0 && rec.Reason != ReasonSkipLabel
}
