package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

const (
	// leastPatience is the shortest time that a running plugin gets to register.
	leastPatience = 12 * time.Second
	// reportPatience outlasts the five minutes after which a kubelet reports even if nothing has changed.
	reportPatience = 6 * time.Minute
)

// awaitDevices returns when the node's status has enough devices, and they are known to be those of the running plugins.
//
// The status lags behind the kubelet, by a setting that we cannot see, and a plugin that is
// swapped between two reports leaves no trace in it. So no verdict, good or bad, rests on time
// having passed: it is the kubelet's own answer, or a report that it wrote late enough.
func (v *verifier) awaitDevices(ctx context.Context, first sight) error {
	plugins, due := first.running, first.since.Add(v.patience())
	overdue := func() bool { return !time.Now().Before(due) }
	for askAgent := !v.NoAgent; ; askAgent = false {
		// Other nodes wait for a canary, so its kubelet is asked at once.
		hurry := askAgent && v.proven != nil
		s, err := v.await(ctx, plugins, func(s sight) bool { return hurry || v.suffices(s) || overdue() })
		if err != nil || v.proves(s) {
			return err
		}
		if askAgent {
			count, answered, err := v.askKubelet(ctx, s, due)
			switch {
			case err != nil:
				return err
			case answered && count >= v.count:
				// The scheduler gives no pod these devices before the node's status has them.
				_, err = v.awaitReport(ctx, plugins, v.confirmed, nil)
				return err
			case answered:
				v.blamePlugin(s, count)
				return errUnregistered
			}
			continue
		}
		before := health.ReportTime(s.node)
		isNew := func(s sight) bool { return !health.ReportTime(s.node).Equal(before) }
		// Without the right to ask, the report comes all the same, only later.
		notAsked := v.Cluster.AskForReport(ctx, v.node.Name)
		s, err = v.awaitReport(ctx, plugins, isNew, notAsked)
		if err != nil || v.proves(s) {
			return err
		}
		switch {
		case !v.suffices(s) && overdue():
			v.blamePlugin(s, v.reported(s))
			return errUnregistered
		case time.Since(due) > reportPatience:
			return health.Failf(health.ReasonTimeout, "the node's reports are dated before the start of its device plugin; check the node's clock")
		}
	}
}

// confirmed is suffices for a node whose kubelet has confirmed the devices. A canary has passed once its other pods have settled too.
func (v *verifier) confirmed(s sight) bool {
	if v.proven != nil && s.settled && !v.suffices(s) {
		v.proven()
		v.proven = nil
	}
	return v.suffices(s)
}

// patience is how long a running plugin gets to register.
func (v *verifier) patience() time.Duration {
	if !v.node.Moves() && len(v.deleted) == 0 && v.node.Old.State == record.Ready && v.node.Before == 0 {
		return leastPatience // The plugin ran before this install, so wait only briefly.
	}
	return max(leastPatience, v.Timeout/5)
}

// reported is the count in the node's status.
func (v *verifier) reported(s sight) int64 {
	return record.Total(s.node.Status.Allocatable, v.resources)
}

func (v *verifier) suffices(s sight) bool { return v.reported(s) >= v.count }

// proves reports whether the status has enough devices, is later than the one that the plan could not trust, and was written after
// the plugins had started, when the old ones were gone. All times are whole seconds of the node's own clock, so equal ones prove nothing.
func (v *verifier) proves(s sight) bool {
	written := health.ReportTime(s.node)
	return v.suffices(s) && !written.Equal(v.node.Unproven) && !slices.ContainsFunc(s.running, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return !written.After(status.State.Running.StartedAt.Time)
		})
	})
}

func (v *verifier) blamePlugin(s sight, count int64) {
	v.culprit = s.running[len(s.running)-1]
	v.waitingFor = fmt.Sprintf("%d of %s are allocatable, where at least %d should be", count, strings.Join(v.resources, ", "), v.count)
}

// askKubelet has the agent wait on the node, until the kubelet has enough devices or they are
// due. It leaves off early if a pod fails, or if a report settles the question meanwhile.
func (v *verifier) askKubelet(ctx context.Context, s sight, due time.Time) (count int64, answered bool, err error) {
	asking, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		var err error
		count, err = v.Tasks.Allocatable(asking, s.node, protocol.Await{
			Resources: v.resources, Count: v.count, Seconds: max(0, int(time.Until(due)/time.Second)),
		})
		stop()
		ended <- err
	}()
	last, err := v.await(asking, s.running, v.proves)
	stop()
	unanswered := <-ended
	switch {
	case err == nil:
		return v.reported(last), true, nil
	case ctx.Err() != nil || !errors.Is(err, context.Canceled):
		return 0, false, err
	}
	return count, unanswered == nil, nil
}

// awaitReport waits for the kubelet to write a status. notAsked is why it could not be asked for one.
func (v *verifier) awaitReport(ctx context.Context, plugins []*corev1.Pod, done func(sight) bool, notAsked error) (sight, error) {
	defer steptime.Begin(ctx, v.node.Name+": wait for a report")()
	wait, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	s, err := v.await(wait, plugins, done)
	if !errors.Is(err, context.DeadlineExceeded) {
		return s, err
	}
	cause := "see the kubelet's log"
	if notAsked != nil {
		cause = notAsked.Error()
	}
	return s, health.Failf(health.ReasonTimeout, "after %s, the kubelet has not reported the device plugin's devices; %s",
		reportPatience, cause)
}
