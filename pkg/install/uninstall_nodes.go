package install

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// purges reports whether a node gets a Job. An earlier install may have prepared any node that has a card.
func (r *removal) purges(node *plan.Snapshot) bool {
	return r.opts.Purge && r.latest != nil && (node.Record.Prepared || len(node.Record.Cards) > 0 && len(r.latest.Content.Recipe.Host) > 0)
}

func (r *removal) clearNodes(ctx context.Context, tasks *nodetask.Runner) {
	defer steptime.Begin(ctx, "clear the nodes")()
	if len(r.nodes) > 0 {
		r.begin(StepRemove, len(r.nodes))
	}
	var group errgroup.Group
	group.SetLimit(cmp.Or(max(r.run.MaxParallel, 0), writeWindow))
	for i := range r.nodes {
		group.Go(func() error {
			report := &r.result.Nodes[i]
			r.emit(Event{Bundle: r.name, Node: report.Name, Step: StepRemove})
			notes, err := r.clearNode(ctx, tasks, &r.nodes[i])
			report.State, report.Notes = StateRemoved, notes
			if err != nil {
				report.fail(err)
			}
			r.emit(Event{Bundle: r.name, Node: report.Name, State: report.State, Message: report.Message})
			return nil
		})
	}
	_ = group.Wait() // Each error stays with its node.
}

func (r *removal) clearNode(ctx context.Context, tasks *nodetask.Runner, node *plan.Snapshot) (notes []string, err error) {
	name := node.Node.Name
	wait, cancel := context.WithTimeout(ctx, r.run.timeout())
	defer cancel()
	// Our pods must be gone before a predecessor's may return. A node that is down drops them when it is back.
	err = r.view.Await(wait, name, func(state cluster.NodeState) (bool, error) {
		return health.NodeTrouble(state.Node) != nil ||
			!slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Labels[record.PlacementLabel] != "" }), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, health.Failf(health.ReasonTimeout, "the bundle's pods are still on the node after %s; run again", r.run.timeout())
	}
	if err != nil {
		return nil, err
	}
	live := r.view.State(name).Node
	if live == nil {
		return nil, nil
	}
	_, unreadable := record.ReadNode(live, r.name)
	switch {
	case errors.Is(unreadable, record.ErrNewerFormat):
		return nil, health.Failf(status.ReasonDamagedRecord, "%v", unreadable)
	case !r.purges(node):
	case live.Labels[record.SkipLabel] == "true":
		notes = append(notes, "the host was not purged, since it is labelled "+record.SkipLabel+"=true")
	default:
		if notes, err = r.purge(ctx, tasks, live); err != nil {
			return notes, err
		}
	}
	if unreadable != nil {
		notes = append(notes, "its record was damaged, so any labels that the recipe set on it stay")
	}
	labels := plan.ReleaseLabels(live, r.name, node.Record)
	maps.Copy(labels, node.Record.Switches.Follow(record.PlacementOf(r.name, live.Labels).Changes(nil)))
	patch := cluster.NodePatch{Labels: labels, Annotations: map[string]*string{record.NodeAnnotation(r.name): nil}}
	if record.RestartedBy(live) == r.name {
		err = r.cluster.SetTaint(ctx, name, record.RestartTaintOf(r.name), false)
	}
	if err == nil {
		err = r.cluster.PatchNode(ctx, name, patch)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return notes, err
}

// purge undoes the host steps on a node, and returns notes on what it had to leave.
func (r *removal) purge(ctx context.Context, tasks *nodetask.Runner, node *corev1.Node) (notes []string, err error) {
	var summary *protocol.Summary
	if err = health.NodeTrouble(node); err == nil {
		summary, err = tasks.Job(ctx, node, protocol.Task{Action: protocol.Purge, Bundle: tasks.Bundle})
	}
	// The usual advice is the skip label, but a purge refuses a node that has it.
	if health.HasReason(err, status.ReasonNodeNotReady) {
		return nil, health.Failf(status.ReasonNodeNotReady, "the node is not ready, so its host cannot be purged. "+
			"Run again when it is back, or leave out --purge. If it is gone permanently: kubectl delete node %s", node.Name)
	}
	if summary != nil {
		for _, step := range summary.Steps {
			if step.State == protocol.StepKept {
				notes = append(notes, plan.StepNote(step))
			}
		}
		err = cmp.Or(err, r.checkRestored(ctx, node, summary.Steps))
	}
	return notes, err
}
