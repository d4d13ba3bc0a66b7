package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// statefulSet reads an object as a StatefulSet. Any other kind gives an empty one.
func statefulSet(obj *unstructured.Unstructured) *appsv1.StatefulSet {
	set := new(appsv1.StatefulSet)
	if obj.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}) {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, set) // The server refuses one that cannot be read.
	}
	return set
}

// ClaimRights are what removing an object needs so that its claims stay. Only a StatefulSet with claim templates needs any.
func ClaimRights(obj *unstructured.Unstructured) []cluster.Right {
	if len(statefulSet(obj).Spec.VolumeClaimTemplates) == 0 {
		return nil
	}
	return []cluster.Right{
		{Verbs: []string{"get", "list", "patch"}, Resource: "persistentvolumeclaims", Namespace: obj.GetNamespace()},
		{Verbs: []string{"list", "watch", "patch"}, Resource: "statefulsets.apps", Namespace: obj.GetNamespace()},
	}
}

// ClaimsOf names the claims that a StatefulSet has made from its templates, also for replicas that it has given up.
func (m Manager) ClaimsOf(ctx context.Context, live *unstructured.Unstructured) ([]record.ObjectRef, error) {
	set := statefulSet(live)
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil, nil
	}
	claims, err := m.Cluster.Client.CoreV1().PersistentVolumeClaims(set.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the claims of %s: %w", record.RefTo(live), err)
	}
	var refs []record.ObjectRef
	for _, claim := range claims.Items {
		made := func(template corev1.PersistentVolumeClaim) bool {
			ordinal, ok := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
			_, err := strconv.ParseUint(ordinal, 10, 32)
			return ok && err == nil
		}
		if claim.DeletionTimestamp == nil && slices.ContainsFunc(set.Spec.VolumeClaimTemplates, made) {
			refs = append(refs, record.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: set.Namespace, Name: claim.Name})
		}
	}
	return refs, nil
}

// releaseClaims keeps the garbage collector from deleting a StatefulSet's claims with it.
// The set's controller cannot be left to do that, since it stops at the first pod that is not ready.
func (m Manager) releaseClaims(ctx context.Context, live *unstructured.Unstructured) error {
	set := statefulSet(live)
	if len(set.Spec.VolumeClaimTemplates) == 0 {
		return nil
	}
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	if policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		if err := m.retainClaims(ctx, record.RefTo(live)); err != nil {
			return err
		}
	}
	claims, err := m.ClaimsOf(ctx, live)
	if err != nil {
		return err
	}
	for _, claim := range claims {
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return m.disown(ctx, claim, live) }); err != nil {
			return err
		}
	}
	return nil
}

// retainClaims changes a StatefulSet's policy, and waits until its controller knows, since that would else own the claims again.
func (m Manager) retainClaims(ctx context.Context, ref record.ObjectRef) error {
	const retain = `{"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}`
	if err := m.Cluster.Patch(ctx, ref, []byte(retain), false); err != nil {
		return err
	}
	// Running out of time does no harm, since a controller that does not run writes to no claim.
	_, err := m.await(ctx, []record.ObjectRef{ref}, func(tracker *cluster.Tracker) bool {
		live, exists := tracker.Object(ref)
		return !exists || statefulSet(live).Status.ObservedGeneration >= live.GetGeneration()
	})
	return err
}

// disown takes an owner off an object.
func (m Manager) disown(ctx context.Context, ref record.ObjectRef, owner metav1.Object) error {
	live, err := m.Cluster.Get(ctx, ref)
	if live == nil {
		return err
	}
	rest := slices.DeleteFunc(live.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == owner.GetUID() })
	if len(rest) == len(live.GetOwnerReferences()) {
		return nil
	}
	// ObjectMeta would leave an empty list out of the patch.
	var patch struct {
		Metadata struct {
			ResourceVersion string                  `json:"resourceVersion"`
			OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.OwnerReferences = live.GetResourceVersion(), rest
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return m.Cluster.Patch(ctx, ref, body, false)
}

// changedClaimTemplates names the templates that only one of two StatefulSets has, or that ask for different volumes.
func changedClaimTemplates(wanted, live *unstructured.Unstructured) []string {
	specs := func(obj *unstructured.Unstructured) map[string]*corev1.PersistentVolumeClaimSpec {
		byName := map[string]*corev1.PersistentVolumeClaimSpec{}
		for _, template := range statefulSet(obj).Spec.VolumeClaimTemplates {
			if template.Spec.VolumeMode == nil {
				template.Spec.VolumeMode = new(corev1.PersistentVolumeFilesystem)
			}
			byName[template.Name] = &template.Spec
		}
		return byName
	}
	want, is := specs(wanted), specs(live)
	var names []string
	for _, side := range []map[string]*corev1.PersistentVolumeClaimSpec{want, is} {
		for name := range side {
			if !equality.Semantic.DeepEqual(want[name], is[name]) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// adoptsPods reports whether a StatefulSet that is made again can take over the pods of the one before, and so roll them one by one.
// A pod would keep the host name of an earlier Service.
func adoptsPods(wanted, live *unstructured.Unstructured) bool {
	want, is := statefulSet(wanted).Spec, statefulSet(live).Spec
	return is.Selector != nil && equality.Semantic.DeepEqual(want.Selector, is.Selector) && want.ServiceName == is.ServiceName
}
