// Package objects applies and removes a bundle's Kubernetes objects, touching
// only what is the bundle's own, and takes over those of other installers.
//
// Flux's ssa package would not do, since it keeps no original of an object that it takes over.
package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Action is what happens to an object.
type Action string

// The actions. An object that is as it should be has none.
const (
	Create Action = "create"
	Update Action = "update"
	// Adopt changes someone else's object, and keeps the original in an annotation on it.
	Adopt Action = "adopt"
	// Restore puts that original back.
	Restore Action = "restore"
	Delete  Action = "delete"
	// Recreate deletes an object that cannot be patched, and makes it again.
	Recreate Action = "recreate"
	// Replace marks a DaemonSet whose edit cannot be undone without restarting its pods. It is
	// never applied: its nodes must move to an unedited twin, so that a canary goes first.
	Replace Action = "replace"
)

// Manager handles one bundle's objects.
type Manager struct {
	Cluster *cluster.Cluster
	Bundle  string
	// Others lists the objects that other bundles' revisions use.
	Others []record.ObjectRef
	// Timeout bounds each wait for objects.
	Timeout time.Duration
	// ReadOnly is set for a user who may neither ask for a dry run nor read Secrets. The Manager then only compares.
	ReadOnly *Installed
}

// ownerOf names the bundle that answers for an object, or is "" for someone
// else's. One that its maker has given up passes to whoever still uses it.
func (m Manager) ownerOf(obj *unstructured.Unstructured) string {
	owner := obj.GetLabels()[record.BundleLabel]
	if owner != "" && !slices.ContainsFunc(m.Others, record.RefTo(obj).Same) {
		return m.Bundle
	}
	return owner
}

// Change is what to do about one wanted object.
type Change struct {
	Ref    record.ObjectRef
	Action Action
	// Before and After are the object as it is and as it will be, without what the server keeps.
	Before, After *unstructured.Unstructured
	// Live is the object as the cluster has it, even while it is being deleted.
	Live *unstructured.Unstructured
	// Unjudged says that the cluster could not be asked about the change, so that Action and After are a guess.
	Unjudged bool
	// Spared says that an editable object is not removed, since it holds the admin's work.
	Spared bool
	// Preserved words what a definition keeps that the bundle's lacks.
	Preserved []string
	// Editors names the programs with which someone has changed the spec of a DaemonSet of ours.
	Editors []string
	// Kept lists what others have added to an object of ours, and the change leaves there.
	Kept []Addition

	// wanted and adopts are what Compare was given, and read says that it could read the object.
	wanted, apply *unstructured.Unstructured
	adopts, read  bool
	// reclaims says that what was added by hand goes, and marks that the object only becomes editable.
	reclaims, marks bool
}

// maxSaved keeps an original well inside the 256 KiB that an object's annotations may hold.
const maxSaved = 128 << 10

// Compare works out what applying an object would do. The API server judges it in a dry run; nothing is written.
// adopt allows changing an object that another installer made.
func (m Manager) Compare(ctx context.Context, wanted *unstructured.Unstructured, adopt bool) (Change, error) {
	change := Change{Ref: record.RefTo(wanted), wanted: wanted, apply: wanted.DeepCopy(), adopts: adopt}
	live, err := m.get(ctx, change.Ref)
	if err != nil {
		return change, err
	}
	change.Live, change.read = live, true
	if live != nil && live.GetDeletionTimestamp() == nil {
		change.Before = essence(live)
	}
	if change.Ref.IsNamespace() {
		// A namespace is shared, so it is only ever made, and is no one bundle's.
		if change.Before == nil {
			change.Action, change.After = Create, withoutOwner(change.apply)
			change.After.SetLabels(cluster.NamespaceLabels(change.After.GetLabels()))
		}
		return change, nil
	}

	if live != nil && change.Before == nil && m.ReadOnly == nil {
		// A dry run would patch the object that is being deleted.
		change.Action, change.After = Create, essence(wanted)
		return change, m.Cluster.TryAnew(ctx, wanted)
	}

	owner := ""
	if change.Before != nil {
		if record.IsEditable(wanted) && (m.ReadOnly == nil || !change.Ref.IsSecret()) {
			return m.leave(change, live), nil
		}
		if wanted, change.Preserved, err = Preserve(wanted, live); err != nil {
			return change, err
		}
		change.apply = yield(wanted, live)
		owner = m.ownerOf(live)
		keepSaved(change.apply, live.GetAnnotations()[record.ReplacedAnnotation])
	}
	if m.ReadOnly != nil {
		err := m.estimate(&change, wanted, owner)
		return change, err
	}
	trial := change.apply
	if change.Before != nil && owner != m.Bundle {
		trial = withoutOwner(change.apply)
		if owner != "" {
			keepSaved(trial, "")
		}
	}
	merged, err := m.preview(ctx, record.FieldManager(m.Bundle), trial, change.Before)
	if err != nil {
		err = m.recreateIfRefused(ctx, &change, err)
		return change, err
	}
	change.After, change.Unjudged = essence(trial), merged == nil
	if merged != nil {
		change.After = essence(merged)
	}
	if owner == m.Bundle && merged != nil {
		err := m.undoEdits(ctx, &change, wanted, live, merged)
		if change.outlivesPatch() {
			change.recreate()
		}
		return change, err
	}

	switch {
	case change.Before == nil:
		change.Action = Create
	case equality.Semantic.DeepEqual(change.Before, change.After):
	case owner == m.Bundle:
		change.Action = Update
	case owner != "":
		return change, m.contested(change.Ref, owner)
	default:
		return change, takeOver(&change, adopt)
	}
	return change, nil
}

