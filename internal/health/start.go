package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// crashLimit is how many restarts of a container make a crash loop.
const crashLimit = 2

// StartTrouble returns an error if the kubelet has given up on starting one of a pod's containers, for now or for good.
func StartTrouble(node *corev1.Node, pod *corev1.Pod) error {
	for _, status := range Containers(pod) {
		waiting := status.State.Waiting
		if waiting == nil {
			continue
		}
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable", "ImageInspectError":
			if strings.Contains(waiting.Message, "QPS exceeded") {
				continue // This is the kubelet's own rate limit, and it tries again.
			}
			registry, _, _ := strings.Cut(status.Image, "/")
			// While it backs off, a newer kubelet puts words of its own before the same error.
			words := waiting.Message
			if _, cause, found := strings.Cut(words, "ErrImagePull: "); found {
				words = cause
			}
			return quoting(ReasonCannotPull, "the node cannot pull from "+registry, "kubelet", words, PullAdvice(node, registry, words))
		case "ErrImageNeverPull":
			return Failf(ReasonCannotStart, "with no registry the agent runs on an image that the node has, but the node lacks %s. "+
				"Give an image that all nodes have with --store-image", status.Image)
		case "CreateContainerConfigError", "CreateContainerError":
			return cannotStart(pod, status.Name, "kubelet", waiting.Message)
		}
	}
	return nil
}

// CrashLoop returns an error if one of a pod's containers has ended again and again, and is not running.
func CrashLoop(pod *corev1.Pod) error {
	for _, status := range Containers(pod) {
		end := lastEnd(&status)
		if status.RestartCount < crashLimit || end == nil || status.Ready {
			continue
		}
		if err := NeverRan(pod); err != nil {
			return err
		}
		if end.Reason == "OOMKilled" {
			return Failf(ReasonCrashLoop, "pod %s/%s keeps exiting, because container %s exceeds its memory limit; "+
				"raise the limit with --resources",
				pod.Namespace, pod.Name, status.Name)
		}
		return Failf(ReasonCrashLoop, "pod %s/%s keeps exiting", pod.Namespace, pod.Name)
	}
	return nil
}

// BetweenCrashes reports whether a container of a crash loop happens to be running. Its previous run then tells the cause.
func BetweenCrashes(status corev1.ContainerStatus) bool {
	running, end := status.State.Running, status.LastTerminationState.Terminated
	if running == nil || end == nil || status.RestartCount < crashLimit {
		return false
	}
	// A run that has outlived the last one by a minute is taken to last. A long run that ended was no crash loop.
	const margin, longestCrash = time.Minute, 10 * time.Minute
	lasted := end.FinishedAt.Sub(end.StartedAt.Time)
	return lasted <= longestCrash && time.Since(running.StartedAt.Time) < lasted+margin
}

// NeverRan returns an error if the runtime could not run the program of one of a pod's containers.
// The kubelet counts that as an exit, but there is no log, and the cause is only in the container's status.
func NeverRan(pod *corev1.Pod) error {
	for _, status := range Containers(pod) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason == "RunContainerError" {
			return cannotStart(pod, status.Name, "runtime", waiting.Message)
		}
		// These are containerd's word for it, and Docker's.
		if end := lastEnd(&status); end != nil && (end.Reason == "StartError" || end.Reason == "ContainerCannotRun") {
			return cannotStart(pod, status.Name, "runtime", end.Message)
		}
	}
	return nil
}

// lastEnd returns how a container that waits to be restarted ended. It is nil for any other.
func lastEnd(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	waiting := status.State.Waiting
	switch {
	case waiting == nil:
		return status.State.Terminated
	case waiting.Reason != "CrashLoopBackOff" && waiting.Reason != "RunContainerError":
		return nil
	case status.LastTerminationState.Terminated == nil:
		return new(corev1.ContainerStateTerminated) // The kubelet has removed the dead container.
	}
	return status.LastTerminationState.Terminated
}

func cannotStart(pod *corev1.Pod, container, speaker, words string) error {
	says := func(all ...string) bool {
		return slices.ContainsFunc(all, func(some string) bool { return strings.Contains(words, some) })
	}
	cure := "Fix the cause in the manifest, in a --patch or on the node, and run the command again."
	switch {
	case says("exec format error"):
		cure = "The program was not built for the node's architecture: build the bundle from inputs for that architecture."
	case says("exec: ", "executable file", "no command specified", "No command specified"):
		cure = "Name a program that the image has: as the image's entrypoint in the recipe, or as the container's command in the manifest."
	}
	cause := fmt.Sprintf("container %s of pod %s/%s cannot start", container, pod.Namespace, pod.Name)
	return quoting(ReasonCannotStart, cause, speaker, words, cure)
}
