package objects

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// undoEdits settles the change for an object of ours that exists. merged is what applying it would give.
// Whatever [Edits] finds must be gone afterwards, even if that takes an apply which changes only who owns a field.
func (m Manager) undoEdits(ctx context.Context, change *Change, wanted, live, merged *unstructured.Unstructured) error {
	handMade := len(undoable(merged)) > 0
	mendable := handMade || len(Edits(wanted, live)) > len(Edits(wanted, merged))
	if change.Ref.IsPlaced() {
		same := equality.Semantic.DeepEqual(change.Before, change.After)
		err := m.mend(ctx, change, live, merged)
		// What is left is an edit that someone has taken back by hand. Only the field's owner changes, so no pod restarts.
		if change.Action == "" && same && mendable && len(under(byHand(change.Kept), "spec")) == 0 {
			change.Action, change.reclaims = Update, handMade
		}
		return err
	}
	change.Kept, change.reclaims = Left(wanted, merged), handMade
	change.After = essence(withoutUndoable(merged))
	if mendable || !equality.Semantic.DeepEqual(change.Before, change.After) {
		change.Action = Update
	}
	return nil
}

// undoable lists what was added by hand to the pods of an object that we made. An install removes that.
// What an adopted object had before is no edit, and the pods of a Pod or a Job cannot be changed.
func undoable(live *unstructured.Unstructured) []Addition {
	kind := live.GetKind()
	if isInherited(live) || kind == "Pod" || kind == "Job" {
		return nil
	}
	return within(AddedByHand(live), func(path fieldpath.Path) bool { return inPod(kind, path) })
}

// Left lists how an object differs from the bundle's in ways that are no [Edit], and that an install therefore leaves.
func Left(wanted, live *unstructured.Unstructured) []Addition {
	if record.IsEditable(wanted) {
		return nil
	}
	c := compare(wanted, live)
	return append(within(lastingAdditions(live), func(path fieldpath.Path) bool {
		return !slices.ContainsFunc(c.differences, func(d difference) bool { return d.path.Equals(path) })
	}), c.yielded()...)
}

// lastingAdditions lists what was set by hand in an object that we made, outside its pods.
func lastingAdditions(live *unstructured.Unstructured) []Addition {
	if isInherited(live) {
		return nil
	}
	return within(AddedByHand(live), func(path fieldpath.Path) bool { return !inPod(live.GetKind(), path) })
}

// withoutUndoable returns an object as it will be once what was added by hand is gone.
func withoutUndoable(obj *unstructured.Unstructured) *unstructured.Unstructured {
	ours, rest := ourFields(obj), obj.DeepCopy()
	for _, a := range undoable(obj) {
		for _, path := range a.paths {
			item := wholeItem(path, ours)
			without(rest.Object, item)
			// The server also drops a list or a map that this leaves empty.
			for parent := item[:len(item)-1]; len(parent) > 0 && isEmptyAt(rest.Object, parent) && !ours.Has(parent); {
				without(rest.Object, parent)
				parent = parent[:len(parent)-1]
			}
		}
	}
	return rest
}

// isEmptyAt reports whether a path leads to a list or a map with nothing in it.
func isEmptyAt(parent any, path fieldpath.Path) bool {
	switch parent := parent.(type) {
	case map[string]any:
		if len(path) == 0 {
			return len(parent) == 0
		}
		return path[0].FieldName != nil && isEmptyAt(parent[*path[0].FieldName], path[1:])
	case []any:
		if len(path) == 0 {
			return len(parent) == 0
		}
		return slices.ContainsFunc(parent, func(item any) bool { return names(path[0], item) && isEmptyAt(item, path[1:]) })
	}
	return false
}

// wholeItem shortens a path to the outermost item of a list in which we own nothing, such as an added variable.
func wholeItem(path fieldpath.Path, ours *fieldpath.Set) fieldpath.Path {
	for i, element := range path {
		ours = ours.WithPrefix(element)
		if element.Key != nil && ours.Empty() {
			return path[:i+1]
		}
	}
	return path
}

// reclaim makes what was added by hand ours. An apply removes only what its own manager owns, so the next one then removes it.
func (m Manager) reclaim(ctx context.Context, ref record.ObjectRef) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := m.Cluster.Get(ctx, ref)
		if live == nil {
			return err
		}
		entries, err := reclaimed(live, record.FieldManager(m.Bundle))
		if err != nil {
			return err
		}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: live.GetResourceVersion(), ManagedFields: entries},
		})
		if err != nil {
			return err
		}
		return m.Cluster.Patch(ctx, ref, patch, false)
	})
}

// reclaimed returns an object's record of owners with the [undoable] fields given to manager.
// client-go's csaupgrade would not do, since it moves all that a manager owns, labels too.
func reclaimed(live *unstructured.Unstructured, manager string) ([]metav1.ManagedFieldsEntry, error) {
	ours, moved, parents := ourFields(live), fieldpath.NewSet(), fieldpath.NewSet()
	for _, a := range undoable(live) {
		for _, path := range a.paths {
			moved.Insert(path)
			moved.Insert(wholeItem(path, ours))
			for i := 1; i < len(path); i++ {
				parents.Insert(path[:i])
			}
		}
	}
	entries := live.GetManagedFields()
	for i, entry := range entries {
		fields := fieldsOf(entry)
		switch {
		case entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply:
			fields = fields.Union(moved)
		case (Addition{By: entry.Manager}).byHand():
			// Whoever adds the first item of a list also owns the list, and would seem to have added that once it is empty.
			fields = fields.RecursiveDifference(moved).Difference(parents)
		case !strings.HasPrefix(entry.Manager, record.ManagedBy):
			fields = fields.RecursiveDifference(moved)
		}
		data, err := fields.ToJSON()
		if err != nil {
			return nil, err
		}
		entries[i].FieldsV1 = metav1.NewFieldsV1(string(data))
	}
	return entries, nil
}