// ContestedError is an object that another bundle has in another form.
type ContestedError struct {
	Ref           record.ObjectRef
	owner, bundle string
}

func (e *ContestedError) Error() string {
	return fmt.Sprintf("%s belongs to bundle %s, and %s needs it with other content; give it another name in one of the recipes",
		e.Ref, e.owner, e.bundle)
}

func (m Manager) contested(ref record.ObjectRef, owner string) error {
	return &ContestedError{ref, owner, m.Bundle}
}

func takeOver(change *Change, adopt bool) error {
	saved, err := json.Marshal(change.Before)
	switch {
	case err != nil:
		return err
	case change.Ref.IsDefinition() && adopt:
		// A definition is never narrowed or deleted, so nothing would restore a copy.
		change.Action = Adopt
		return nil
	case change.Ref.IsSecret() || !change.Ref.IsDefinition() && len(saved) > maxSaved:
		return fmt.Errorf("%s exists, was not created by kubectl accel and differs from the bundle's version, "+
			"and no copy of it can be kept: rename or remove it", change.Ref)
	case !adopt:
		return fmt.Errorf("%s exists, was not created by kubectl accel and differs from the bundle's version, so nothing was changed; "+
			"--adopt takes it over, and uninstall then restores it", change.Ref)
	}
	change.Action = Adopt
	keepSaved(change.apply, string(saved))
	return nil
}

// Apply carries out a change.
func (m Manager) Apply(ctx context.Context, change Change) error {
	switch {
	case change.Action == "":
		return nil
	case change.Ref.IsNamespace():
		meta := metav1.ObjectMeta{Name: change.Ref.Name, Labels: change.After.GetLabels(), Annotations: change.After.GetAnnotations()}
		_, err := m.Cluster.EnsureNamespace(ctx, meta)
		return err
	case change.marks:
		return m.markEditable(ctx, change.Ref)
	case change.reclaims:
		if err := m.reclaim(ctx, change.Ref); err != nil {
			return err
		}
	}
	if err := m.makeWay(ctx, change); err != nil {
		return err
	}
	if err := m.stopRolling(ctx, change); err != nil {
		return err
	}
	return m.Cluster.Apply(ctx, record.FieldManager(m.Bundle), change.apply)
}

func keepSaved(obj *unstructured.Unstructured, saved string) {
	if saved == "" {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", record.ReplacedAnnotation)
		return
	}
	// It cannot fail, since the metadata is a map.
	_ = unstructured.SetNestedField(obj.Object, saved, "metadata", "annotations", record.ReplacedAnnotation)
}

func withoutOwner(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	labels := obj.GetLabels()
	delete(labels, record.BundleLabel)
	delete(labels, record.WorkloadLabel)
	if len(labels) == 0 {
		labels = nil
	}
	obj.SetLabels(labels)
	return obj
}

// essence drops what the server keeps about an object.
func essence(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	delete(obj.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "selfLink"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "deprecated.daemonset.template.generation")
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	return obj
}
