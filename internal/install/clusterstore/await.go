package clusterstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Reasons for which a part of the store does not start on a node.
const (
	reasonPortTaken   = "StorePortTaken"
	reasonMismatch    = "AgentMismatch"
	reasonUnreachable = "StoreUnreachable"
	reasonFailed      = "StoreFailed"
)

const (
	defaultTimeout = 3 * time.Minute
	// suspicion is how long a pod may make no headway before its events are read.
	suspicion = 15 * time.Second
)

func (s *Store) timeout() time.Duration { return cmp.Or(s.opts.Timeout, defaultTimeout) }

// watch follows the nodes and the store's pods until ctx ends.
func (s *Store) watch(ctx context.Context) (*cluster.View, error) {
	view, err := s.cluster.Watch(ctx)
	if err != nil {
		return nil, err
	}
	return view, view.WatchPods(ctx, cluster.PodQuery{Namespace: record.Namespace, LabelSelector: partLabel})
}

// awaitPod waits until the node has a chosen pod that is done, and returns it. It gives up as soon as there is a cause to name.
// owner is the object that makes the pod, or the pod itself.
func (s *Store) awaitPod(
	ctx context.Context, view *cluster.View, node string, owner record.ObjectRef, chosen, done func(*corev1.Pod) bool,
) (*corev1.Pod, error) {
	wait, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	var pod *corev1.Pod
	var phase corev1.PodPhase
	since := time.Now()
	absence := &cluster.Absence{Owner: owner, Account: name}
	err := view.Await(wait, node, func(state cluster.NodeState) (bool, error) {
		if err := health.NodeTrouble(state.Node); err != nil {
			return false, err
		}
		i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil && chosen(p) })
		if i < 0 {
			return false, absence.Check(wait, s.cluster)
		}
		pod = state.Pods[i]
		if done(pod) {
			return true, nil
		}
		if err := startTrouble(pod); err != nil {
			return false, err
		}
		if owner.Kind == "Pod" && health.HasEnded(pod) { // Nothing starts it again.
			return false, health.Failf(reasonFailed, "pod %s/%s failed: %s", pod.Namespace, pod.Name, health.HowItEnded(pod))
		}
		if pod.Status.Phase != phase {
			phase, since = pod.Status.Phase, time.Now()
		}
		if time.Since(since) < suspicion {
			return false, nil
		}
		since = time.Now()
		return false, s.warnedTrouble(ctx, pod)
	})
	switch {
	case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
		return pod, err
	case pod == nil:
		return nil, absence.Explain(ctx, s.cluster, s.timeout())
	}
	return nil, health.Failf(health.ReasonTimeout, "pod %s/%s has not started after %s. %s",
		pod.Namespace, pod.Name, s.timeout(), cmp.Or(s.cluster.LastWarning(ctx, pod.Namespace, pod.Name), "A longer --timeout may help"))
}

// warnedTrouble finds the faults that show only in a pod's events.
func (s *Store) warnedTrouble(ctx context.Context, pod *corev1.Pod) error {
	switch warning := s.cluster.LastWarning(ctx, pod.Namespace, pod.Name); {
	case strings.Contains(warning, "hostPath type check failed"):
		return health.Failf(reasonUnsupported, "with no registry the agent is unpacked by the node's own sh, "+
			"but the node's folders do not allow that (%s). %s", warning, useARegistry)
	case strings.Contains(warning, protocol.StoreSilent):
		_, cause, _ := strings.Cut(warning, protocol.StoreSilent)
		cause, _, _ = strings.Cut(strings.TrimPrefix(cause, ": "), "\n")
		return health.Failf(reasonUnreachable, "the node cannot reach the store on node %s (%s): allow TCP port %d between the nodes",
			s.state.Node, cause, s.port())
	}
	return nil
}

// startTrouble explains a container that the kubelet cannot start, or that has failed since it last ran.
func startTrouble(pod *corev1.Pod) error {
	for _, status := range health.Containers(pod) {
		end := status.State.Terminated
		if waiting := status.State.Waiting; waiting != nil {
			switch waiting.Reason {
			case "ErrImagePull", "ImagePullBackOff":
				return health.Failf(reasonUnsupported, "a policy of the cluster makes the node pull %s, "+
					"although the node has that image. %s",
					status.Image, useARegistry)
			case "CrashLoopBackOff", "RunContainerError":
				end = status.LastTerminationState.Terminated
			case "InvalidImageName":
				return health.Failf(reasonFailed, "--store-image %q is not the name of an image", status.Image)
			}
		}
		// "Unknown" is a container that a reboot ended.
		if end != nil && end.ExitCode != 0 && !strings.Contains(end.Reason, "Unknown") {
			return explainEnd(status.Name, end)
		}
	}
	return health.StartTrouble(new(corev1.Node), pod) // Only the advice on a pull needs the node, and pulls are handled above.
}

func explainEnd(container string, end *corev1.ContainerStateTerminated) error {
	message := strings.TrimSpace(end.Message)
	if summary, err := protocol.DecodeSummary(message); err == nil {
		message = summary.Error
	}
	switch {
	case container == unpackContainer && end.ExitCode == statusMismatch:
		return health.Failf(reasonMismatch, "the agent in the ConfigMaps of %s does not match its digest, so it was not run: "+
			"run again to replace it, and find out who changed it", record.Namespace)
	case container == unpackContainer:
		return health.Failf(reasonUnsupported,
			"with no registry the agent is unpacked by the node's own sh, gzip and coreutils, which failed: %s. %s", message, useARegistry)
	case strings.Contains(message, protocol.StorePortTaken):
		return health.Failf(reasonPortTaken, "%s", message)
	}
	return health.Failf(reasonFailed, "the store's container %s ended with status %d: %s", container, end.ExitCode, message)
}
