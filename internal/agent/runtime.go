package agent

import (
	"context"
	"net"
	"os"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/runtimestep"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

func runtimeOf(env *step.Env, task protocol.Task) *runtimestep.Node {
	return &runtimestep.Node{Env: env, AllowRestart: task.AllowRestart, Attempt: task.Attempt}
}

// surveyRuntime gives a purge or a recovery the facts that runtime steps need, if the journal holds any.
func surveyRuntime(ctx context.Context, env *step.Env, task protocol.Task) (err error) {
	if len(env.Journal.Runtimes) > 0 {
		env.Facts, err = survey.Node(ctx, env.Host, protocol.Task{Runtime: task.Runtime})
	}
	return err
}

// purge undoes the runtime steps first, since a runtime may run what the other steps installed.
func purge(ctx context.Context, env *step.Env, task protocol.Task) ([]protocol.StepResult, error) {
	if err := surveyRuntime(ctx, env, task); err != nil {
		return nil, err
	}
	results := runtimeOf(env, task).Purge(ctx, task.Only)
	env.Facts = nil // they list no cards, and so are not to be reported
	if len(task.Only) > 0 {
		return results, nil
	}
	return append(results, step.Purge(ctx, env)...), nil
}

func reprove(ctx context.Context, env *step.Env, task protocol.Task) error {
	err := surveyRuntime(ctx, env, task)
	if err == nil {
		err = runtimeOf(env, task).Reprove(ctx)
	}
	env.Facts = nil
	return err
}

// notifyReady tells systemd that the unit has started. If that fails, systemd's own timeout ends the unit.
func notifyReady() {
	if conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET")); err == nil {
		_, _ = conn.Write([]byte("READY=1"))
		_ = conn.Close()
	}
}
