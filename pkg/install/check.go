package install

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// checked is a plan that has passed [check], with all that the check has read from the cluster.
type checked struct {
	attempt
	plan *plan.Plan
	// changes has one for each object of the waves, in their order.
	waves    []plan.Wave
	changes  []objects.Change
	unjudged []Unjudged
	// liveWebhooks are the bundle's webhook configurations as the run found them. dropped reports those that went before the waves.
	liveWebhooks []*unstructured.Unstructured
	dropped      Result
	// edited has a change, which is not applied, for each DaemonSet that the nodes leave because someone edited it.
	edited []objects.Change
	// inPlace names the settings that pods read under their own names. The changes to them that must wait for those pods are postponed.
	inPlace   []record.ObjectRef
	postponed []objects.Change
	// handover takes what is adopted out of its Helm release.
	handover objects.Handover
	fences   *fence.Map
	pools    *plan.Pools
	origins  []origin
	// unfinished holds the nodes that an earlier run left in the middle of a change to their container runtime.
	unfinished []plan.Snapshot
	// defaults and outside are for the result.
	defaults []DefaultChange
	outside  []Node
}

// check plans, and finds whatever would make the plan fail halfway. It writes nothing.
func check(ctx context.Context, e *env, a attempt) (*checked, error) {
	defer steptime.Begin(ctx, "plan and check")()
	p := &checked{attempt: a}
	if !a.secondRound {
		p.in.AllowRestart, p.unfinished = e.run.AllowRuntimeRestart, e.unfinished()
	}
	var err error
	if p.in.DaemonSets, err = e.daemonSets(ctx); err != nil {
		return nil, err
	}
	if p.in.Others, err = findRivals(ctx, e, &p.in); err != nil {
		return nil, err
	}
	if p.inPlace, err = readInPlace(ctx, e, p.in.DaemonSets); err != nil {
		return nil, err
	}
	if p.in.Copies, err = knownCopies(ctx, e, p); err != nil {
		return nil, err
	}
	if p.liveWebhooks, err = readWebhooks(ctx, e, e.history()); err != nil {
		return nil, err
	}
	if err := makePlan(ctx, e, p); err != nil {
		return nil, err
	}
	if e.run.named {
		p.spareShared(e.history().Latest())
	}
	p.postponeSettings()
	if err := p.compare(e.history()); err != nil {
		return nil, err
	}
	if p.outside, err = outOfScope(e, p); err != nil {
		return nil, err
	}
	if p.handover, err = prepareHandover(ctx, e, p); err != nil {
		return nil, err
	}
	p.notes = slices.Concat(p.notes, p.handover.Notes, p.storageNotes(), scopeNotes(e, p.in.Revision), cautions(ctx, e, p))
	return p, checkAdmission(ctx, e, p)
}

// makePlan plans, and compares the plan's objects with the cluster's. Only that comparison
// shows which DaemonSets were edited, so it plans again without those until none is left.
func makePlan(ctx context.Context, e *env, p *checked) (err error) {
	if p.plan, err = planFor(ctx, e, p); err != nil {
		return err
	}
	// The fences complete the DaemonSets, so they come before the comparison.
	p.fences = fence.Raise(fence.Input{
		Recipe: &p.in.Revision.Content.Recipe, Plan: p.plan, Nodes: e.view.Nodes(),
		Live: p.in.DaemonSets, Predecessors: p.in.Predecessors, Saved: p.in.Saved,
	})
	if p.changes, err = compareObjects(ctx, e, p); err != nil {
		return err
	}
	known := len(p.edited)
	for _, set := range p.plan.DaemonSets {
		change := p.changes[slices.IndexFunc(p.refs(), plan.DaemonSetRef(set.Object).Same)]
		if change.Action == objects.Replace {
			p.edited, p.in.Edited = append(p.edited, change), append(p.in.Edited, set.Hash)
		}
	}
	if len(p.edited) > known {
		return makePlan(ctx, e, p)
	}
	return nil
}

