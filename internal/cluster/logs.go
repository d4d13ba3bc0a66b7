package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Log returns the start and the end of a container's log, or "" if there is none to be had.
// A bad flag or a failed connection is often logged only once, at the start.
// If the container is between two crashes, the log of its previous run comes first.
func (c *Cluster) Log(ctx context.Context, pod *corev1.Pod, container string) string {
	log := c.logOfRun(ctx, pod, container, false)
	for _, status := range health.Containers(pod) {
		if status.Name == container && health.BetweenCrashes(status) {
			log = strings.TrimSpace(c.logOfRun(ctx, pod, container, true) + "\n" + log)
		}
	}
	return log
}

func (c *Cluster) logOfRun(ctx context.Context, pod *corev1.Pod, container string, previous bool) string {
	const headBytes, tailLines = 64 << 10, 200
	read := func(opts corev1.PodLogOptions) []byte {
		opts.Container, opts.Previous = container, previous
		log, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &opts).DoRaw(ctx)
		if err != nil {
			return nil // It has not started, or its kubelet is out of reach.
		}
		return log
	}
	log := read(corev1.PodLogOptions{LimitBytes: new(int64(headBytes))})
	if len(log) >= headBytes {
		tail := read(corev1.PodLogOptions{TailLines: new(int64(tailLines)), LimitBytes: new(int64(tailLines * 400))})
		log = slices.Concat(log, []byte("\n[...]\n"), tail)
	}
	return text.Printable(strings.TrimSpace(string(log)))
}

// Witness reads a pod's log and its warning events. A [Cluster] is one.
type Witness interface {
	Log(ctx context.Context, pod *corev1.Pod, container string) string
	Warnings(ctx context.Context, namespace, name string) []health.Warning
}

// Evidence quotes a pod's log with the recipe's diagnosis of it, or else its last warning.
func Evidence(ctx context.Context, c Witness, pod *corev1.Pod, diagnoses []recipe.Diagnosis) string {
	all := health.Containers(pod)
	i := slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return !s.Ready })
	if i < 0 {
		i = len(pod.Status.InitContainerStatuses)
	}
	log := ""
	if i < len(all) {
		log = c.Log(ctx, pod, all[i].Name)
	}
	if log != "" {
		known, line := health.Diagnose(diagnoses, false, health.Current(pod, log))
		quote := fmt.Sprintf("\nThe log of %s/%s:\n%s", pod.Namespace, pod.Name, health.Excerpt(log, line))
		if known != nil {
			quote += text.Printable(fmt.Sprintf("\nCause: %s\nCure: %s", known.Cause, known.Cure))
		}
		return quote
	}
	if warning := health.Telling(c.Warnings(ctx, pod.Namespace, pod.Name)); warning != "" {
		return fmt.Sprintf("\nThe last warning on %s/%s: %s", pod.Namespace, pod.Name, warning)
	}
	return ""
}
