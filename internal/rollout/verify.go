package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const (
	// holdTime is how long a count must stand to be the new plugin's. The kubelet
	// reports every 10 s, so the old plugin's count is gone well within it.
	holdTime = 25 * time.Second
	// leastPatience outlasts one such report, so that a plugin is never restarted for the kubelet's delay.
	leastPatience = 12 * time.Second
	// crashLimit is how many restarts of a container make a crash loop.
	crashLimit = 2
)

// goal is what a node must show.
type goal struct {
	// keys are the [record.PodKey] of the pods that must be up, and plugins those
	// that advertise devices. If those are not known, any may, and none is restarted.
	keys, plugins []string
	count         int64
}

// verifier follows a node until it shows its goal.
type verifier struct {
	*move
	goal
	// up holds when each pod, as it is now, was first seen to be up.
	up map[podRun]time.Time
	// restarted holds the plugin pods that we deleted.
	restarted []types.UID
	// culprit is the pod whose log explains a failure, and waitingFor words what is missing.
	culprit    *corev1.Pod
	waitingFor string
}

type podRun struct {
	uid      types.UID
	restarts int32
}

// errUnregistered asks for a restart of the plugin.
var errUnregistered = errors.New("the plugin has not registered")

// verify judges a node by its allocatable devices. A running pod proves
// nothing, since a broken plugin idles, and neither does a count that the
// previous plugin may have left behind.
func (mv *move) verify(ctx context.Context, g goal) error {
	v := &verifier{move: mv, goal: g, up: map[podRun]time.Time{}}
	wait, cancel := context.WithTimeout(ctx, mv.Timeout)
	defer cancel()
	if !mv.fresh { // the hold is our own doing, and does not use up the user's time
		wait, cancel = context.WithTimeout(ctx, max(mv.Timeout, holdTime+leastPatience))
		defer cancel()
	}
	err := mv.View.Await(wait, mv.node.Name, v.judge)
	if errors.Is(err, errUnregistered) {
		if err = v.restart(ctx); err == nil {
			err = mv.View.Await(wait, mv.node.Name, v.judge)
		}
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return v.explain(ctx, err)
}

func (v *verifier) judge(state cluster.NodeState) (bool, error) {
	if err := nodetask.NodeTrouble(state.Node); err != nil {
		return false, err
	}
	v.observe(state.Node)
	v.culprit, v.waitingFor = nil, ""
	// pluginsUp is how long all the plugins have been running.
	pluginsUp, settled := v.Timeout+holdTime, true
	var plugin *corev1.Pod
	for _, key := range v.keys {
		pod, upFor, err := v.follow(state, key)
		if err != nil {
			v.culprit = pod
			return false, err
		}
		if slices.Contains(v.plugins, key) {
			plugin, pluginsUp = pod, min(pluginsUp, upFor)
		} else if len(v.plugins) == 0 {
			pluginsUp = min(pluginsUp, upFor)
		}
		if pod == nil || upFor <= v.settleTime(key, pod) {
			settled, v.culprit, v.waitingFor = false, pod, "a pod did not become ready"
		}
	}

	count := record.Total(state.Node.Status.Allocatable, v.resources)
	if count >= v.count {
		return settled && (v.fresh || v.count == 0 || pluginsUp >= holdTime), nil
	}
	if plugin != nil && pluginsUp == 0 {
		return false, nil
	}
	v.culprit = plugin
	v.waitingFor = fmt.Sprintf("%d of %s are allocatable, where at least %d should be", count, strings.Join(v.resources, ", "), v.count)
	if plugin != nil && pluginsUp > v.patience() {
		return false, errUnregistered
	}
	return false, nil
}

// settleTime is how long a pod must stay up, to catch a program that starts and dies at once.
func (v *verifier) settleTime(key string, pod *corev1.Pod) time.Duration {
	switch {
	case restarts(pod) > 0:
		return 5 * time.Second
	case v.count > 0 && slices.Contains(v.plugins, key):
		return 0 // its devices vouch for it
	default:
		return time.Second
	}
}

// patience is how long a running plugin gets to register.
func (v *verifier) patience() time.Duration {
	if !v.node.Moves() && len(v.restarted) == 0 && len(v.up) > 0 && v.node.Old.State == record.Ready && v.node.Before == 0 {
		return leastPatience // it has most likely had days
	}
	return max(leastPatience, v.Timeout/5)
}

// follow finds the pod for a key, and says how long it has been up.
func (v *verifier) follow(state cluster.NodeState, key string) (*corev1.Pod, time.Duration, error) {
	i := slices.IndexFunc(state.Pods, func(pod *corev1.Pod) bool {
		return record.PodKey(v.Bundle, pod) == key && pod.DeletionTimestamp == nil && !slices.Contains(v.restarted, pod.UID)
	})
	if i < 0 {
		return nil, 0, nil
	}
	pod := state.Pods[i]
	if !record.IsUp(pod) {
		if restarts(pod) >= crashLimit && slices.ContainsFunc(statuses(pod), func(s corev1.ContainerStatus) bool {
			return s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff" || s.State.Terminated != nil && !s.Ready
		}) {
			return pod, 0, nodetask.Failf("CrashLoop", "pod %s/%s keeps exiting", pod.Namespace, pod.Name)
		}
		return pod, 0, nodetask.StartTrouble(state.Node, pod)
	}
	run := podRun{pod.UID, restarts(pod)}
	if v.up[run].IsZero() {
		v.up[run] = time.Now()
	}
	return pod, max(time.Since(v.up[run]), 1), nil
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func restarts(pod *corev1.Pod) (most int32) {
	for _, status := range statuses(pod) {
		most = max(most, status.RestartCount)
	}
	return most
}

// restart deletes the plugin's pod. Some plugins look for devices, or for the kubelet, only as they start.
func (v *verifier) restart(ctx context.Context) error {
	pod := v.culprit
	v.restarted = append(v.restarted, pod.UID)
	opts := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if err := v.Cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, opts); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("restarting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// explain adds what the pod has to say to a failure, before moving back deletes it.
func (v *verifier) explain(ctx context.Context, err error) error {
	failure := *nodetask.AsFailure(err)
	timedOut := errors.Is(err, context.DeadlineExceeded)
	switch {
	case errors.Is(err, errUnregistered) || timedOut && len(v.restarted) > 0:
		failure = nodetask.Failure{Reason: "NotRegistered", Message: "the device plugin runs, and was restarted once, but " + v.waitingFor}
	case timedOut:
		failure = nodetask.Failure{Reason: nodetask.ReasonTimeout, Message: fmt.Sprintf("after %s, %s", v.Timeout, v.waitingFor)}
	}
	pod := v.culprit
	if pod == nil || failure.Reason == nodetask.ReasonCannotPull {
		return &failure
	}
	all := statuses(pod)
	i := max(slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return !s.Ready }), 0)
	if !slices.ContainsFunc(all, func(s corev1.ContainerStatus) bool { return !s.Ready }) {
		i = len(pod.Status.InitContainerStatuses)
	}
	if i < len(all) {
		if log := v.Cluster.Log(ctx, pod, all[i].Name); log != "" {
			failure.Message += fmt.Sprintf("\nThe log of %s/%s:\n%s", pod.Namespace, pod.Name, cluster.Excerpt(log))
			return &failure
		}
	}
	if warning := v.Cluster.LastWarning(ctx, pod.Namespace, pod.Name); warning != "" {
		failure.Message += fmt.Sprintf(". The last warning on %s/%s: %s", pod.Namespace, pod.Name, warning)
	}
	return &failure
}
