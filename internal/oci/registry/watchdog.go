package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// ErrStalled is the failure of a server that neither sends nor takes a byte.
var ErrStalled = errors.New("the server stalled")

// commitBytesPerTimeout is how many uploaded bytes add one timeout to the wait for the answer,
// because a registry hashes and moves a large blob before it replies.
const commitBytesPerTimeout = 256 << 20

// watchdog ends a request on which nothing moves. It sets no limit on the
// length of a transfer, and does not count the time that its caller takes.
// net/http has no such timeout: http.Client.Timeout limits the whole transfer.
type watchdog struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (t *watchdog) RoundTrip(req *http.Request) (*http.Response, error) {
	parent := req.Context()
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(t.timeout, func() { cancel(fmt.Errorf("%w for %s", ErrStalled, t.timeout)) })
	failure := func(err error) error {
		if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrStalled) {
			err = cause
		}
		return asLinkError(parent, err)
	}
	req = req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = &sentBody{ReadCloser: req.Body, timer: timer, timeout: t.timeout, size: req.ContentLength}
	}
	resp, err := t.next.RoundTrip(req)
	timer.Stop()
	if err != nil {
		defer cancel(nil)
		if err == io.EOF { //nolint:errorlint // net/http reports so a connection that was closed before any answer
			err = io.ErrUnexpectedEOF
		}
		return nil, failure(err)
	}
	resp.Body = &receivedBody{body: resp.Body, timer: timer, timeout: t.timeout, cancel: cancel, failure: failure}
	return resp, nil
}

// sentBody runs the timer between reads, while the server is being written to.
type sentBody struct {
	io.ReadCloser
	timer      *time.Timer
	timeout    time.Duration
	size, sent int64
}

func (b *sentBody) Read(p []byte) (int, error) {
	b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	wait := b.timeout
	b.sent += int64(n)
	if b.sent == b.size {
		wait *= time.Duration(1 + b.size/commitBytesPerTimeout)
	}
	b.timer.Reset(wait)
	return n, err
}

// receivedBody runs the timer during reads.
type receivedBody struct {
	body    io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
	failure func(error) error
}

func (b *receivedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.timeout)
	n, err := b.body.Read(p)
	b.timer.Stop()
	return n, b.failure(err)
}

func (b *receivedBody) Close() error {
	defer b.cancel(nil)
	b.timer.Stop()
	return b.body.Close()
}
