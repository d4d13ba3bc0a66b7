package registry

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// maxRetryAfter is the longest Retry-After that is waited out.
	maxRetryAfter = 5 * time.Minute
	// slowFailureCost is how many retries a stall or a status 500 uses up:
	// a stall takes long to find, and a 500 seldom goes away.
	slowFailureCost = 3
)

type (
	noticeKey struct{}
	onceKey   struct{}
)

// WithRetryNotice returns a context whose requests call notice before they wait to try again.
func WithRetryNotice(ctx context.Context, notice func(cause error, pause time.Duration)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notice)
}

// WithoutRetry returns a context whose requests are sent once, for a caller that runs its own [Backoff].
func WithoutRetry(ctx context.Context) context.Context {
	return context.WithValue(ctx, onceKey{}, true)
}

// Backoff paces the attempts at one operation. oras-go's retry policy does not serve, because it sees neither a
// stall nor a body that breaks: https://pkg.go.dev/oras.land/oras-go/v2/registry/remote/retry#Policy.
type Backoff struct {
	retries, spent int
	pauses         wait.Backoff
}

func newBackoff(retries int) *Backoff {
	return &Backoff{retries: retries, pauses: wait.Backoff{
		Duration: 80 * time.Millisecond, Factor: 2, Jitter: 0.25, Cap: 12 * time.Second, Steps: math.MaxInt,
	}}
}

// Backoff returns a Backoff with the client's number of retries.
func (c *Client) Backoff() *Backoff { return newBackoff(c.opts.Retries) }

// Reset forgets earlier failures, after an attempt that made progress.
func (b *Backoff) Reset() { *b = *newBackoff(b.retries) }

// Wait sleeps before the next attempt. It returns an error if there is to be
// none: cause is permanent, the retries are spent, or ctx has ended.
func (b *Backoff) Wait(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !temporary(cause) || b.spent >= b.retries {
		return cause
	}
	pause := b.pauses.Step()
	refusal, refused := errors.AsType[*StatusError](cause)
	if refused {
		pause = max(pause, refusal.retryAfter)
	}
	b.spent++
	if errors.Is(cause, ErrStalled) || refused && refusal.Status == http.StatusInternalServerError {
		b.spent += slowFailureCost - 1
	}
	if notice, ok := ctx.Value(noticeKey{}).(func(error, time.Duration)); ok {
		notice(cause, pause)
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// linkError is a failure of the connection, as opposed to an answer.
type linkError struct{ error }

func (e linkError) Unwrap() error { return e.error }

func temporary(err error) bool {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return temporaryStatus(refusal.Status) && refusal.retryAfter <= maxRetryAfter
	}
	return errors.As(err, &linkError{})
}

// Temporary reports whether the same request may succeed later.
func (e *StatusError) Temporary() bool { return temporaryStatus(e.Status) }

func temporaryStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// retryAfter reads the header in both its forms: seconds, or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	when, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// Offline machines often have the wrong time, so measure from the server's own clock.
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return when.Sub(now)
	}
	return time.Until(when)
}

// retrier sends a request again after a broken connection or a temporary failure status.
type retrier struct {
	next    http.RoundTripper
	retries int
	// reached holds the hosts that have answered. A host that never has is
	// more likely mistyped than down, and is reported at once.
	reached sync.Map
}

func (t *retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	backoff := newBackoff(t.retries)
	for {
		resp, err := t.next.RoundTrip(req)
		if err == nil {
			t.reached.Store(req.URL.Host, true)
		}
		if ctx.Value(onceKey{}) != nil || !rewindable(req) || err == nil && !temporaryStatus(resp.StatusCode) {
			return resp, err
		}
		_, reached := t.reached.Load(req.URL.Host)
		if !reached && isUnreachable(err) {
			return nil, err
		}
		if err == nil {
			err = ReadStatusError(resp)
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return nil, err
		}
		if req, err = rewind(req); err != nil {
			return nil, err
		}
	}
}

func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && (op.Op == "dial" || op.Op == "proxyconnect") || errors.Is(err, ErrStalled)
}

// asLinkError marks err as worth a retry, unless it is the end of a body, a cancellation or a TLS failure.
func asLinkError(ctx context.Context, err error) error {
	if err == nil || err == io.EOF || ctx.Err() != nil { //nolint:errorlint // a wrapped EOF is a cut
		return err
	}
	// http.Client finds plain HTTP on a TLS connection only in an error that is not wrapped.
	if isTLSFailure(err) {
		return err
	}
	return linkError{err}
}
