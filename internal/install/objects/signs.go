package objects

import (
	"context"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// SignRef names the object that shows that a workload works.
func SignRef(workload string, sign recipe.Sign) record.ObjectRef {
	return record.ObjectRef{APIVersion: sign.APIVersion, Kind: sign.Kind, Namespace: sign.Namespace, Name: sign.Name, Workload: workload}
}

// AwaitSign waits until a workload's program has made an object. It calls waits first, unless the object is there.
func (m Manager) AwaitSign(ctx context.Context, ref record.ObjectRef, waits func()) error {
	live, err := m.Cluster.Get(ctx, ref)
	if live != nil || err != nil {
		return err
	}
	waits()
	m.Cluster.ForgetKinds()
	timedOut, err := m.await(ctx, []record.ObjectRef{ref}, func(tracker *cluster.Tracker) bool {
		_, exists := tracker.Object(ref)
		return exists
	})
	if timedOut {
		return health.Failf(health.ReasonTimeout, "its pods are ready, but after %s it has not created %s, "+
			"which it creates when it works; 'kubectl accel doctor' reads its log", m.Timeout, ref)
	}
	return err
}
