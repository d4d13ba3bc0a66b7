package install

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// remove deletes or restores those of the objects that are ours, and adds them to the result.
// If the result is a plan, it changes nothing. What a controller holds is gone before that controller goes.
func remove(ctx context.Context, e *env, refs []record.ObjectRef, result *Result) error {
	if len(refs) > 0 && !result.Planned {
		defer steptime.Begin(ctx, "remove objects")()
	}
	changes, err := removals(ctx, e, refs)
	if err != nil {
		return err
	}
	// Our label does not prove that an object leaves, since it comes along when someone copies one of ours.
	leaves := func(ref record.ObjectRef, _ map[string]string) bool {
		deletes := func(change objects.Change) bool { return change.Action == objects.Delete && change.Ref.Same(ref) }
		return !ref.IsNamespace() && slices.ContainsFunc(changes, deletes)
	}
	for _, turn := range inTurns(e.history(), changes) {
		for _, change := range turn {
			if err := removeOne(ctx, e, change, leaves, result); err != nil {
				return err
			}
		}
		if !result.Planned {
			if err := awaitRemoval(ctx, e, turn); err != nil {
				return err
			}
		}
	}
	if !result.Changed {
		return nil
	}
	notes, err := whatIsLeft(ctx, e, refs)
	result.Notes = append(result.Notes, notes...)
	return err
}

// inTurns sorts removals into the turns of a [plan.Teardown].
func inTurns(history record.History, changes []objects.Change) (turns [][]objects.Change) {
	teardown := plan.NewTeardown(history)
	byTurn := map[plan.Turn][]objects.Change{}
	for _, change := range changes {
		turn := teardown.Turn(change.Ref, len(objects.Finalizers(change.Live)) > 0)
		byTurn[turn] = append(byTurn[turn], change)
	}
	for _, turn := range slices.SortedFunc(maps.Keys(byTurn), plan.Turn.Compare) {
		turns = append(turns, byTurn[turn])
	}
	return turns
}

// beforeNodes returns those of the objects that must go while the nodes still run their pods.
func beforeNodes(ctx context.Context, e *env, refs []record.ObjectRef) (first []record.ObjectRef, err error) {
	changes, err := removals(ctx, e, refs)
	teardown := plan.NewTeardown(e.history())
	for _, change := range changes {
		if !change.Spared && teardown.BeforeNodes(change.Ref, len(objects.Finalizers(change.Live)) > 0) {
			first = append(first, change.Ref)
		}
	}
	return first, err
}

func removeOne(ctx context.Context, e *env, change objects.Change, leaves leavesFunc, result *Result) error {
	switch {
	case change.Spared:
		result.Notes = append(result.Notes, change.Ref.String()+" stays, because it has your edits; delete it when you do not need them.")
		return nil
	case change.Action == "":
		return nil
	case change.Ref.IsNamespace():
		return vacateNamespace(ctx, e, change.Ref.Name, leaves, result)
	case !result.Planned:
		if err := e.objects.Remove(ctx, change); err != nil {
			return err
		}
	}
	result.add(change.Ref, change.Action)
	return noteClaims(ctx, e, change, result)
}

// noteClaims names the claims that a deleted StatefulSet leaves. No revision lists them, since the set has made them.
func noteClaims(ctx context.Context, e *env, change objects.Change, result *Result) error {
	if change.Action != objects.Delete {
		return nil
	}
	claims, err := e.objects.ClaimsOf(ctx, change.Live)
	if len(claims) == 0 {
		return err
	}
	names := make([]string, len(claims))
	for i, claim := range claims {
		names[i] = claim.Name
	}
	result.Notes = append(result.Notes, "The claims of "+change.Ref.String()+" stay, with their data: "+strings.Join(names, ", ")+
		". Delete them yourself when you do not need the data.")
	return nil
}

