package install

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// delivery is a revision that the nodes can pull.
type delivery struct {
	rev   *record.Revision
	login source.Login
	// isNew says that the nodes may lack the images, so that the survey must prove that they can pull.
	// Other runs work with the registry down.
	isNew bool
	// unserved says why some nodes cannot reach the store.
	unserved map[string]error
	// supplies words what was done to the registry or the store, which the survey needs and so precedes the plan.
	// later words what is done to the store when the run ends.
	supplies, later []string
	// doubts words the changes that a plan from a redacted history can neither confirm nor rule out.
	doubts []string
}

// deliver brings the bundle within the reach of the nodes. A dry run only finds out what that would change.
// If the nodes can pull the agent while the rest is still on its way, agentReady gets what [launch] needs.
func deliver(ctx context.Context, e *env, req *request, in *plan.Input, agentReady func(delivery)) (delivery, error) {
	defer steptime.Begin(ctx, "deliver the bundle")()
	d, err := stage(ctx, e, req, in.Values)
	if err != nil {
		return d, err
	}
	if !d.rev.Settings.Source.InCluster {
		copies, err := e.supplier.LeaveStore(ctx, e.history(), d.rev, req.source)
		if err != nil {
			return d, err
		}
		d.supplies = append(d.supplies, copies...)
		d.later, err = e.supplier.PendingUpgrade(ctx, e.history(), true)
		if e.remembered().Source.InCluster && !clusterstore.InUse(e.others) {
			d.later = append(d.later, "remove the registry inside the cluster, and its data, when no node pulls from it")
		}
		return d, err
	}
	var served []*corev1.Node
	for _, node := range surveyable(in.Nodes, &d.rev.Content) {
		served = append(served, node.Node)
	}
	d.supplies, d.unserved, err = e.supplier.Serve(ctx, req.source, served, func(changes []string) error {
		return confirm(ctx, e, func() (*Result, error) { return storePlan(d.rev, changes), nil })
	}, func(unserved map[string]error) {
		d.unserved = unserved
		agentReady(d)
	})
	return d, err
}

// storePlan is a plan of the store's changes alone. The rest takes a survey, which pulls from the store.
func storePlan(rev *record.Revision, changes []string) *Result {
	planned := newResult(rev)
	planned.Planned, planned.Changed, planned.Also = true, true, changes
	planned.Notes = []string{"This comes before the nodes are surveyed, and is not undone if the install then stops."}
	return planned
}

// stage is the part of deliver that leaves the store alone. It settles the revision's source, number and login.
func stage(ctx context.Context, e *env, req *request, values recipe.Vars) (delivery, error) {
	src, copied, err := e.supplier.Stage(ctx, e.history(), req.source)
	if err != nil {
		return delivery{}, err
	}
	rev := req.rev
	rev.Settings.Source = src
	if rev.Settings.Source.OnARM64, err = render.OnARM64(&rev, values, e.view.Nodes(), e.remembered().Source.OnARM64); err != nil {
		return delivery{}, err
	}
	isNew := req.source.Bundle != nil || req.source.Repository != "" || req.source.NodeAddress != ""
	d := delivery{rev: numbered(rev, e.history().Latest()), isNew: isNew}
	if d.rev, d.doubts, err = againstView(d.rev, e.history().Latest()); err != nil {
		return d, err
	}
	if copied {
		d.supplies = []string{"copy the bundle to " + src.PushRepository}
	}
	d.login, err = e.supplier.Login(ctx, e.history(), d.rev, req.source)
	return d, err
}

// numbered returns rev as the revision that follows latest. One that only repeats latest is that one, run again.
func numbered(rev record.Revision, latest *record.Revision) *record.Revision {
	rev.Number, rev.State, rev.Time = 1, record.RevisionPending, now()
	switch {
	case latest == nil:
	case rev.Repeats(latest):
		rev = *latest
	default:
		rev.Number = latest.Number + 1
	}
	return &rev
}
