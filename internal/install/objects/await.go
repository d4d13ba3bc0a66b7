package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// steadyTime is how long a pod with no probe must stay up. Such a pod is ready as soon as it starts, also if it then exits at once.
const steadyTime = 5 * time.Second

// Watch waits for some objects to become healthy.
type Watch struct {
	// Diagnoses explain the logs of pods that fail. Node returns a node, or nil, for advice on its runtime.
	Diagnoses []recipe.Diagnosis
	Node      func(name string) *corev1.Node

	manager Manager
	tracker *cluster.Tracker
	objects []*watched
	// known holds how each pod stood when it was last excused. Only a fault that came after that ends the wait.
	known map[types.UID]string
}

type watched struct {
	ref record.ObjectRef
	// changed says that the run has written it, and followed that its pods are watched.
	changed, followed bool
	verdict           health.Verdict
	// done says that it has been seen healthy. pods describes its pods, which have been so since then.
	done  bool
	pods  string
	since time.Time
}

// Watch returns a wait whose watches last until ctx ends.
func (m Manager) Watch(ctx context.Context) *Watch {
	return &Watch{manager: m, tracker: m.Cluster.Track(ctx), known: map[types.UID]string{}}
}

// Add begins to follow the object of a change that has just been made, if there is anything to wait for.
// That cannot be left until the wait, since a Job may end, and be deleted for it, in the meantime.
func (w *Watch) Add(ctx context.Context, change Change) error {
	idle := change.Action == ""
	if !health.IsJudged(change.Ref) || idle && change.Live == nil {
		return nil
	}
	if idle && !change.Ref.RunsPods() && health.JudgeObject(change.Live, nil).Healthy {
		return nil
	}
	w.objects = append(w.objects, &watched{ref: change.Ref, changed: !idle})
	return w.tracker.Follow(ctx, change.Ref)
}

// Outcome is how the wait ended for one object.
type Outcome struct {
	Ref record.ObjectRef
	// Finished says that a Job or a Pod has run to a good end.
	Finished bool
	// Note is as in [health.Verdict].
	Note string
	// Failure is nil if the object is healthy, or was still starting when another failed.
	Failure *health.Failure
}

// Await waits until every object is healthy, one has failed for good, or the time is up.
// Without jobs, it does not wait for a Job that still runs. waitsFor is told once which objects are not healthy from the start.
func (w *Watch) Await(ctx context.Context, jobs bool, waitsFor func([]record.ObjectRef)) ([]Outcome, error) {
	if len(w.objects) == 0 {
		return nil, nil
	}
	if err := w.followPods(ctx); err != nil {
		return nil, err
	}
	w.excuse()
	awaited := func(open []*watched) []*watched {
		return slices.DeleteFunc(slices.Clone(open), func(o *watched) bool { return !jobs && o.ref.Kind == "Job" })
	}
	if open := awaited(w.judge()); len(open) > 0 {
		refs := make([]record.ObjectRef, len(open))
		for i, o := range open {
			refs[i] = o.ref
		}
		waitsFor(refs)
	}
	limited, cancel := context.WithTimeout(ctx, w.manager.Timeout)
	defer cancel()
	var lost []*watched
	evicted := map[types.UID]bool{}
	err := w.tracker.Await(limited, func() (bool, error) {
		open := w.judge()
		lost = w.hopeless(open)
		return len(awaited(open)) == 0 || len(lost) > 0, w.clearWay(ctx, open, evicted)
	})
	timedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if err != nil && !timedOut {
		return nil, err
	}
	outcomes := make([]Outcome, len(w.objects))
	for i, o := range w.objects {
		outcomes[i] = Outcome{Ref: o.ref, Finished: o.verdict.Finished, Note: o.verdict.Note}
		if !o.done && (timedOut || slices.Contains(lost, o)) {
			outcomes[i].Failure = w.explain(ctx, o)
		}
	}
	return outcomes, nil
}

func (w *Watch) followPods(ctx context.Context) error {
	for _, o := range w.objects {
		live, _ := w.tracker.Object(o.ref)
		if live == nil || o.followed {
			continue
		}
		o.followed = true
		if selector, ok := health.PodsOf(live); ok {
			if err := w.tracker.FollowPods(ctx, cluster.PodQuery{Namespace: o.ref.Namespace, LabelSelector: selector.String()}); err != nil {
				return err
			}
		}
	}
	return nil
}

// excuse notes how each pod stands now, so that only a later fault ends the wait. The cause of an earlier fault may have been mended, or
// may be an object that has just come up.
func (w *Watch) excuse() {
	for _, o := range w.objects {
		live, _ := w.tracker.Object(o.ref)
		if live == nil || o.verdict.Reason == health.ReasonCannotPull {
			continue // No other object cures that.
		}
		// Just after a rollback, a pod of the template that failed may pass for a current one until it is deleted.
		for _, pod := range append(health.OwnPods(live, w.tracker.Pods()), w.podsOf(o)...) {
			w.known[pod.UID] = standing(pod)
		}
	}
}

// standing changes whenever the kubelet tries a pod again, and the attempt fails.
func standing(pod *corev1.Pod) string {
	pulls := slices.ContainsFunc(health.Containers(pod), func(status corev1.ContainerStatus) bool {
		return status.State.Waiting != nil && status.State.Waiting.Reason == "ImagePullBackOff"
	})
	stuck := health.StartTrouble(new(corev1.Node), pod) != nil
	return fmt.Sprint(health.Restarts(pod), stuck, pulls)
}

