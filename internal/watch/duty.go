package watch

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The pause after a node's turn doubles from firstPause to longestPause, until it is served.
const (
	firstPause   = 10 * time.Second
	longestPause = 10 * time.Minute
)

// duty is the watcher's state for one node and one bundle.
type duty struct {
	member *member
	bundle string

	// text is the node's record, and rec the part of it that is read here. runs is [plan.Runs].
	text       string
	rec        record.Node
	unreadable error
	runs       int
	// choice is zero until the roster has made it.
	choice   plan.Choice
	lookouts []*corev1.Pod
	// dismissed is when the watcher last deleted those.
	dismissed time.Time

	// returns counts the times that the node came back or changed. answered is that count at the start of its last good run.
	returns, answered int
	// tries counts the turns since the node was last served, and notBefore is the time of the next.
	tries     int
	notBefore time.Time
	dueSince  time.Time
	// suspect says that the node has failed, or has held a run up.
	suspect bool
	// company limits the number of nodes in its next run, if its last run failed as a whole. Zero means no limit.
	company int
	// inRun says that it is part of the run under way.
	inRun bool
	// told is the last cause of a hold that an Event has given.
	told string
}

// read takes in the node's record.
func (d *duty) read() {
	node := d.member.node
	if text := node.Annotations[record.NodeAnnotation(d.bundle)]; text != d.text {
		d.text = text
		d.rec, d.unreadable = record.ReadNode(node, d.bundle)
		d.rec.Facts, d.rec.Steps, d.rec.Labels, d.rec.Report, d.rec.Notes = nil, nil, nil, nil, nil
		// A person's run has served the node that the watcher could not.
		if !d.rec.Unattended && d.suspect && d.isServed() {
			d.answered = d.returns
		}
	}
	d.runs, d.choice = plan.Runs(d.bundle, node, &d.rec), plan.Choice{}
}

func (d *duty) seeLookouts(pods []*corev1.Pod) {
	d.lookouts = nil
	for _, pod := range pods {
		if nodetask.IsLookout(pod, d.bundle) && pod.DeletionTimestamp == nil {
			d.lookouts = append(d.lookouts, pod)
		}
	}
}

// isServed reports whether the record says that the node, as it is booted now, has its devices or has none.
func (d *duty) isServed() bool {
	node := d.member.node
	switch {
	case d.rec.State != record.Ready && d.rec.State != record.NoDevice, d.rec.Move != nil, d.rec.Rebooted(node):
		return false
	case !d.member.tainted:
		return true
	}
	// The taint goes only on fresh evidence: a record may outlive its host, and lack the boot id that would show it.
	advertises := len(d.rec.Resources) == 0 || record.Total(node.Status.Allocatable, d.rec.Resources) > 0
	return advertises && d.rec.Boot == node.Status.NodeInfo.BootID
}

func (d *duty) isSettled() bool { return d.returns == d.answered && d.isServed() }

// isWanting reports whether a run could do something for the node, were it allowed to.
func (d *duty) isWanting() bool {
	node := d.member.node
	switch {
	case !health.IsReady(node) || d.isSettled():
		return false
	case d.rec.State != record.Skipped || d.returns != d.answered || d.rec.Rebooted(node):
		return true
	case d.rec.Reason == "SkipLabel" || d.rec.Reason == health.ReasonNodeNotReady:
		return true
	}
	// A drain evicts the lookout, and the node is looked at again when its cordon goes.
	return plan.AwaitsDriver(&d.rec) && !node.Spec.Unschedulable && !slices.ContainsFunc(d.lookouts, isLooking)
}

func isLooking(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func (d *duty) isDue(now time.Time) bool {
	return d.choice.Revision != nil && !d.inRun && !now.Before(d.notBefore) && d.isWanting()
}

// noteWait keeps dueSince, and ends the back-off of a node that has been served.
func (d *duty) noteWait(now time.Time) {
	if d.isDue(now) {
		d.dueSince = cmp.Or(d.dueSince, now)
	} else {
		d.dueSince = time.Time{}
	}
	if !d.inRun && d.isSettled() {
		d.forgive()
		d.told = ""
	}
}

// hasIdleLookout reports whether the node has a lookout that is of no use. A fresh one may be seen before the record that calls for it.
func (d *duty) hasIdleLookout(now time.Time) bool {
	needed := plan.AwaitsDriver(&d.rec) && d.choice.Revision != nil
	return len(d.lookouts) > 0 && !needed && !d.inRun && !now.Before(d.notBefore) && now.Sub(d.dismissed) > firstPause
}

func (d *duty) forgive() { d.tries, d.notBefore, d.suspect, d.company = 0, time.Time{}, false, 0 }

// pause sets and returns the wait before the next turn. It follows a good turn too, since the view may not show its outcome yet.
func (d *duty) pause(now time.Time) time.Duration {
	const mostDoublings = 10
	pause := min(firstPause<<min(d.tries, mostDoublings), longestPause)
	d.tries, d.notBefore = d.tries+1, now.Add(pause)
	return pause
}
