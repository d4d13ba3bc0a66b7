package install

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// confirm shows the user a plan, if anyone is there to ask, and returns [ErrDeclined] if the answer is no.
func confirm(ctx context.Context, e *env, preview func() (*Result, error)) error {
	if e.run.Confirm == nil {
		return nil
	}
	planned, err := preview()
	if err != nil {
		return err
	}
	ok, err := e.run.Confirm(ctx, planned)
	if err == nil && !ok {
		return ErrDeclined
	}
	return err
}

// askConsent has a plan confirmed if it disturbs what runs, or drops an object.
func askConsent(ctx context.Context, e *env, p *checked) error {
	if e.run.Confirm == nil {
		return nil
	}
	if !p.disturbs() {
		if drops, err := dropsObjects(ctx, e, p); err != nil || !drops {
			return err
		}
	}
	return confirm(ctx, e, func() (*Result, error) { return preview(ctx, e, p) })
}

// disturbs reports whether the plan changes a serving node, an object that its pods may depend on, or any other program that runs.
// So does one that changes a container runtime, or ends by upgrading the store.
func (p *checked) disturbs() bool {
	serving := slices.ContainsFunc(p.plan.Nodes, func(n *plan.Node) bool { return n.Serving })
	alters := slices.ContainsFunc(p.changes, func(c objects.Change) bool { return c.Before != nil && c.Action != "" && !c.Ref.IsSecret() })
	restarts := slices.ContainsFunc(p.changes, func(c objects.Change) bool { return c.Before != nil && c.Action != "" && c.Ref.RunsPods() })
	upgrades := slices.ContainsFunc(p.also, clusterstore.IsIrreversible)
	return len(p.restarts()) > 0 || upgrades || restarts || serving && alters || slices.ContainsFunc(p.plan.Nodes, (*plan.Node).Disturbs)
}

// dropsObjects reports whether the plan would prune an object that a manifest has made.
// A DaemonSet that no node runs, a copy of settings and a pull secret are only our own means, and a namespace goes only if it is empty.
func dropsObjects(ctx context.Context, e *env, p *checked) (bool, error) {
	garbage := plan.Collect(p.foreseenStock(e))
	unused, err := withoutAliases(e, garbage.Objects, garbage.Kept)
	if err != nil {
		return false, err
	}
	all, err := removals(ctx, e, slices.DeleteFunc(unused, func(ref record.ObjectRef) bool {
		return ref.IsPlaced() || ref.IsNamespace() || ref.Workload == ""
	}))
	return slices.ContainsFunc(all, func(c objects.Change) bool {
		return c.Action != "" && c.Live.GetAnnotations()[record.CopyAnnotation] == ""
	}), err
}
