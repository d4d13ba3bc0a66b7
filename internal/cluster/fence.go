package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// leaseTrust is how long after sending a good renewal a run may write. Nobody
// takes the lease before leaseDuration, and the difference is for a write on its way.
const leaseTrust = 10 * time.Second

// errLapsed ends a write that was on its way when the lease fell into doubt.
var errLapsed = errors.New("the cluster's lease was not renewed in time")

// ErrLeaseUnrenewed fails a write that has waited in vain for a renewal of the lease.
var ErrLeaseUnrenewed = errors.New("the cluster's lease could not be renewed")

// tenure is what a run knows about its hold on the lease.
type tenure struct {
	mu sync.Mutex
	// sent is when the last good renewal was sent, and trouble why a later one failed.
	sent    time.Time
	trouble error
	// term lasts while the renewals follow each other within leaseTrust.
	term    context.Context
	endTerm context.CancelFunc
	expiry  *time.Timer
	// ended is why the run may never write again.
	ended error
	// news is closed when a renewal succeeds, or the tenure ends.
	news chan struct{}
}

func newTenure(sent time.Time) *tenure {
	t := &tenure{news: make(chan struct{})}
	t.renewed(sent)
	return t
}

// renewed takes in a good renewal, and reports whether it is recent enough to write on.
func (t *tenure) renewed(sent time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry == nil || !t.expiry.Stop() {
		t.term, t.endTerm = context.WithCancel(context.Background())
	}
	t.sent, t.trouble = sent, nil
	t.expiry = time.AfterFunc(leaseTrust-time.Since(sent), t.endTerm)
	t.announce()
	return t.certain()
}

func (t *tenure) failed(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trouble = err
}

func (t *tenure) end(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil {
		t.ended = cause
	}
	t.expiry.Stop()
	t.endTerm()
	t.announce()
}

func (t *tenure) announce() {
	close(t.news)
	t.news = make(chan struct{})
}

// certain also asks the wall clock, since the monotonic one stands still while a laptop sleeps.
func (t *tenure) certain() bool {
	return time.Since(t.sent) < leaseTrust && time.Since(t.sent.Round(0)) < leaseTrust
}

// admit waits until the lease is certainly ours, and returns the term for which that holds.
func (t *tenure) admit(ctx context.Context) (context.Context, error) {
	giveUp := time.NewTimer(outagePatience)
	defer giveUp.Stop()
	for {
		t.mu.Lock()
		term, ended, certain, news := t.term, t.ended, t.certain(), t.news
		t.mu.Unlock()
		if ended != nil || certain {
			return term, ended
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-giveUp.C:
			return nil, t.unrenewed()
		}
	}
}

func (t *tenure) unrenewed() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	why := "the API server does not answer"
	if t.trouble != nil {
		why = t.trouble.Error()
	}
	// The cause is not wrapped, or a refused connection would have the write tried again.
	return fmt.Errorf("%w for %s (%s); run the command again when that is fixed", ErrLeaseUnrenewed, outagePatience, why)
}

// fencedTransport sends a run's writes only while its lease is certainly its own.
// It lies beneath [patientTransport], so that it judges each repeat too.
type fencedTransport struct {
	next http.RoundTripper
	// tenure is nil outside a run.
	tenure *atomic.Pointer[tenure]
}

// leaseRequest marks the context of the lease's own requests, which always pass.
type leaseRequest struct{}

func (f fencedTransport) WrappedRoundTripper() http.RoundTripper { return f.next }

func (f fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	held := f.tenure.Load()
	// An exec over WebSockets begins with a GET.
	reads := req.Method == http.MethodGet && !strings.HasSuffix(req.URL.Path, "/exec")
	if held == nil || reads || req.Context().Value(leaseRequest{}) != nil {
		return f.next.RoundTrip(req)
	}
	term, err := held.admit(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	// A write that is still waiting for a connection must not go out once the term is over.
	ctx, cancel := context.WithCancel(req.Context())
	spare := context.AfterFunc(term, cancel)
	resp, err := f.next.RoundTrip(req.WithContext(ctx))
	if !spare() {
		if err == nil {
			_ = resp.Body.Close()
		}
		err = errLapsed
	}
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = cancellingBody{resp.Body, cancel}
	return resp, nil
}

// cancellingBody frees its request's context when it is closed.
type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