// awaitRemoval waits for those of the deleted objects that a finalizer or their pods hold up.
func awaitRemoval(ctx context.Context, e *env, changes []objects.Change) error {
	var going []objects.Change
	for _, change := range changes {
		ref := change.Ref
		// A controller may have put its finalizer on a custom resource since that was read.
		if change.Action == objects.Restore || !ref.RunsPods() && !plan.IsCustom(ref) && len(objects.Finalizers(change.Live)) == 0 {
			continue
		}
		live, err := e.cluster.Get(ctx, ref)
		if err != nil {
			return err
		}
		if live == nil || live.GetDeletionTimestamp() == nil {
			continue
		}
		// Pods on a node that is down never go, and one wait for them is enough.
		if len(objects.Finalizers(live)) > 0 || change.Action != "" || time.Since(live.GetDeletionTimestamp().Time) < e.run.timeout() {
			going = append(going, change)
			e.say("waiting for %s to be deleted", ref)
		}
	}
	left, err := e.objects.AwaitGone(ctx, going)
	for _, live := range left {
		if len(objects.Finalizers(live)) > 0 {
			return e.objects.Lingers(live)
		}
		e.warn("%s is deleted, but its pods have not stopped yet; the cluster removes it when they have stopped", record.RefTo(live))
	}
	return err
}

// withoutAliases leaves out what is kept under another name. A cluster-wide custom resource is
// recorded with a namespace, which the cluster ignores, by a revision that lacks its definition.
func withoutAliases(e *env, unused, kept []record.ObjectRef) (rest []record.ObjectRef, err error) {
	for _, ref := range unused {
		var mapping *meta.RESTMapping
		for _, other := range kept {
			other.Namespace = ref.Namespace
			if plan.IsCustom(ref) && other.Same(ref) {
				if mapping, err = e.cluster.Mapping(other.APIVersion, other.Kind); err != nil {
					return nil, err
				}
			}
		}
		if mapping == nil || mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			rest = append(rest, ref)
		}
	}
	return rest, nil
}

// removals returns the changes that remove those of the objects that exist and are ours. One that is going already has no action.
func removals(ctx context.Context, e *env, refs []record.ObjectRef) ([]objects.Change, error) {
	var changes []objects.Change
	for _, ref := range refs {
		change, err := e.objects.PrepareRemoval(ctx, ref)
		if err != nil {
			return nil, err
		}
		if change.Live != nil {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// leavesFunc reports whether an object, with these labels, is one that the run removes.
type leavesFunc = func(record.ObjectRef, map[string]string) bool

// vacateNamespace deletes a namespace that holds only objects that leave, and tells the result how that went.
func vacateNamespace(ctx context.Context, e *env, name string, leaves leavesFunc, result *Result) error {
	deleted, stays, err := e.cluster.Vacate(ctx, cluster.Vacating{Namespace: name, Leaves: leaves, DryRun: result.Planned})
	if deleted {
		result.add(namespaceRef(name), objects.Delete)
	}
	if stays != "" {
		result.Notes = append(result.Notes, stays)
	}
	return err
}

// leaveHome removes the agent's account and any pull secret that a killed run left, and then our namespace if no bundle needs it.
func leaveHome(ctx context.Context, e *env, result *Result) error {
	if !result.Planned {
		if err := cmp.Or(deleteAccount(ctx, e), e.cluster.Delete(ctx, runSecret(e.name))); err != nil {
			return err
		}
	}
	if len(e.others) > 0 {
		return nil
	}
	return vacateNamespace(ctx, e, record.Namespace, func(_ record.ObjectRef, labels map[string]string) bool {
		if bundle, ok := labels[record.BundleLabel]; ok {
			return bundle == e.name && (result.Planned || labels[record.RevisionLabel] == "")
		}
		// An object with labels of ours and no bundle is the store's, and goes with the last bundle.
		for key := range labels {
			if result.Planned && strings.HasPrefix(key, record.Prefix) {
				return true
			}
		}
		return false
	}, result)
}
