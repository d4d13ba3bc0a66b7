package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Containers lists how a pod's containers stand, its init containers first.
func Containers(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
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

// IsUnschedulable reports whether the scheduler has turned a pod down.
func IsUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
}

// Restarts is the count of the pod's container that has restarted most.
func Restarts(pod *corev1.Pod) (most int32) {
	for _, status := range Containers(pod) {
		most = max(most, status.RestartCount)
	}
	return most
}

// HasEnded reports whether a pod that is never restarted is done. A container's
// end shows a second or so before the pod's phase does.
func HasEnded(pod *corev1.Pod) bool {
	running := func(status corev1.ContainerStatus) bool { return status.State.Terminated == nil }
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, running)
}

// Succeeded reports whether every container of a pod that [HasEnded] did so with status 0.
func Succeeded(pod *corev1.Pod) bool {
	failed := func(s corev1.ContainerStatus) bool {
		return s.State.Terminated == nil || s.State.Terminated.ExitCode != 0
	}
	return pod.Status.Phase != corev1.PodFailed && !slices.ContainsFunc(pod.Status.ContainerStatuses, failed)
}

// HowItEnded says why a pod failed.
func HowItEnded(pod *corev1.Pod) string {
	if pod.Status.Reason != "" {
		return pod.Status.Reason + ": " + pod.Status.Message
	}
	for _, status := range Containers(pod) {
		end := status.State.Terminated
		switch {
		case end == nil || end.ExitCode == 0:
		case strings.Contains(end.Reason, "Unknown"):
			return "its container was lost, which happens when the node restarts; run the command again"
		default:
			return strings.TrimSpace(fmt.Sprintf("container %s ended with status %d (%s) %s", status.Name, end.ExitCode, end.Reason, end.Message))
		}
	}
	return "its pod is " + string(pod.Status.Phase)
}

// Symptom says in a word, as kubectl get pods does, why a pod is not at work. It is empty if it is.
func Symptom(pod *corev1.Pod) string {
	for _, container := range pod.Status.InitContainerStatuses {
		if state := container.State; state.Waiting != nil && state.Waiting.Reason != "PodInitializing" {
			return "Init:" + text.Printable(state.Waiting.Reason)
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Waiting != nil:
			return text.Printable(cmp.Or(state.Waiting.Reason, "Waiting"))
		case state.Terminated != nil:
			return text.Printable(cmp.Or(state.Terminated.Reason, "Terminated"))
		case !container.Ready:
			return "NotReady"
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return text.Printable(cmp.Or(pod.Status.Reason, string(pod.Status.Phase), "Pending"))
	}
	return ""
}
