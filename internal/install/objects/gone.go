package objects

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// AwaitGone waits until the objects of the changes, which are being deleted, are gone. It returns those that are left when the time is up.
func (m Manager) AwaitGone(ctx context.Context, changes []Change) (left []*unstructured.Unstructured, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	refs := make([]record.ObjectRef, len(changes))
	for i, change := range changes {
		refs[i] = change.Ref
	}
	_, err = m.await(ctx, refs, func(tracker *cluster.Tracker) bool {
		left = nil
		for _, change := range changes {
			if live, exists := tracker.Object(change.Ref); exists && live.GetUID() == change.Live.GetUID() {
				left = append(left, live)
			}
		}
		return len(left) == 0
	})
	return left, err
}

// Lingers is the error for an object that [Manager.AwaitGone] has waited for in vain.
func (m Manager) Lingers(live *unstructured.Unstructured) error {
	ref, held := record.RefTo(live), Finalizers(live)
	if len(held) == 0 {
		return health.Failf(health.ReasonTimeout, "after %s, %s is still being deleted; see whether its pods' nodes are ready, and run again",
			m.Timeout, ref)
	}
	name := strings.ToLower(live.GroupVersionKind().GroupKind().String()) + " " + ref.Name
	if live.GetNamespace() != "" {
		name += " -n " + ref.Namespace
	}
	return health.Failf(health.ReasonTimeout, "after %s, %s is still held by the finalizer %s. Repair its controller, "+
		"or skip its clean-up with: kubectl patch %s --type merge -p '{\"metadata\":{\"finalizers\":null}}'\nThen run again",
		m.Timeout, ref, strings.Join(held, ", "), name)
}
