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
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// LeaseName is the lease that keeps two runs apart, in [record.Namespace].
const LeaseName = "kubectl-accel"

const (
	leaseDuration = 15 * time.Second
	leaseRenewal  = 4 * time.Second
	leaseRetry    = time.Second
)

// ErrLeaseLost ends the context of a run that may change nothing more, and fails its writes.
var ErrLeaseLost = errors.New("this run lost the cluster's lease")

// ErrBusy is wrapped by the error for a lease that a living run holds.
var ErrBusy = errors.New("another run is changing this cluster")

// Lease is the right to change the cluster. client-go's leaderelection would not do, since it does
// not hold back the writes of a holder that has lost its lease: see [fencedTransport].
type Lease struct {
	cluster *Cluster
	leases  typed.LeaseInterface
	holder  string
	tenure  *tenure
	// stop ends the run's context and the renewals.
	stop context.CancelCauseFunc
	done chan struct{}
	// giveWay ends the run's context alone. It is nil unless the run yields to others.
	giveWay context.CancelCauseFunc
}

// Lock takes the cluster's lease. The context that it returns ends if the lease is lost.
// Until Unlock, every write to the cluster waits while the lease is in doubt, and fails once it is lost.
//
// If another run holds the lease, Lock calls waiting and watches the lease. A renewal shows that the holder is alive, which is an error.
// After a whole lease duration with no renewal, Lock takes the lease. No two clocks are compared. A holder that yields is asked to stop,
// and is waited for.
func (c *Cluster) Lock(ctx context.Context, holder string, waiting func(holder string)) (context.Context, *Lease, error) {
	return c.lock(ctx, holder, waiting, nil)
}

func (c *Cluster) lock(ctx context.Context, holder string, waiting func(holder string), giveWay context.CancelCauseFunc,
) (context.Context, *Lease, error) {
	l := &Lease{
		cluster: c,
		leases:  c.Client.CoordinationV1().Leases(record.Namespace),
		holder:  holder + " #" + rand.String(5),
		done:    make(chan struct{}),
		giveWay: giveWay,
	}
	sent, err := l.acquire(ctx, waiting)
	if err != nil {
		return nil, nil, err
	}
	l.tenure = newTenure(sent)
	if !c.tenure.CompareAndSwap(nil, l.tenure) {
		return nil, nil, fmt.Errorf("%w: an earlier run of this client has not ended; wait until it ends", ErrBusy)
	}
	// A run that was told to stop still moves nodes back, so the renewals go on until Unlock.
	keeping, stopKeeping := context.WithCancel(unfenced(context.WithoutCancel(ctx)))
	ctx, stopRun := context.WithCancelCause(ctx)
	l.stop = func(cause error) { stopRun(cause); l.tenure.end(cause); stopKeeping() }
	go l.keep(keeping)
	return ctx, l, nil
}

func unfenced(ctx context.Context) context.Context {
	return context.WithValue(ctx, leaseRequest{}, true)
}

// acquire takes the lease. It returns the time just before it sent the claim, from which the lease is trusted.
func (l *Lease) acquire(ctx context.Context, waiting func(holder string)) (sent time.Time, err error) {
	var first *coordinationv1.Lease
	var since time.Time
	for began := time.Now(); ; {
		held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		yields := err == nil && l.outranks(held) && time.Since(began) < yieldPatience
		switch {
		case apierrors.IsNotFound(err):
			sent = time.Now()
			fresh := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName}}
			_, err = l.leases.Create(ctx, l.claim(fresh), metav1.CreateOptions{})
		case err != nil:
		case holderOf(held) == l.holder:
			return sent, nil
		case yields && held.Annotations[yieldAnnotation] != yieldWanted:
			if err = l.want(ctx, held); err == nil || apierrors.IsNotFound(err) {
				continue
			}
		case first != nil && held.ResourceVersion != first.ResourceVersion && yields:
			first, since = held, time.Now()
			continue
		case first != nil && held.ResourceVersion != first.ResourceVersion:
			return sent, fmt.Errorf("%w: %s, since %s; wait until it ends", ErrBusy,
				holderOf(held), ptr.Deref(held.Spec.AcquireTime, metav1.MicroTime{}).UTC().Format(time.RFC3339))
		case first != nil && time.Since(since) > leaseDuration:
			sent = time.Now()
			_, err = l.leases.Update(ctx, l.claim(held), metav1.UpdateOptions{})
		default:
			if first == nil {
				first, since = held, time.Now()
				waiting(holderOf(held))
			}
			if err := Sleep(ctx, 500*time.Millisecond); err != nil {
				return sent, err
			}
			continue
		}
		if err == nil {
			return sent, nil
		}
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			return sent, fmt.Errorf("taking lease %s/%s: %w", record.Namespace, LeaseName, err)
		}
	}
}

func (l *Lease) claim(lease *coordinationv1.Lease) *coordinationv1.Lease {
	now := metav1.NowMicro()
	l.offer(lease)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &l.holder,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		AcquireTime:          &now,
		RenewTime:            &now,
	}
	return lease
}

// keep renews the lease. Only one that is gone or another's counts as lost,
// since a run must outlast a restart of the API server.
func (l *Lease) keep(ctx context.Context) {
	defer close(l.done)
	for pause := leaseRenewal; Sleep(ctx, pause) == nil; {
		pause = leaseRenewal
		if !l.renew(ctx) {
			pause = leaseRetry // Writes are waiting for a renewal, so try again soon.
		}
	}
}

// renew reports whether the lease is now certainly ours.
func (l *Lease) renew(ctx context.Context) bool {
	held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		l.stop(fmt.Errorf("%w: it was deleted; run the command again", ErrLeaseLost))
	case err != nil:
	case holderOf(held) != l.holder:
		l.stop(fmt.Errorf("%w: it passed to %s; run the command again when that run has ended", ErrLeaseLost, holderOf(held)))
	default:
		l.heed(held)
		sent := time.Now()
		held.Spec.RenewTime = new(metav1.NewMicroTime(sent))
		if _, err = l.leases.Update(ctx, held, metav1.UpdateOptions{}); err == nil {
			return l.tenure.renewed(sent)
		}
	}
	l.tenure.failed(err)
	return false
}

// Unlock gives the lease back. If that fails, it runs out by itself.
func (l *Lease) Unlock(ctx context.Context) {
	l.stop(context.Canceled)
	<-l.done
	defer l.cluster.tenure.Store(nil)
	// Another run may ask for the lease between the two requests.
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		held, err := l.leases.Get(ctx, LeaseName, metav1.GetOptions{})
		if err != nil || holderOf(held) != l.holder {
			return err
		}
		return l.leases.Delete(unfenced(ctx), LeaseName, *metav1.NewRVDeletionPrecondition(held.ResourceVersion))
	})
}

func holderOf(lease *coordinationv1.Lease) string {
	return text.Printable(ptr.Deref(lease.Spec.HolderIdentity, "an unnamed holder"))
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
