package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Log returns the start and the end of a container's log, or "" if there is none to be had.
// A bad flag or a failed connection is often logged only once, at the start.
func (c *Cluster) Log(ctx context.Context, pod *corev1.Pod, container string) string {
	const headBytes, tailLines = 64 << 10, 200
	read := func(opts corev1.PodLogOptions) []byte {
		opts.Container = container
		log, err := c.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &opts).DoRaw(ctx)
		if err != nil {
			return nil // It has not started, or its kubelet is out of reach.
		}
		return log
	}
	log := read(corev1.PodLogOptions{LimitBytes: new(int64(headBytes))})
	if len(log) >= headBytes {
		log = slices.Concat(log, []byte("\n"+elision+"\n"), read(corev1.PodLogOptions{TailLines: new(int64(tailLines)), LimitBytes: new(int64(tailLines * 400))}))
	}
	return Printable(strings.TrimSpace(string(log)))
}

const elision = "[...]"

// Excerpt cuts a log down to its first and last lines, and those to a length that a message can hold.
func Excerpt(log string) string {
	const first, last, longest = 3, 8, 400
	lines := strings.Split(strings.TrimSpace(log), "\n")
	if len(lines) > first+1+last {
		lines = slices.Concat(lines[:first], []string{elision}, lines[len(lines)-last:])
	}
	for i, line := range lines {
		// Half a password would no longer be known for one, so words go whole.
		if len(line) > longest {
			lines[i] = line[:strings.LastIndexByte(line[:longest], ' ')+1] + elision
		}
	}
	return strings.Join(lines, "\n")
}
