package objects

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// PrepareRemoval works out what removing an object would do: nothing, unless it is ours and no other bundle uses it.
// Definitions of custom resources and storage always stay, since deleting them deletes the users' data.
// An object of ours that is being deleted already has no action either, but is Live.
func (m Manager) PrepareRemoval(ctx context.Context, ref record.ObjectRef) (Change, error) {
	change := Change{Ref: ref}
	live, err := m.get(ctx, ref)
	if live == nil || ref.IsDefinition() || ref.IsStorage() || slices.ContainsFunc(m.Others, ref.Same) {
		return change, err
	}
	ours := m.ownerOf(live) == m.Bundle
	if ref.IsNamespace() {
		ours = live.GetLabels()[record.ManagedByLabel] == record.ManagedBy
	}
	if !ours {
		return change, nil
	}
	change.Live = live
	if live.GetDeletionTimestamp() != nil {
		return change, nil
	}
	if holdsAdminsWork(live) {
		change.Spared = true
		return change, nil
	}
	change.Action = Delete
	if saved := live.GetAnnotations()[record.ReplacedAnnotation]; saved != "" {
		change.Action, change.apply = Restore, new(unstructured.Unstructured)
		if err := change.apply.UnmarshalJSON([]byte(saved)); err != nil {
			return change, fmt.Errorf("the original of %s, in its annotation %s: %w", ref, record.ReplacedAnnotation, err)
		}
		if !record.RefTo(change.apply).Same(ref) {
			return change, fmt.Errorf("annotation %s on %s holds another object; remove the annotation", record.ReplacedAnnotation, ref)
		}
		change.apply.SetResourceVersion(live.GetResourceVersion())
	}
	return change, nil
}

// Remove carries out a removal, unless it is that of a namespace: those go by [cluster.Cluster.Vacate] alone.
func (m Manager) Remove(ctx context.Context, change Change) error {
	switch {
	case change.Ref.IsNamespace():
	case change.Action == Restore:
		return m.Cluster.Replace(ctx, change.apply)
	case change.Action == Delete && change.Ref.RunsPods():
		if err := m.releaseClaims(ctx, change.Live); err != nil {
			return err
		}
		// Its pods may need their account and their settings to stop cleanly.
		return m.Cluster.DeleteWithPods(ctx, change.Ref)
	case change.Action == Delete:
		return m.Cluster.Delete(ctx, change.Ref)
	}
	return nil
}

// Finalizers lists those of an object's finalizers that are not Kubernetes' own.
func Finalizers(live *unstructured.Unstructured) []string {
	return slices.DeleteFunc(live.GetFinalizers(), func(name string) bool {
		domain, _, _ := strings.Cut(name, "/")
		return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents ||
			strings.HasSuffix("."+domain, ".kubernetes.io")
	})
}
