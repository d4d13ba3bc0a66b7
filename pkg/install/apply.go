package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// apply records the intent, and takes over from other installers. No pod starts or stops yet: that is for [runWaves].
// It returns how many of the result's objects it has changed.
func apply(ctx context.Context, e *env, p *checked) (applied int, err error) {
	defer steptime.Begin(ctx, "record the revision")()
	if err := recordIntent(ctx, e, p); err != nil {
		return 0, err
	}
	for i := range p.plan.Hold {
		if err := objects.Hold(ctx, e.cluster, e.name, &p.plan.Hold[i]); err != nil {
			return applied, err
		}
		applied++
	}
	return applied, p.handover.Apply(ctx, e.cluster)
}

// recordIntent saves the revision with the objects that it is about to apply, and what it adopts.
func recordIntent(ctx context.Context, e *env, p *checked) error {
	rev := p.in.Revision
	if len(p.plan.Hold) > 0 && !rev.Withdrawn() {
		if err := saveAdopted(ctx, e, p.plan.Hold); err != nil {
			return err
		}
	}
	stored := e.history().Find(rev.Number) != nil
	if !stored {
		rev.Finished = stillFinished(e.history())
		rev.Cluster, rev.By = p.in.Cluster, author(ctx, e)
	}
	for _, ref := range p.refs() {
		if !ref.IsPlaced() && !slices.ContainsFunc(rev.Objects, ref.Same) {
			rev.Objects, stored = append(slices.Clone(rev.Objects), ref), false
		}
	}
	if !rev.Fenced && p.isFenced() {
		rev.Fenced, stored = true, false
	}
	if !p.recordCopies() && stored {
		return nil
	}
	return savePastWebhooks(ctx, e, p)
}

// isFenced computes [record.Revision.Fenced]. Live DaemonSets count too, since they may outlive the revision that made them.
func (p *checked) isFenced() bool {
	return p.handover.Pending() ||
		slices.ContainsFunc(p.plan.DaemonSets, func(set *render.DaemonSet) bool { return fence.IsRaised(set.Object) }) ||
		slices.ContainsFunc(p.in.DaemonSets, func(ds appsv1.DaemonSet) bool { return fence.IsRaised(&ds) }) ||
		slices.ContainsFunc(p.in.Predecessors, func(ds appsv1.DaemonSet) bool { return adopt.HoldsName(&ds) })
}

// author names the user both as the cluster and as this machine know them, since many may share one kubeconfig.
func author(ctx context.Context, e *env) string {
	if user := e.cluster.User(ctx); user != "" {
		return fmt.Sprintf("%s (%s)", user, localUser())
	}
	return localUser()
}

// saveAdopted adds DaemonSets to revision 0.
func saveAdopted(ctx context.Context, e *env, sets []appsv1.DaemonSet) error {
	zero := &record.Revision{State: record.RevisionDeployed, Time: now(), Content: record.Content{Recipe: recipe.Recipe{Name: e.name}}}
	if old := e.history().Find(0); old != nil {
		zero.Adopted = slices.DeleteFunc(slices.Clone(old.Adopted), func(ds appsv1.DaemonSet) bool { return plan.HasDaemonSet(sets, &ds) })
	}
	zero.Adopted = append(zero.Adopted, sets...)
	return e.ledger.save(ctx, zero)
}

// cutShort turns an outline into the report of a run that stopped early. The run changed the first applied objects, and no node.
func (p *checked) cutShort(result *Result, applied int, history record.History) *Result {
	result.Objects, result.Also, result.Defaults = result.Objects[:applied], p.supplies, nil
	for i := range result.Nodes {
		result.Nodes[i].Actions = nil
	}
	if history.Find(result.Revision) == nil {
		result.Revision = 0
	}
	result.Changed = applied > 0 || len(p.supplies) > 0 || result.Revision > 0 && p.in.Revision.State == record.RevisionPending
	return result
}