// compareObjects asks the cluster what applying each of the plan's objects would do.
func compareObjects(ctx context.Context, e *env, p *checked) ([]objects.Change, error) {
	wanted, err := p.wantedObjects()
	if err != nil {
		return nil, err
	}
	if rights := planRights(p, wanted); len(rights) > 0 && !e.run.DryRun && !e.run.named {
		if err := e.cluster.Require(ctx, rights); err != nil {
			return nil, err
		}
	}
	if p.waves, err = sortIntoWaves(e, p, wanted); err != nil {
		return nil, err
	}
	p.unjudged = nil
	var all []objects.Change
	for _, answer := range askAboutObjects(ctx, e, p) {
		change, err := judgeAnswer(ctx, e, p, answer, all)
		if err != nil {
			return nil, err
		}
		all = append(all, change)
	}
	return all, nil
}

// wantedObjects lists all that the plan applies: its own objects, their namespaces and their pull secrets.
func (p *checked) wantedObjects() ([]*unstructured.Unstructured, error) {
	wanted := slices.Clone(p.plan.Objects)
	for _, set := range p.plan.DaemonSets {
		obj, err := set.Unstructured()
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, obj)
	}
	// The pull secret in our own namespace is what later runs fall back on.
	pulling := []string{record.Namespace}
	for _, obj := range slices.Clone(wanted) {
		name := obj.GetNamespace()
		if render.MakesPods(record.RefTo(obj)) && !slices.Contains(pulling, name) {
			pulling = append(pulling, name)
		}
		if name != "" && !slices.ContainsFunc(wanted, isNamespace(name)) {
			namespace := new(unstructured.Unstructured)
			namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
			namespace.SetName(name)
			wanted = append(wanted, namespace)
		}
	}
	if p.login != nil {
		for _, namespace := range pulling {
			secret, err := p.login.Secret(p.in.Revision.Content.Name(), namespace, render.PullSecret(p.in.Revision))
			if err != nil {
				return nil, err
			}
			wanted = append(wanted, secret)
		}
	}
	return slices.DeleteFunc(wanted, isNamespace(record.Namespace)), nil
}

func isNamespace(name string) func(*unstructured.Unstructured) bool {
	return func(obj *unstructured.Unstructured) bool {
		return record.RefTo(obj).IsNamespace() && obj.GetName() == name
	}
}

// prepareHandover makes sure that nobody else is left able to undo what the plan takes over.
func prepareHandover(ctx context.Context, e *env, p *checked) (objects.Handover, error) {
	if p.in.Revision.Withdrawn() || e.run.named {
		return objects.Handover{}, nil
	}
	takeover := objects.Takeover{Recipe: &p.in.Revision.Content.Recipe, Asked: p.in.Adopt}
	for _, live := range p.in.Predecessors {
		if plan.HasDaemonSet(p.plan.Hold, &live) || adopt.IsNarrowed(e.name, &live) {
			takeover.Predecessors = append(takeover.Predecessors, live)
		}
	}
	for _, change := range p.changes {
		if change.Before != nil && !change.Ref.IsPlaced() && (!e.readsOnly() || !change.Ref.IsSecret()) {
			takeover.Shared = append(takeover.Shared, change.Ref)
		}
	}
	return objects.PrepareHandover(ctx, e.cluster, takeover)
}

// refs names the wanted objects.
func (p *checked) refs() []record.ObjectRef {
	refs := make([]record.ObjectRef, len(p.changes))
	for i, change := range p.changes {
		refs[i] = change.Ref
	}
	return refs
}

// podOwners names, by [record.PodKey], each DaemonSet that the plan's nodes leave or join.
func (p *checked) podOwners(bundle string) map[string]record.ObjectRef {
	owners := map[string]record.ObjectRef{}
	for _, ds := range slices.Concat(p.in.Saved, p.in.Predecessors) {
		owners[record.EvictLabel(bundle, ds.Namespace, ds.Name)] = plan.DaemonSetRef(&ds)
	}
	for _, ds := range p.in.DaemonSets {
		owners[ds.Labels[record.PlacementLabel]] = plan.DaemonSetRef(&ds)
	}
	for _, set := range p.plan.DaemonSets {
		owners[set.Hash] = plan.DaemonSetRef(set.Object)
	}
	return owners
}
