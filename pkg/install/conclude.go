package install

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// conclude prunes what no node uses, and records how far the revision got.
func conclude(ctx context.Context, e *env, p *checked, result *Result) error {
	defer steptime.Begin(ctx, "prune and record the result")()
	rev := p.in.Revision
	state := record.RevisionFailed
	switch {
	// A deployed revision stays deployed when a node or a workload fails in a later run.
	case rev.State == record.RevisionDeployed:
		state = record.RevisionDeployed
	case result.hasWorkload(StateFailed):
	case !result.has(StateFailed, StatePending, StateUnknown):
		state = record.RevisionDeployed
	case result.has(StateReady):
		state = record.RevisionPartial
	}
	if rev.Withdrawn() && state == record.RevisionDeployed {
		if err := handBack(ctx, e, result); err != nil {
			return err
		}
	}
	kept, err := prune(ctx, e, p, result)
	if err != nil || !p.settle(state, kept, result) {
		return err
	}
	return e.ledger.save(ctx, rev)
}

// settle updates the revision with how the run ended, and reports whether that has to be saved.
func (p *checked) settle(state record.RevisionState, kept []record.ObjectRef, result *Result) bool {
	rev := p.in.Revision
	// A changed default is reported until every node that answers has it.
	behind := result.has(StateFailed, StatePending) || result.hasWorkload(StateFailed)
	learns := result.Changed && !behind && (rev.Cluster == nil || len(p.defaults) > 0)
	through := p.ranThrough(state, result)
	if !learns && state == rev.State && len(kept) == len(rev.Objects) && through == rev.RanThrough && !rev.Removing {
		return false
	}
	rev.RanThrough, rev.Removing = through, false
	if learns {
		rev.Cluster = p.in.Cluster
	}
	if !result.Changed || state != rev.State && rev.State != record.RevisionPending {
		result.Also = append(result.Also, stateChange(rev.Number, state))
	}
	rev.State, rev.Objects, result.Changed = state, kept, true
	return true
}

func stateChange(revision int, state record.RevisionState) string {
	return fmt.Sprintf("record revision %d as %s", revision, state)
}

// prune removes what no node's revision uses, and returns the objects that stay listed in the revision.
func prune(ctx context.Context, e *env, p *checked, result *Result) ([]record.ObjectRef, error) {
	// The view may lag behind our own last writes, and a mistake here would delete a running pod.
	stock := plan.Stock{History: e.history(), Plan: p.plan, Planned: p.refs(), Unfinished: result.hasWorkload(StateFailed, StatePending)}
	var err error
	if stock.Nodes, err = e.cluster.Nodes(ctx); err != nil {
		return nil, err
	}
	if stock.DaemonSets, err = e.daemonSets(ctx); err != nil {
		return nil, err
	}
	if e.history().Find(0) != nil {
		if stock.Predecessors, err = objects.Predecessors(ctx, e.cluster, &p.in.Revision.Content.Recipe); err != nil {
			return nil, err
		}
	}
	garbage, err := collect(ctx, e, p, stock, result)
	if err != nil {
		return nil, err
	}
	return garbage.Kept, discard(ctx, e, garbage, result)
}

// discard removes the garbage, and adds it to the result. If the result is a plan, it removes nothing.
func discard(ctx context.Context, e *env, garbage plan.Garbage, result *Result) error {
	for _, ref := range garbage.Predecessors {
		if !result.Planned {
			if err := e.cluster.Delete(ctx, ref); err != nil {
				return err
			}
		}
		result.add(ref, objects.Delete)
	}
	unused, err := withoutAliases(e, garbage.Objects, garbage.Kept)
	if err != nil {
		return err
	}
	if err := remove(ctx, e, unused, result); err != nil {
		return err
	}
	return forget(ctx, e, garbage.Revisions, result)
}

// forget deletes revisions, and adds that to the result. If the result is a plan, it deletes nothing.
func forget(ctx context.Context, e *env, revisions []*record.Revision, result *Result) error {
	for _, rev := range revisions {
		if !result.Planned {
			if err := e.ledger.delete(ctx, rev); err != nil {
				return err
			}
		}
		result.also(fmt.Sprintf("forget revision %d", rev.Number))
	}
	return nil
}

// handBack gives the adopted DaemonSets that still exist their own scheduling back,
// and adds them to the result. If the result is a plan, it changes nothing.
func handBack(ctx context.Context, e *env, result *Result) error {
	zero := e.history().Find(0)
	if zero == nil {
		return nil
	}
	for i := range zero.Adopted {
		saved := &zero.Adopted[i]
		live, err := e.cluster.Client.AppsV1().DaemonSets(saved.Namespace).Get(ctx, saved.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return fmt.Errorf("reading DaemonSet %s: %w", adopt.Name(saved), err)
		}
		if !result.Planned {
			if err := objects.Release(ctx, e.cluster, e.name, saved); err != nil {
				return err
			}
		}
		ref := plan.DaemonSetRef(saved)
		changes := adopt.IsNarrowed(e.name, live) || live.Spec.UpdateStrategy.Type != saved.Spec.UpdateStrategy.Type
		// A DaemonSet that this run brought back is listed already.
		if changes && !slices.Contains(result.Objects, newChange(ref, objects.Restore)) {
			result.add(ref, objects.Restore)
		}
	}
	return nil
}

// tidy follows a change to the bundle's history. It trims the store, and ends what [Client.Detect] began.
func tidy(ctx context.Context, e *env) error {
	defer steptime.Begin(ctx, "clean up the store")()
	if err := e.supplier.Tidy(ctx, e.history()); err != nil {
		return err
	}
	return dropIntent(ctx, e)
}

// ranThrough is [record.Revision.RanThrough] for a run that ended with this state.
func (p *checked) ranThrough(state record.RevisionState, result *Result) bool {
	if state != record.RevisionPartial || result.has(StatePending) {
		return false
	}
	failed := map[string]bool{}
	for i := range result.Nodes {
		failed[result.Nodes[i].Name] = result.Nodes[i].State == StateFailed
	}
	// Once it is true, it stays true when a node fails in a later run.
	return p.in.Revision.RanThrough || !slices.ContainsFunc(p.plan.Nodes, func(n *plan.Node) bool { return failed[n.Name] && n.Serving })
}
