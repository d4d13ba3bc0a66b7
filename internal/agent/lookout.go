package agent

import (
	"context"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

// lookOut returns once the node's facts are other than the task knows them.
func (a *Agent) lookOut(ctx context.Context, task protocol.Task) protocol.Summary {
	for {
		look, cancel := context.WithTimeout(ctx, defaultTimeout)
		// The facts must be found just as the survey found them, or they would differ at once.
		env := &step.Env{Host: a.Host, Bundle: task.Bundle, Executable: a.Executable}
		_, err := check(look, env, task)
		cancel()
		switch {
		case err != nil:
			return protocol.Summary{Version: protocol.Version, Error: err.Error()}
		case env.Facts.Digest() != task.Known:
			return protocol.Summary{Version: protocol.Version, Facts: env.Facts}
		}
		select {
		case <-ctx.Done():
			return protocol.Summary{Version: protocol.Version, Error: "stopped before the node had changed"}
		case <-time.After(protocol.LookoutPeriod):
		}
	}
}
