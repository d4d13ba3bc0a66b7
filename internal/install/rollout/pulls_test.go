package rollout_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rollout"
)

// busyHost is a machine on which no container starts until a time.
type busyHost struct {
	*machine
	until time.Time
}

const jobTime = 5 * time.Second

func (busyHost) Job(context.Context, *corev1.Node, protocol.Task) (*protocol.Summary, error) {
	time.Sleep(jobTime)
	return new(protocol.Summary), nil
}

func (h busyHost) Pull(context.Context, *corev1.Node, []string) error {
	if time.Now().Before(h.until) {
		return health.Failf(health.ReasonCannotStart, "the runtime's program is missing")
	}
	return nil
}

func TestAPullThatCannotStartBesideTheJobIsTriedAfterIt(t *testing.T) {
	for want, busyFor := range map[string]time.Duration{"Ready": jobTime, "Failed/" + health.ReasonCannotStart: time.Hour} {
		onFakeTime(t, want, func(t *testing.T) {
			u := serve(newMachine(t, time.Second), []*program{ours("plugin", "old")}, []*program{ours("plugin", "new")})
			host := busyHost{u.machine, time.Now().Add(busyFor)}
			u.node.Steps, u.node.Pull = []protocol.HostStep{{Name: "toolkit"}}, []string{"new"}
			u.mover.Tasks, u.mover.Pulls = host, rollout.NewPulls(host, []*plan.Node{u.node}, 1)
			u.move(want)
		})
	}
}
