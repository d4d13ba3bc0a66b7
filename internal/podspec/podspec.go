// Package podspec tells from a spec alone what a pod is for, and what is wrong with the spec.
package podspec

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsDevicePlugin reports whether a pod can reach the folder in which device plugins register.
func IsDevicePlugin(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool {
		if volume.HostPath == nil {
			return false
		}
		dir := path.Clean(volume.HostPath.Path)
		return path.Base(dir) == "device-plugins" || dir == "/var/lib/kubelet"
	})
}

// AdmitsArch reports whether a pod's node selector and required affinity leave some node of the architecture.
func AdmitsArch(pod *corev1.PodSpec, arch string) bool {
	if chosen, ok := pod.NodeSelector[corev1.LabelArchStable]; ok && chosen != arch {
		return false
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return true
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	excludes := func(test corev1.NodeSelectorRequirement) bool {
		listed := slices.Contains(test.Values, arch)
		return test.Key == corev1.LabelArchStable &&
			(test.Operator == corev1.NodeSelectorOpIn && !listed || test.Operator == corev1.NodeSelectorOpNotIn && listed)
	}
	return required == nil || slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, excludes)
	})
}
