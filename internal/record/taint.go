package record

import corev1 "k8s.io/api/core/v1"

// RestartTaint is the key of the taint that keeps new pods off a node while its container runtime is changed.
// Unlike the cordon, it has an owner: its value is the bundle's name.
const RestartTaint = Prefix + "runtime-restart"

// RestartTaintOf returns the [RestartTaint] that a bundle sets.
func RestartTaintOf(bundle string) corev1.Taint {
	return corev1.Taint{Key: RestartTaint, Value: bundle, Effect: corev1.TaintEffectNoSchedule}
}

// RestartedBy names the bundle whose [RestartTaint] a node has, or is empty.
func RestartedBy(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if taint.Key == RestartTaint {
			return taint.Value
		}
	}
	return ""
}
