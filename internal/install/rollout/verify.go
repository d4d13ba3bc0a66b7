package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// goal is what a node must show.
type goal struct {
	// keys are the [record.PodKey] of the pods that must be up, and plugins those
	// that advertise devices. If those are not known, any may.
	keys, plugins []string
	// count is how many devices of the resources must be allocatable.
	resources []string
	count     int64
	// mayRestart allows one restart of a plugin that runs and does not register, and of a pod that failed before the move.
	mayRestart bool
	// proven is as in [MoveFunc]. It is set to nil when it has been called.
	proven func()
}

// verifier follows a node until it shows its goal.
type verifier struct {
	*move
	goal
	// up holds when each pod, as it is now, was first seen to be up.
	up map[podRun]time.Time
	// deleted holds the pods that we deleted, and restarted says that those were the plugins, for not registering.
	deleted   []types.UID
	restarted bool
	// absent holds, by key, the waits for pods that have not been made.
	absent map[string]*cluster.Absence
	// culprit is the pod whose log explains a failure, and waitingFor words what is missing.
	culprit    *corev1.Pod
	waitingFor string
	// missing is the first of the pods waited for, if it has not been made.
	missing *cluster.Absence
}

type podRun struct {
	uid      types.UID
	restarts int32
}

func runOf(pod *corev1.Pod) podRun { return podRun{pod.UID, health.Restarts(pod)} }

// sight is how a node stands with its goal at one moment.
type sight struct {
	node *corev1.Node
	// running holds the device plugins, if they have all settled, and since is when the last of them came up.
	running []*corev1.Pod
	since   time.Time
	// settled says that every pod of the goal has stayed up for its settle time.
	settled bool
}

var (
	// errUnregistered is the kubelet's word that a plugin which has had its time offers too few devices.
	errUnregistered = errors.New("the device plugin has not registered")
	// errPluginEnded voids what was learned of a plugin.
	errPluginEnded = errors.New("the device plugin has stopped")
)

// verify judges a node by its allocatable devices. A running pod proves
// nothing, since a broken plugin idles, and neither does a count that the
// previous plugin may have left behind.
func (mv *move) verify(ctx context.Context, g goal) error {
	defer steptime.Begin(ctx, mv.node.Name+": verify")()
	if len(g.plugins) == 0 {
		g.plugins = g.keys
	}
	v := &verifier{move: mv, goal: g, up: map[podRun]time.Time{}, absent: map[string]*cluster.Absence{}}
	deadline := time.Now().Add(mv.Timeout)
	for {
		err := v.attempt(ctx, deadline)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.Is(err, errPluginEnded) && time.Now().Before(deadline):
		case errors.Is(err, errUnregistered) && v.mayRestart && !v.restarted:
			if err := v.restart(ctx); err != nil {
				return err
			}
			deadline = time.Now().Add(mv.Timeout)
		case v.mayRestart && v.isOldFault(err) && v.delete(ctx, v.culprit, "was failing before this run") == nil:
			deadline = time.Now().Add(mv.Timeout)
		default:
			return v.explain(ctx, err)
		}
	}
}

// attempt waits for the plugins, then for their devices, and then for the other pods.
// The deadline is the pods'. The kubelet's delay is no fault of theirs, and has a bound of its own.
func (v *verifier) attempt(ctx context.Context, deadline time.Time) error {
	pods, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	first, err := v.await(pods, nil, func(s sight) bool { return s.running != nil })
	if err == nil && v.count > 0 {
		err = v.awaitDevices(ctx, first)
	}
	if err == nil {
		_, err = v.await(pods, first.running, func(s sight) bool { return s.settled && v.suffices(s) })
	}
	return err
}

// await follows the node until done, for as long as the given plugins run on without a restart.
func (v *verifier) await(ctx context.Context, plugins []*corev1.Pod, done func(sight) bool) (last sight, err error) {
	err = v.View.Await(ctx, v.node.Name, func(state cluster.NodeState) (_ bool, err error) {
		if last, err = v.look(ctx, state); err != nil {
			return false, err
		}
		if plugins != nil && !slices.EqualFunc(plugins, last.running, func(a, b *corev1.Pod) bool { return runOf(a) == runOf(b) }) {
			return false, errPluginEnded
		}
		return done(last), nil
	})
	return last, err
}

// look judges the node at one moment, and notes what is still waited for.
func (v *verifier) look(ctx context.Context, state cluster.NodeState) (sight, error) {
	s := sight{node: state.Node, settled: true}
	if err := health.NodeTrouble(state.Node); err != nil {
		return s, err
	}
	var late, latePlugins []string
	pods := map[string]*corev1.Pod{}
	for _, key := range v.keys {
		pod, since, err := v.follow(ctx, state, key)
		if err != nil {
			v.culprit = pod
			return s, err
		}
		pods[key] = pod
		settled, isPlugin := !since.IsZero() && time.Since(since) >= v.settleTime(key, pod), slices.Contains(v.plugins, key)
		switch {
		case !settled && isPlugin:
			latePlugins = append(latePlugins, key)
		case !settled:
			late = append(late, key)
		case isPlugin:
			s.running = append(s.running, pod)
			if since.After(s.since) {
				s.since = since
			}
		}
	}
	late = append(latePlugins, late...)
	v.missing = nil
	if len(late) > 0 {
		s.settled, v.culprit, v.waitingFor = false, pods[late[0]], "a pod did not become ready"
		v.missing = v.absent[late[0]]
	} else if len(s.running) > 0 {
		v.blamePlugin(s, v.reported(s))
	}
	if len(latePlugins) > 0 {
		s.running = nil
	}
	return s, nil
}

// settleTime is how long a pod must stay up, to catch a program that starts and dies at once.
func (v *verifier) settleTime(key string, pod *corev1.Pod) time.Duration {
	switch {
	case health.Restarts(pod) > 0:
		return 5 * time.Second
	case v.count > 0 && slices.Contains(v.plugins, key):
		return 0 // A plugin whose devices are allocatable has shown that it works.
	default:
		return time.Second
	}
}

// follow finds the pod for a key, and says since when it has been up.
func (v *verifier) follow(ctx context.Context, state cluster.NodeState, key string) (*corev1.Pod, time.Time, error) {
	i := slices.IndexFunc(state.Pods, func(pod *corev1.Pod) bool {
		return record.PodKey(v.Bundle, pod) == key && pod.DeletionTimestamp == nil && !slices.Contains(v.deleted, pod.UID)
	})
	if i < 0 {
		return nil, time.Time{}, v.checkAbsent(ctx, key)
	}
	delete(v.absent, key)
	pod := state.Pods[i]
	if !health.IsUp(pod) {
		return pod, time.Time{}, cmp.Or(health.CrashLoop(pod), health.StartTrouble(state.Node, pod))
	}
	if v.up[runOf(pod)].IsZero() {
		v.up[runOf(pod)] = time.Now()
	}
	return pod, v.up[runOf(pod)], nil
}

// checkAbsent returns an error if the cluster refuses the pod for a key.
func (v *verifier) checkAbsent(ctx context.Context, key string) error {
	set := v.Fences.DaemonSet(key)
	if set == nil {
		return nil
	}
	if v.absent[key] == nil {
		v.absent[key] = &cluster.Absence{Owner: plan.DaemonSetRef(set), Account: set.Spec.Template.Spec.ServiceAccountName}
	}
	return v.absent[key].Check(ctx, v.Cluster)
}
