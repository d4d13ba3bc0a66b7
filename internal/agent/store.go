package agent

import (
	"context"
	"io"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/store"
)

// runStore does the task if it is one of the store's. They have no time limit and no view of the host.
func runStore(ctx context.Context, task protocol.Task) (isStore bool, err error) {
	switch task.Action {
	case protocol.ServeStore:
		return true, store.ListenAndServe(ctx, task.Listen, store.Store{Dir: protocol.StoreDir}.Reader())
	case protocol.ForwardStore:
		return true, store.ListenAndServe(ctx, task.Listen, store.Forwarder(task.Upstream))
	case protocol.RemoveStore:
		return true, store.Store{Dir: protocol.StoreDir}.Remove()
	case protocol.Wait:
		<-ctx.Done()
		return true, nil
	}
	return false, nil
}

// runExec does the tasks that are run inside another's container, and so must leave its termination message alone.
func runExec(ctx context.Context, task protocol.Task, in io.Reader, out io.Writer) error {
	if task.Action == protocol.PingStore {
		return store.Ping(ctx, task.Upstream)
	}
	return store.ServeStream(ctx, in, out, store.Store{Dir: protocol.StoreDir, SeedDir: protocol.AgentPartsDir}.Writer())
}
