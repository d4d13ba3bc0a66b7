package health

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// PodsOf returns the label selector of the pods that an object makes in its namespace, if it has one.
func PodsOf(live *unstructured.Unstructured) (labels.Selector, bool) {
	content, found, _ := unstructured.NestedMap(live.Object, "spec", "selector") // The server has validated it.
	if !found || !refOf(live).RunsPods() {
		return nil, false
	}
	if live.GetKind() == "ReplicationController" {
		content = map[string]any{"matchLabels": content}
	}
	var parsed metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &parsed) != nil {
		return nil, false
	}
	selector, err := metav1.LabelSelectorAsSelector(&parsed)
	return selector, err == nil
}

// OwnPods picks the pods of an object that are not being deleted, newest first. Selectors may overlap, so it goes by owners too.
func OwnPods(live *unstructured.Unstructured, pods []*corev1.Pod) []*corev1.Pod {
	selector, ok := PodsOf(live)
	own := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		if !ok || owner == nil || pod.DeletionTimestamp != nil || pod.Namespace != live.GetNamespace() {
			return true
		}
		// A Deployment's pods belong to ReplicaSets that are named after it.
		inherited := live.GetKind() == "Deployment" && owner.Name == live.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		return owner.UID != live.GetUID() && !inherited || !selector.Matches(labels.Set(pod.Labels))
	})
	slices.SortFunc(own, func(a, b *corev1.Pod) int {
		if order := b.CreationTimestamp.Compare(a.CreationTimestamp.Time); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	return own
}

// CurrentPods picks the pods that an object has made from its present template, newest first.
// The fault of an earlier pod says nothing about a change that may cure it.
func CurrentPods(live *unstructured.Unstructured, pods []*corev1.Pod) []*corev1.Pod {
	if live.GetKind() == "Pod" {
		pod := new(corev1.Pod)
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, pod) // The server has validated it.
		return []*corev1.Pod{pod}
	}
	own := OwnPods(live, pods)
	if len(own) == 0 || live.GetKind() == "Job" {
		return own
	}
	status := shapeOf(live).Status
	label, hash := appsv1.ControllerRevisionHashLabelKey, status.UpdateRevision
	switch {
	case status.ObservedGeneration < live.GetGeneration(), live.GetKind() == "Deployment" && status.UpdatedReplicas == 0:
		return nil
	case live.GetKind() == "Deployment":
		label = appsv1.DefaultDeploymentUniqueLabelKey
		hash = hashInProgress(live.GetName(), status.Conditions, own)
	}
	if hash == "" {
		hash = own[0].Labels[label]
	}
	return slices.DeleteFunc(own, func(pod *corev1.Pod) bool { return pod.Labels[label] != hash })
}

// hashInProgress returns the hash of the pods whose ReplicaSet a Deployment's Progressing condition names, or "" if there are none.
// The newest pod need not be one of them, since the earlier ReplicaSet also replaces a pod that it loses.
// Only the condition's message has that name. Reading the ReplicaSets would take one more right and one more watch.
func hashInProgress(deployment string, conditions []metav1.Condition, pods []*corev1.Pod) string {
	progress := meta.FindStatusCondition(conditions, string(appsv1.DeploymentProgressing))
	for _, pod := range pods {
		hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if progress != nil && strings.Contains(progress.Message, strconv.Quote(deployment+"-"+hash)) {
			return hash
		}
	}
	return ""
}

// InTheWay picks the pods that keep a StatefulSet from its present template. Its controller waits for an earlier
// pod to become ready before it replaces any, so a template that cures that pod is never tried.
func InTheWay(live *unstructured.Unstructured, pods []*corev1.Pod) []*corev1.Pod {
	if live.GetKind() != "StatefulSet" {
		return nil
	}
	var set appsv1.StatefulSet
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &set) // The server has validated it.
	strategy := set.Spec.UpdateStrategy
	partitioned := strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil && *strategy.RollingUpdate.Partition > 0
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType || partitioned || set.Status.ObservedGeneration < set.Generation {
		return nil
	}
	return slices.DeleteFunc(OwnPods(live, pods), func(pod *corev1.Pod) bool {
		// A pod of the template that last ran everywhere may only be starting, and is left to come up unless it crashes.
		hash := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		return IsUp(pod) || hash == set.Status.UpdateRevision || hash == set.Status.CurrentRevision && !isStuck(pod)
	})
}

func isStuck(pod *corev1.Pod) bool {
	return CrashLoop(pod) != nil || StartTrouble(new(corev1.Node), pod) != nil || IsUnschedulable(pod)
}

// IsProbed reports whether a pod must do more than start to be ready.
func IsProbed(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil })
}
