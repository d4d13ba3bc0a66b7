package status

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/rival"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// secondPlugin finds a device plugin that runs beside ours, or waits to. It sees pods, and what the last survey saw.
func (j *judge) secondPlugin(node *corev1.Node, rec *record.Node, pods []*corev1.Pod, state record.State) (record.Outcome, bool) {
	if j.latest == nil || len(rec.Resources) == 0 {
		return record.Outcome{}, false
	}
	waits := func(p rival.Plugin) bool { return p.Pod != nil && p.Pod.Status.Phase != corev1.PodRunning }
	rivals := rival.Judge(rival.Evidence{Content: &j.latest.Content, Node: node, Pods: pods, Remembered: rec.Neighbours, Placed: true}).Rivals
	rivals = slices.DeleteFunc(rivals, func(p rival.Plugin) bool { return waits(p) && !p.Certain })
	if len(rivals) == 0 {
		return record.Outcome{}, false
	}
	// The kubelet listens to the plugin that came last, and to neither once that one has gone: hence the install.
	first, cause, cure := rivals[0], rival.Cause(rivals), rival.Cure(rivals)+", then "+rerun
	switch {
	case !first.Certain && first.Pod != nil:
		cure = "'kubectl accel status --refresh' checks this on the node; if it is true, " + cure
	case first.DaemonSet() != "":
		cure = rerun + ", with --adopt"
	}
	if waits(first) {
		cause = "another device plugin waits to start on it: " + first.Name
	}
	return outcome(state, ReasonOtherPlugin, "%s; %s", cause, cure), true
}
