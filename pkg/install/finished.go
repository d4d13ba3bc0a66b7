package install

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// hasFinished reports whether a Job or a Pod has run to its end as it is now.
func hasFinished(history record.History, obj *unstructured.Unstructured) bool {
	return record.RefTo(obj).RunsOnce() && stillFinished(history)[record.RefTo(obj).String()] == render.SpecHash(obj)
}

// stillFinished returns the entries of [record.Revision.Finished] that a new revision inherits from the latest one. An entry lasts until
// another Job of its name is applied, or a revision without that Job is deployed. So an undo does not run an unchanged Job again.
func stillFinished(history record.History) map[string]string {
	latest := history.Latest()
	if latest == nil {
		return nil
	}
	finished := maps.Clone(latest.Finished)
	if latest.State == record.RevisionDeployed || latest.State == record.RevisionPartial {
		maps.DeleteFunc(finished, func(name, _ string) bool {
			return !slices.ContainsFunc(latest.Objects, func(ref record.ObjectRef) bool { return ref.String() == name })
		})
	}
	return finished
}

// forgetFinished removes a Job from [record.Revision.Finished] before a change replaces it with a different one.
func (r *waveRun) forgetFinished(ctx context.Context, change objects.Change) error {
	rev, name := r.p.in.Revision, change.Ref.String()
	if change.Action == "" || rev.Finished[name] == "" || rev.Finished[name] == r.p.specHash(change.Ref) {
		return nil
	}
	rev.Finished = maps.Clone(rev.Finished)
	delete(rev.Finished, name)
	return r.ledger.save(ctx, rev)
}

// recordFinished remembers the Jobs that have run to their end, since the cluster may delete them for it.
func (r *waveRun) recordFinished(ctx context.Context, outcomes []objects.Outcome) error {
	rev := r.p.in.Revision
	finished := map[string]string{}
	maps.Copy(finished, rev.Finished)
	for _, outcome := range outcomes {
		if outcome.Finished {
			finished[outcome.Ref.String()] = r.p.specHash(outcome.Ref)
		}
	}
	// A revision that stands is not written by a run that has nothing else to do.
	if maps.Equal(finished, rev.Finished) || rev.State == record.RevisionDeployed && !r.result.Changed {
		return nil
	}
	rev.Finished = finished
	return r.ledger.save(ctx, rev)
}

// specHash is [render.SpecHash] of one of the plan's objects.
func (p *checked) specHash(ref record.ObjectRef) string {
	i := slices.IndexFunc(p.plan.Objects, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).Same(ref) })
	return render.SpecHash(p.plan.Objects[i])
}
