package record

import corev1 "k8s.io/api/core/v1"

// IsReady reports whether a node's kubelet says that it can run pods.
func IsReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// IsUp reports whether every container of a pod is running and ready.
func IsUp(pod *corev1.Pod) bool {
	for i := range pod.Status.ContainerStatuses {
		if status := &pod.Status.ContainerStatuses[i]; !status.Ready || status.State.Running == nil {
			return false
		}
	}
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
}
