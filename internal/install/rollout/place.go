package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

const (
	// writeGrace is how long a write that is under way may take once the run is told to stop.
	writeGrace = 5 * time.Second
	// stopPatience outlasts the 30 s that a pod gets to stop.
	stopPatience = 45 * time.Second
)

// place gives the node a placement, and waits until the pods that are not part of it have gone.
func (mv *move) place(ctx context.Context, to record.Placement) error {
	defer steptime.Begin(ctx, mv.node.Name+": place")()
	if err := mv.shift(ctx, to); err != nil {
		return err
	}
	err := mv.awaitExpelled(ctx, to, mv.Timeout)
	if node := mv.View.State(mv.node.Name).Node; node != nil && !health.IsReady(node) && ctx.Err() == nil {
		return nil // A node that is down stops those pods when it is back.
	}
	return err
}

// shift is the one way in which a node's placement changes. Where fences keep the new pods apart from
// the old, it is one write, and the cluster does the rest. Where not, such a new pod is placed
// only when the old is seen to be gone. Either way, two plugins never share a node.
func (mv *move) shift(ctx context.Context, to record.Placement) error {
	was, stopping := mv.placed, mv.stopping(to)
	if first := mv.withoutWaiting(to, stopping); !maps.Equal(first, to) {
		if err := mv.change(ctx, first); err != nil {
			return err
		}
		if err := mv.awaitExpelled(ctx, to, mv.Timeout); err != nil {
			if !errors.Is(context.Cause(ctx), cluster.ErrLeaseLost) {
				// The node must not stay between its plugins. If this fails too, the next run finishes the move.
				restoring, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeGrace)
				defer cancel()
				_ = mv.change(restoring, was)
			}
			return err
		}
	}
	if err := mv.change(ctx, to); err != nil {
		return err
	}
	// The DaemonSet controller overlooks a pod that was still waiting for the node when its label went.
	mv.deleteUnstarted(ctx, to.Expels)
	return mv.wake(ctx, to, stopping)
}

// stopping lists the keys of the pods that a placement sends away.
func (mv *move) stopping(to record.Placement) []string {
	// A pod that is placed may be made at any moment, and one that is not placed may still be on its way out.
	keys := mv.placed.Keys(mv.Bundle, mv.rec.AdoptedFrom)
	// One that a killed run sent away may be gone already, while the scheduler still leaves its successor waiting.
	if back := mv.rec.Move; back != nil {
		keys = append(keys, back.From.Keys(mv.Bundle, mv.rec.AdoptedFrom)...)
	}
	for _, pod := range mv.View.State(mv.node.Name).Pods {
		keys = append(keys, record.PodKey(mv.Bundle, pod))
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !to.Expels(key) })
}

// wake has a pod made anew that the scheduler would leave waiting after its way is clear.
func (mv *move) wake(ctx context.Context, to record.Placement, stopping []string) error {
	sleepers := slices.DeleteFunc(to.Keys(mv.Bundle, mv.rec.AdoptedFrom), func(starting string) bool {
		return !slices.ContainsFunc(stopping, func(key string) bool { return mv.Fences.Oversleeps(starting, key) })
	})
	if len(sleepers) == 0 {
		return nil
	}
	if err := mv.awaitExpelled(ctx, to, max(mv.Timeout, stopPatience)); err != nil {
		return err
	}
	mv.deleteUnstarted(ctx, func(key string) bool { return slices.Contains(sleepers, key) })
	return nil
}

// deleteUnstarted deletes the chosen pods if no kubelet has taken them up. Where that is not allowed, the cluster gets to them in time.
func (mv *move) deleteUnstarted(ctx context.Context, chosen func(key string) bool) {
	for _, pod := range mv.View.State(mv.node.Name).Pods {
		if pod.Status.Phase == corev1.PodPending && len(health.Containers(pod)) == 0 && chosen(record.PodKey(mv.Bundle, pod)) {
			_ = mv.Cluster.DeletePod(ctx, pod)
		}
	}
}

// withoutWaiting returns a placement less the pods that the scheduler would start too soon.
func (mv *move) withoutWaiting(to record.Placement, stopping []string) record.Placement {
	waits := func(starting string) bool {
		return slices.ContainsFunc(stopping, func(key string) bool { return mv.Fences.Waits(mv.node.Name, to, starting, key) })
	}
	first := record.Placement{}
	for label, value := range to {
		if record.IsEvictLabel(label) || mv.placed[label] == value || !waits(value) {
			first[label] = value
		}
	}
	for label, value := range mv.placed {
		if record.IsEvictLabel(label) && to[label] == "" && waits(label) {
			first[label] = value
		}
	}
	return first
}

func (mv *move) awaitExpelled(ctx context.Context, to record.Placement, timeout time.Duration) error {
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lingering *corev1.Pod
	err := mv.View.Await(wait, mv.node.Name, func(state cluster.NodeState) (bool, error) {
		i := slices.IndexFunc(state.Pods, func(pod *corev1.Pod) bool {
			return to.Expels(record.PodKey(mv.Bundle, pod)) && !health.IsUnschedulable(pod)
		})
		if i < 0 {
			return true, nil
		}
		lingering = state.Pods[i]
		return false, health.NodeTrouble(state.Node)
	})
	if errors.Is(err, context.DeadlineExceeded) && lingering != nil {
		return health.Failf(health.ReasonTimeout,
			"pod %s/%s has not gone after %s; see what blocks its deletion with 'kubectl describe pod'",
			lingering.Namespace, lingering.Name, timeout)
	}
	return err
}

// change writes a placement that the node does not have yet.
func (mv *move) change(ctx context.Context, to record.Placement) error {
	if maps.Equal(mv.placed, to) {
		return nil
	}
	return mv.write(ctx, to)
}

// write changes the placement and the record in one request, so that they never disagree.
func (mv *move) write(ctx context.Context, to record.Placement) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A request that is cut off may land all the same, and nobody would know where the node stands.
	sent, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	err := mv.Cluster.WriteRecord(sent, mv.node.Name, mv.Bundle, mv.rec, mv.placed.Changes(to))
	if apierrors.IsNotFound(err) {
		return health.NodeTrouble(nil)
	}
	if err == nil {
		mv.placed = to
	}
	return err
}
