package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// yieldAnnotation marks the lease of a run that gives way to any other. That other run changes its value from offered to wanted.
const (
	yieldAnnotation = record.Prefix + "yield"
	yieldOffered    = "offered"
	yieldWanted     = "wanted"
	// yieldPatience outlasts the clean-up of a run that gives way.
	yieldPatience = 3 * time.Minute
)

// ErrYielded ends the context of a run that gives way. It keeps the lease until Unlock, so that it can put its nodes in order.
var ErrYielded = errors.New("this run stopped so that another run can work")

// LockUntilWanted is [Cluster.Lock] for the watcher's runs. Its context also ends when a call of Lock asks for the lease.
func (c *Cluster) LockUntilWanted(ctx context.Context, holder string, waiting func(holder string)) (context.Context, *Lease, error) {
	ctx, giveWay := context.WithCancelCause(ctx)
	locked, lease, err := c.lock(ctx, holder, waiting, giveWay)
	if err != nil {
		giveWay(err)
	}
	return locked, lease, err
}

// offer marks a lease that is being claimed as one that gives way, or takes the mark of its last holder off.
func (l *Lease) offer(lease *coordinationv1.Lease) {
	delete(lease.Annotations, yieldAnnotation)
	if l.giveWay != nil {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, yieldAnnotation, yieldOffered)
	}
}

// heed ends the run if another has asked for its lease.
func (l *Lease) heed(held *coordinationv1.Lease) {
	if l.giveWay != nil && held.Annotations[yieldAnnotation] == yieldWanted {
		l.giveWay(ErrYielded)
	}
}

// outranks reports whether the holder of a lease would give way to this run.
func (l *Lease) outranks(held *coordinationv1.Lease) bool {
	return l.giveWay == nil && held.Annotations[yieldAnnotation] != ""
}

// want asks the holder of a lease to give way.
func (l *Lease) want(ctx context.Context, held *coordinationv1.Lease) error {
	held.Annotations[yieldAnnotation] = yieldWanted
	if _, err := l.leases.Update(ctx, held, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("asking %s to stop its run: %w", holderOf(held), err)
	}
	return nil
}
