package objects

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// ReadByDaemonSets names the ConfigMaps and Secrets that the pods of DaemonSets read.
func ReadByDaemonSets(sets []appsv1.DaemonSet) []record.ObjectRef {
	var read []record.ObjectRef
	for i := range sets {
		read = append(read, render.Reads(&sets[i].Spec.Template.Spec, sets[i].Namespace)...)
	}
	return read
}

// ReadBy names the ConfigMaps and Secrets that objects in the cluster read, in their templates or in pods
// that have not ended. Those pods count because a rollout that failed leaves some of the earlier template.
func (m Manager) ReadBy(ctx context.Context, refs []record.ObjectRef) ([]record.ObjectRef, error) {
	var read []record.ObjectRef
	for _, ref := range refs {
		if !render.MakesPods(ref) {
			continue
		}
		live, err := m.Cluster.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		read = append(read, render.ReadBy(live)...)
		query := cluster.PodQuery{
			Namespace: ref.Namespace, LabelSelector: selectorOf(live), FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		}
		if _, err := m.Cluster.EachPod(ctx, query, func(pod *corev1.Pod) {
			// Every controller names its pods, and what stands between, after the object.
			owner := metav1.GetControllerOf(pod)
			if pod.DeletionTimestamp == nil && owner != nil && strings.HasPrefix(owner.Name, ref.Name) {
				read = append(read, render.Reads(&pod.Spec, pod.Namespace)...)
			}
		}); err != nil {
			return nil, err
		}
	}
	return read, nil
}

// selectorOf narrows the search for an object's pods. It is empty for a kind that has no such selector.
func selectorOf(live *unstructured.Unstructured) string {
	set, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels") // the server has validated it
	return labels.Set(set).String()
}

// Digest is [render.Digest] for an object in the cluster, or "" if there is none to be read.
// Keys that were added by hand do not count, since an install leaves them.
func (m Manager) Digest(ctx context.Context, ref record.ObjectRef) (string, error) {
	if m.ReadOnly != nil && ref.IsSecret() {
		return "", nil
	}
	live, err := m.Cluster.Get(ctx, ref)
	if live == nil {
		return "", err
	}
	for _, a := range lastingAdditions(live) {
		for _, path := range a.paths {
			without(live.Object, path)
		}
	}
	return render.Digest(live), nil
}
