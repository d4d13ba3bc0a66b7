package agent

import (
	"context"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

// lookOut returns once the node's facts are other than the task knows them.
func (a *Agent) lookOut(ctx context.Context, task protocol.Task) protocol.Summary {
	for {
		look, cancel := context.WithTimeout(ctx, defaultTimeout)
		facts, err := survey.Node(look, a.Host, task)
		cancel()
		switch {
		case err != nil:
			return protocol.Summary{Version: protocol.Version, Error: err.Error()}
		case facts.Digest() != task.Known:
			return protocol.Summary{Version: protocol.Version, Facts: facts}
		}
		select {
		case <-ctx.Done():
			return protocol.Summary{Version: protocol.Version, Error: "stopped before the node had changed"}
		case <-time.After(protocol.LookoutPeriod):
		}
	}
}
