package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// restarts plans the change of each node whose runtime the purge must restore.
func (r *removal) restarts() (nodes []*plan.Node) {
	for _, node := range r.nodes {
		if steps := node.Record.RuntimeSteps; len(steps) > 0 && r.purges(&node) && node.Node.Labels[record.SkipLabel] != "true" {
			nodes = append(nodes, &plan.Node{Name: node.Node.Name, Old: node.Record, Done: node.Record, Restart: plan.Undoing(node.Node, steps)})
		}
	}
	return nodes
}

// checkRestarts refuses a purge that would leave a runtime changed, since that could not be undone after the uninstall.
func (r *removal) checkRestarts() error {
	if r.run.AllowRuntimeRestart {
		return nil
	}
	for _, n := range r.restarts() {
		r.result.NeedRuntimeRestart = append(r.result.NeedRuntimeRestart, n.Name)
	}
	if len(r.result.NeedRuntimeRestart) == 0 {
		return nil
	}
	return fmt.Errorf("a purge must restore and restart the container runtime of %s, so nothing was changed. "+
		"Give --allow-runtime-restart, or leave out --purge", text.SomeOf(r.result.NeedRuntimeRestart))
}

// restoreRuntimes undoes the runtime steps, once the bundle's pods are deleted and before the rest of any host is purged.
func (r *removal) restoreRuntimes(ctx context.Context, tasks *nodetask.Runner) error {
	// A node that is down has not tried the change, so it must not stop the others. Its own purge reports it.
	restarts := slices.DeleteFunc(r.restarts(), func(n *plan.Node) bool { return health.NodeTrouble(r.view.State(n.Name).Node) != nil })
	if len(restarts) == 0 {
		return nil
	}
	round := newRuntimeRound(r.env, newMover(r.env, tasks, r.latest, new(fence.Map), r.cluster))
	err := round.finish(ctx, r.unfinished(), true)
	if err == nil {
		err = round.run(ctx, restarts)
	}
	for i := range r.result.Nodes {
		node := &r.result.Nodes[i]
		report := round.reports[node.Name]
		node.Changes = report.Changes
		switch {
		case report.State == StateFailed:
			node.State, node.Reason, node.Message = StateFailed, report.Reason, report.Message
		case round.failed != "":
			node.Reason, node.Message = ReasonHeldBack, "not cleared: the purge stopped when the container runtime of "+round.failed+" failed"
		}
	}
	if err != nil {
		return err
	}
	return round.verdict()
}

// checkRestored fails a node whose purge has left a step in its runtime, and tells the record.
// The bundle then stays installed, since only its agent can finish the purge.
func (r *removal) checkRestored(ctx context.Context, node *corev1.Node, results []protocol.StepResult) error {
	rec, _ := record.ReadNode(node, r.name) // A damaged record starts afresh.
	rec.Prepared = true
	rec.RuntimeSteps = nil
	next := "run again with --purge --allow-runtime-restart"
	for _, result := range results {
		switch {
		case result.Runtime != nil && result.Runtime.Manual != "":
			next = "make the edit in the note and run again, or leave out --purge"
		case result.State != protocol.StepNeeded:
			continue
		}
		rec.RuntimeSteps = append(rec.RuntimeSteps, result.Name)
	}
	if len(rec.RuntimeSteps) == 0 {
		return nil
	}
	slices.Sort(rec.RuntimeSteps)
	if err := r.cluster.WriteRecord(ctx, node.Name, r.name, rec, nil); err != nil {
		return err
	}
	return health.Failf("RuntimeNotRestored", "its container runtime still has host step %s; %s", text.SomeOf(rec.RuntimeSteps), next)
}
