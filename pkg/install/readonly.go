package install

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// fitToRights has a dry run do without the server's own dry runs and without Secrets, if the user lacks the rights to install.
// A run that writes mends the views that a killed one has left behind.
func fitToRights(ctx context.Context, e *env, rights []cluster.Right) error {
	if !e.run.DryRun {
		if e.ledger.editor.Refusal == nil {
			e.ledger.republish(ctx, e.history())
		}
		return e.ledger.editor.Refusal
	}
	if e.ledger.editor.Refusal == nil {
		if err := e.cluster.Require(ctx, rights); !errors.Is(err, cluster.ErrRightsLacking) {
			return err
		}
	}
	installed := new(objects.Installed)
	e.objects.ReadOnly, e.supplier.ReadOnly = installed, true
	latest := e.history().Latest()
	if latest == nil || latest.Withdrawn() {
		return nil
	}
	rendered, _, err := plan.Applied(e.history(), latest, nil, nil)
	installed.Listed, installed.Rendered = latest.Objects, rendered
	return err
}

// readsOnly reports whether this is a dry run by a user who may not install.
func (e *env) readsOnly() bool { return e.objects.ReadOnly != nil }

// againstView is for a user who can read only the views. If rev differs from the latest revision only in what a view hides,
// it returns the latest revision in its place, and words the change that cannot be ruled out.
func againstView(rev, latest *record.Revision) (*record.Revision, []string, error) {
	if latest == nil || latest.Redacted == nil || rev.Number == latest.Number {
		return rev, nil, nil
	}
	wanted := *rev
	// Its recipe may be the view's, which does not show where values go.
	if rev.Content.Digest == latest.Content.Digest {
		wanted.Redacted = latest.Redacted
	}
	view, err := wanted.Redact()
	if err != nil || !view.Repeats(latest) {
		return rev, nil, err
	}
	var doubts []string
	if hidden := view.Redacted.Parts; len(hidden) > 0 {
		doubts = []string{"record a new revision if this differs, which you may not read: " + strings.Join(hidden, ", ")}
	}
	return new(*latest), doubts, nil
}

// secretsByPool names the Secrets that each pool's pods read, since a view does not say which copy has which pool's values.
func secretsByPool(latest *record.Revision, in *plan.Input) map[string][]record.ObjectRef {
	if latest.Redacted == nil || len(latest.Settings.Pools) == 0 {
		return nil
	}
	read := map[string][]record.ObjectRef{}
	for i := range in.DaemonSets {
		hash, pools := in.DaemonSets[i].Labels[record.PlacementLabel], map[string]bool{}
		for _, node := range in.Nodes {
			runs := record.PlacementOf(latest.Content.Name(), node.Node.Labels).Runs()
			if node.Record.Revision == latest.Number && slices.Contains(slices.Collect(maps.Values(runs)), hash) {
				pools[node.Record.Pool] = true
			}
		}
		secrets := slices.DeleteFunc(objects.ReadByDaemonSets(in.DaemonSets[i:i+1]), func(ref record.ObjectRef) bool { return !ref.IsSecret() })
		for pool := range pools {
			read[pool] = append(read[pool], secrets...)
		}
	}
	return read
}

// unchecked words what a plan rests on and could not look at, for lack of rights.
func unchecked(e *env, p *checked) []string {
	if !e.readsOnly() {
		return nil
	}
	list := []string{"whether the cluster would accept the changes, and what its defaults and webhooks would add"}
	var secrets []string
	for _, change := range p.changes {
		if change.Ref.IsSecret() {
			secrets = append(secrets, change.Ref.Namespace+"/"+change.Ref.Name)
		}
	}
	if len(secrets) > 0 {
		list = append(list, "whether these Secrets exist and hold what they should: "+text.SomeOf(secrets))
	}
	if source := p.in.Revision.Settings.Source; source.InCluster {
		list = append(list, "the key of the store")
	} else {
		list = append(list, "whether "+source.PushRepository+" has the bundle")
	}
	return list
}

// hideDefaults masks the changed defaults that may be secret. One that a view hides cannot be compared, and is left out.
func (p *checked) hideDefaults() {
	secret := p.in.Revision.SecretValues()
	for _, o := range p.origins {
		secret = append(secret, o.rev.SecretValues()...)
		if hidden := o.rev.Redacted; hidden != nil {
			p.defaults = slices.DeleteFunc(p.defaults, func(c DefaultChange) bool { return slices.Contains(hidden.Values, c.Name) })
		}
	}
	for i := range p.defaults {
		if change := &p.defaults[i]; slices.Contains(secret, change.Name) {
			change.From, change.To = record.Hidden, record.Hidden
		}
	}
}

// NeedsWork reports whether a plan changes anything, or has a node or a workload that is not known to be as it should.
func (r *Result) NeedsWork() bool {
	return r.Changed || r.has(StatePending, StateFailed, StateUnknown, StateDegraded) || r.hasWorkload(StatePending, StateFailed)
}
