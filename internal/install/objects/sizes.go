package objects

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// keepSizes returns wanted with the sizes of live's claim, or claim templates, where those are larger, and lists them.
// Kubernetes shrinks no volume, so the smaller size would block every run, and first of all the rollback of the one that grew it.
func keepSizes(wanted, live *unstructured.Unstructured) (kept *unstructured.Unstructured, sizes []string) {
	present := claimsIn(live)
	if len(present) == 0 {
		return wanted, nil
	}
	kept = wanted.DeepCopy()
	for name, claim := range claimsIn(kept) {
		want, is := sizeOf(claim), sizeOf(present[name])
		if !want.IsZero() && is.Cmp(want) > 0 {
			// It cannot fail, since the field is there.
			_ = unstructured.SetNestedField(claim.Object, is.String(), "spec", "resources", "requests", "storage")
			sizes = append(sizes, is.String())
		}
	}
	slices.Sort(sizes)
	return kept, sizes
}

// KeptSizes lists the sizes that a claim, or a StatefulSet's claim templates, keep although the bundle asks for less.
func (change *Change) KeptSizes() []string {
	if change.Before == nil || change.wanted == nil {
		return nil
	}
	_, sizes := keepSizes(change.wanted, change.Before)
	return sizes
}

// claimsIn returns, by name and not as copies, the claim that an object is or the claim templates that it has.
func claimsIn(obj *unstructured.Unstructured) map[string]unstructured.Unstructured {
	claims := map[string]unstructured.Unstructured{}
	switch obj.GroupVersionKind().GroupKind().String() {
	case "PersistentVolumeClaim":
		claims[obj.GetName()] = *obj
	case "StatefulSet.apps":
		field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "volumeClaimTemplates")
		templates, _ := field.([]any) // The server refuses anything else.
		for _, template := range templates {
			fields, _ := template.(map[string]any)
			claim := unstructured.Unstructured{Object: fields}
			claims[claim.GetName()] = claim
		}
	}
	return claims
}

// sizeOf is zero for a claim that names no size.
func sizeOf(claim unstructured.Unstructured) resource.Quantity {
	var typed corev1.PersistentVolumeClaim
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(claim.Object, &typed) // The server refuses one that cannot be read.
	return *typed.Spec.Resources.Requests.Storage()
}