func (w *Watch) podsOf(o *watched) []*corev1.Pod {
	live, _ := w.tracker.Object(o.ref)
	if live == nil || !o.ref.RunsPods() {
		return nil
	}
	return health.CurrentPods(live, w.tracker.Pods())
}

// judge brings the verdicts up to date, and returns the objects that are not done.
func (w *Watch) judge() (open []*watched) {
	for _, o := range w.objects {
		live, exists := w.tracker.Object(o.ref)
		if live != nil {
			o.verdict = health.JudgeObject(live, w.tracker.Pods())
		}
		if !exists && (live == nil || !o.ref.RunsOnce() || o.verdict.Reason != health.ReasonFailed && !o.verdict.Healthy) {
			o.verdict = health.Verdict{Reason: health.ReasonFailed, Message: "it was deleted before it was seen to work; run again"}
		}
		was := o.done
		o.done = o.verdict.Healthy && (!exists || o.isSteady(w.podsOf(o)))
		switch {
		case !o.done:
			open = append(open, o)
		case !was:
			w.excuse()
		}
	}
	return open
}

// isSteady reports whether the pods that no probe vouches for have stayed up. An object's own status lags behind its pods'.
func (o *watched) isSteady(pods []*corev1.Pod) bool {
	var young []string
	for _, pod := range pods {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case ended || health.IsProbed(pod) || o.ref.Kind == "Job":
		case !health.IsUp(pod):
			return false
		// A pod of an object that this run changed is always timed here. For the others the node's clock is trusted, so that a run with
		// nothing to do does not wait.
		case o.changed || slices.ContainsFunc(pod.Status.ContainerStatuses, hasJustStarted):
			young = append(young, fmt.Sprint(pod.UID, " ", health.Restarts(pod)))
		}
	}
	if now := strings.Join(young, " "); now != o.pods {
		o.pods, o.since = now, time.Now()
	}
	return len(young) == 0 || time.Since(o.since) >= steadyTime
}

func hasJustStarted(status corev1.ContainerStatus) bool {
	return time.Since(status.State.Running.StartedAt.Time) < steadyTime
}

// hopeless returns the open objects that have failed for good. A pod's fault counts only once no other
// object is still starting, since that one may be what the pod needs.
func (w *Watch) hopeless(open []*watched) (lost []*watched) {
	starting := slices.ContainsFunc(open, func(o *watched) bool {
		return o.ref.RunsPods() && (o.verdict.Healthy || o.verdict.Reason == health.ReasonNotReady)
	})
	for _, o := range open {
		pod := o.verdict.Pod
		switch reason := o.verdict.Reason; {
		case reason == health.ReasonFailed:
			lost = append(lost, o)
		case starting || pod == nil:
		case reason == health.ReasonCrashLoop && o.ref.Kind == "Job":
			// A Job's own limit says how often it may fail.
		case standing(pod) != w.known[pod.UID]:
			lost = append(lost, o)
		}
	}
	return lost
}

// clearWay deletes, once each, the pods that keep a StatefulSet from its new template.
func (w *Watch) clearWay(ctx context.Context, open []*watched, evicted map[types.UID]bool) error {
	for _, o := range open {
		live, exists := w.tracker.Object(o.ref)
		if !exists {
			continue
		}
		for _, pod := range health.InTheWay(live, w.tracker.Pods()) {
			if evicted[pod.UID] {
				continue
			}
			evicted[pod.UID] = true
			if err := w.manager.Cluster.DeletePod(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// explain words an object's failure, with what its pod or its controller has to say.
func (w *Watch) explain(ctx context.Context, o *watched) *health.Failure {
	c, pod := w.manager.Cluster, o.verdict.Pod
	failure := &health.Failure{Reason: o.verdict.Reason, Message: o.verdict.Message}
	switch {
	case o.verdict.Healthy:
		failure.Reason, failure.Message = health.ReasonTimeout, fmt.Sprintf("after %s, its pods do not stay up", w.manager.Timeout)
		if pods := w.podsOf(o); len(pods) > 0 {
			pod = pods[0]
		}
	case failure.Reason == health.ReasonNotReady:
		failure.Reason, failure.Message = health.ReasonTimeout, fmt.Sprintf("after %s, %s", w.manager.Timeout, failure.Message)
	case failure.Reason == health.ReasonCannotPull && w.Node(pod.Spec.NodeName) != nil:
		// The advice depends on the node's runtime.
		failure.Message = pod.Spec.NodeName + ": " + health.StartTrouble(w.Node(pod.Spec.NodeName), pod).Error()
	}
	switch {
	case failure.Reason == health.ReasonCannotPull:
	case pod != nil:
		failure.Message += cluster.Evidence(ctx, c, pod, w.Diagnoses)
	default:
		if warning := c.LastWarning(ctx, o.ref.Namespace, o.ref.Name); warning != "" {
			failure.Message += "\nIts last warning: " + warning
		}
	}
	failure.Message = o.ref.String() + ": " + failure.Message
	return failure
}

// await follows objects until done holds for them. Running out of time is no error, and is reported as timedOut.
func (m Manager) await(ctx context.Context, refs []record.ObjectRef, done func(*cluster.Tracker) bool) (timedOut bool, err error) {
	limited, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	tracker := m.Cluster.Track(limited)
	for _, ref := range refs {
		if err := tracker.Follow(ctx, ref); err != nil {
			return false, err
		}
	}
	err = tracker.Await(limited, func() (bool, error) { return done(tracker), nil })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}
