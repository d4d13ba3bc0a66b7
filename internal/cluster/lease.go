package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// LeaseName is the lease that keeps two runs apart, in [record.Namespace].
const LeaseName = "kubectl-accel"

const (
	leaseDuration = 15 * time.Second
	leaseRenewal  = 4 * time.Second
)

// ErrLeaseLost ends the context of a run that may change nothing more.
var ErrLeaseLost = errors.New("this run lost the cluster's lease")

// ErrBusy is wrapped by the error for a lease that a living run holds.
var ErrBusy = errors.New("another run is changing this cluster")

// Lease is the right to change the cluster.
type Lease struct {
	leases typed.LeaseInterface
	holder string
	// stop ends the run's context and the renewals.
	stop context.CancelCauseFunc
	done chan struct{}
}

// Lock takes the cluster's lease. The context that it returns ends if the lease is lost.
//
// If another run holds the lease, Lock calls waiting and looks on: a renewal
// proves the holder alive and is an error, while a whole lease duration without
// one proves it dead. No two clocks are compared.
func (c *Cluster) Lock(ctx context.Context, holder string, waiting func(holder string)) (context.Context, *Lease, error) {
	l := &Lease{
		leases: c.Client.CoordinationV1().Leases(record.Namespace),
		holder: holder + " #" + rand.String(5),
		done:   make(chan struct{}),
	}
	if err := l.acquire(ctx, waiting); err != nil {
		return nil, nil, err
	}
	// A run that was told to stop still moves nodes back, so the renewals go on until Unlock.
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stopRun := context.WithCancelCause(ctx)
	l.stop = func(cause error) { stopRun(cause); stopKeeping() }
	go l.keep(keeping)
	return ctx, l, nil
}

func (l *Lease) acquire(ctx context.Context, waiting func(holder string)) error {
	var first *coordinationv1.Lease
	var since time.Time
	for {
		held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			fresh := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName}}
			_, err = l.leases.Create(ctx, l.claim(fresh), metav1.CreateOptions{})
		case err != nil:
		case holderOf(held) == l.holder:
			return nil
		case first != nil && held.ResourceVersion != first.ResourceVersion:
			return fmt.Errorf("%w: %s, since %s; wait until it ends", ErrBusy,
				holderOf(held), ptr.Deref(held.Spec.AcquireTime, metav1.MicroTime{}).UTC().Format(time.RFC3339))
		case first != nil && time.Since(since) > leaseDuration:
			_, err = l.leases.Update(ctx, l.claim(held), metav1.UpdateOptions{})
		default:
			if first == nil {
				first, since = held, time.Now()
				waiting(holderOf(held))
			}
			if err := Sleep(ctx, 500*time.Millisecond); err != nil {
				return err
			}
			continue
		}
		if err == nil {
			return nil
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("taking lease %s/%s: %w", record.Namespace, LeaseName, err)
		}
	}
}

func (l *Lease) claim(lease *coordinationv1.Lease) *coordinationv1.Lease {
	now := metav1.NowMicro()
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &l.holder,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		AcquireTime:          &now,
		RenewTime:            &now,
	}
	return lease
}

// keep renews the lease. While the API server is away nobody else can take it
// either, so only a lease that is gone or another's counts as lost.
func (l *Lease) keep(ctx context.Context) {
	defer close(l.done)
	for Sleep(ctx, leaseRenewal) == nil {
		held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			l.stop(fmt.Errorf("%w: it was deleted; run the command again", ErrLeaseLost))
		case err != nil:
		case holderOf(held) != l.holder:
			l.stop(fmt.Errorf("%w: it passed to %s", ErrLeaseLost, holderOf(held)))
		default:
			held.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = l.leases.Update(ctx, held, metav1.UpdateOptions{}) // the next round tries again
		}
	}
}

// Unlock gives the lease back. If that fails, it runs out by itself.
func (l *Lease) Unlock(ctx context.Context) {
	l.stop(context.Canceled)
	<-l.done
	if held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{}); err == nil && holderOf(held) == l.holder {
		_ = l.leases.Delete(ctx, LeaseName, *metav1.NewRVDeletionPrecondition(held.ResourceVersion))
	}
}

func holderOf(lease *coordinationv1.Lease) string {
	return Printable(ptr.Deref(lease.Spec.HolderIdentity, "an unnamed holder"))
}

// Sleep waits for d, or returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
