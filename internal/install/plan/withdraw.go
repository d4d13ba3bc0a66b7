package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// withdraw plans the way back to revision 0: our pods and labels go, and the predecessors return.
func withdraw(in Input) *Plan {
	p := &planner{Input: in, name: in.Revision.Content.Name()}
	plan := &Plan{}
	for _, saved := range in.Saved {
		if !HasDaemonSet(in.Predecessors, &saved) && !adopt.HasSwitch(&saved) {
			plan.Hold = append(plan.Hold, saved)
		}
	}
	for i := range in.Nodes {
		d := p.newDraft(&in.Nodes[i])
		if outcome := Unsurveyable(d.Snapshot, &in.Revision.Content); outcome.State != "" {
			// A skipped node that still has our pods, or keeps a predecessor off, has not finished the rollback.
			d.rec.Outcome = outcome
			if len(d.from) > 0 && outcome.Reason == ReasonSkipLabel {
				d.end(record.Pending, outcome.Reason, "it is labelled "+record.SkipLabel+"=true; remove the label and roll back again")
			}
			plan.Nodes = append(plan.Nodes, p.conclude(d, nil))
			continue
		}
		d.labels, d.rec.Labels = ReleaseLabels(d.Node, p.name, d.Record), nil
		d.to, d.rec.Drift, d.settles = record.Placement{}, nil, true
		var plugins, returning []string
		returned := d.labelled()
		returned.Labels = WithLabels(returned.Labels, d.rec.Switches.Follow(d.from.Changes(nil)))
		for _, saved := range in.Saved {
			fits, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: saved.Spec.Template.Spec}).Match(returned)
			// A DaemonSet that its owner has removed is not ours to make again.
			gone := adopt.HasSwitch(&saved) && !HasDaemonSet(in.Predecessors, &saved)
			if !fits || gone || !slices.Contains(d.rec.AdoptedFrom, adopt.Name(&saved)) {
				continue
			}
			returning = append(returning, adopt.Name(&saved))
			if podspec.IsDevicePlugin(&saved.Spec.Template.Spec) {
				plugins = append(plugins, record.EvictLabel(p.name, saved.Namespace, saved.Name))
			}
		}
		d.rec.AdoptedFrom = returning
		if len(plugins) == 0 {
			d.rec.Resources = nil
		}
		switch {
		case len(d.rec.Cards) == 0:
			d.end(record.NoDevice, "", "")
		case len(plugins) > 0:
			d.end(record.Ready, "HandedBack", "")
		default:
			d.end(record.Skipped, "HandedBack", "no device plugin served the node in revision 0")
		}
		plan.Nodes = append(plan.Nodes, p.conclude(d, plugins))
	}
	return plan
}
