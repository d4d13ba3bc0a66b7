// Package reach keeps a build from waiting for a network that is not there.
//
// The registry client is patient, since a copy must survive a bad link. A build often runs where there is no link at all,
// and needs many files from few hosts. So the first request to a host is one short try, and the others go by its outcome.
package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

const (
	// connectLimit bounds the DNS lookup, the connection, the proxy's answer and the TLS handshake together.
	// It leaves time for a second name server. A host that is connected has the client's whole timeout to answer.
	connectLimit = 15 * time.Second
	// maxRetries takes about five seconds. A firewall may cut each connection, and a proxy may answer each with an error.
	maxRetries = 6
	// hurriedLimit bounds a whole try after [Gate.Hurry].
	hurriedLimit = 2 * time.Second
)

// ErrOffline is what an offline [Gate] returns in place of trying.
var ErrOffline = errors.New("the network was not used")

// Error reports a host that gave no answer.
type Error struct {
	Host  string
	cause error
}

func (e *Error) Error() string {
	cause := e.cause.Error()
	op, _ := errors.AsType[*net.OpError](e.cause)
	if lookup, ok := errors.AsType[*net.DNSError](e.cause); ok {
		cause = "the DNS lookup failed"
		if lookup.IsNotFound {
			cause = "DNS knows no such host"
		}
	} else if op != nil {
		// The error for a proxy wraps that of its connection.
		inner, _ := errors.AsType[*net.OpError](op.Err)
		cause = cmp.Or(inner, op).Err.Error()
	}
	if op != nil && op.Op == "proxyconnect" {
		return fmt.Sprintf("the proxy for %s cannot be reached: %s", e.Host, cause)
	}
	return fmt.Sprintf("%s cannot be reached: %s", e.Host, cause)
}

func (e *Error) Unwrap() error { return e.cause }

// memory holds the first try at each host.
type memory struct {
	tries           sync.Map
	failed, hurried atomic.Bool
}

type firstTry struct {
	done chan struct{}
	// err is nil unless the host gave no answer.
	err error
}

type memoryKey struct{}

// Remember returns a context whose builds share what they learn of hosts.
func Remember(ctx context.Context) context.Context {
	return context.WithValue(ctx, memoryKey{}, new(memory))
}

// Gate lets a build's request through unless its host has failed to answer.
type Gate struct {
	// Offline lets no request through.
	Offline bool

	timeout time.Duration
	memory  *memory
}

// NewGate returns a gate for a client with the given timeout. One that is longer than the default makes the first try longer too.
func NewGate(ctx context.Context, timeout time.Duration) *Gate {
	shared, ok := ctx.Value(memoryKey{}).(*memory)
	if !ok {
		shared = new(memory)
	}
	return &Gate{timeout: cmp.Or(timeout, registry.DefaultTimeout), memory: shared}
}

// Hurry shortens the tries of later builds, if some host gave no answer. It is for a run that has failed, and goes on only to name
// what else is missing.
func (g *Gate) Hurry() { g.memory.hurried.Store(g.memory.failed.Load()) }

// Try calls request, which must use the context that it is given, unless host has given no answer. That is an [*Error].
// The context stays valid after a success, so a response may be read later.
func (g *Gate) Try(ctx context.Context, host string, request func(context.Context) error) error {
	if g.Offline {
		return ErrOffline
	}
	stored, later := g.memory.tries.LoadOrStore(host, &firstTry{done: make(chan struct{})})
	first := stored.(*firstTry)
	if later {
		select {
		case <-first.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if first.err != nil {
			return first.err
		}
		return request(ctx)
	}
	defer close(first.done)
	limited, end := g.limit(ctx)
	err := request(limited)
	end()
	if cause := silence(limited, err); cause != nil && ctx.Err() == nil {
		first.err = &Error{host, cause}
		g.memory.failed.Store(true)
		return first.err
	}
	return err
}

// limit returns a context that ends when a first try has taken too long. end lifts the limits.
func (g *Gate) limit(ctx context.Context) (limited context.Context, end func()) {
	limited, cancel := context.WithCancelCause(ctx)
	var ended atomic.Bool
	giveUp := func(cause error) {
		if !ended.Load() {
			cancel(cause)
		}
	}
	wait, hurried := max(g.timeout/2, min(g.timeout, connectLimit)), g.memory.hurried.Load()
	if hurried {
		wait = hurriedLimit
	}
	timer := time.AfterFunc(wait, func() { giveUp(fmt.Errorf("there was no answer in %s", wait)) })
	if !hurried {
		timer.Stop()
		limited = httptrace.WithClientTrace(limited, &httptrace.ClientTrace{
			GetConn: func(string) { timer.Reset(wait) },
			GotConn: func(httptrace.GotConnInfo) { timer.Stop() },
		})
	}
	var retries atomic.Int32
	limited = registry.WithRetryNotice(limited, func(cause error, _ time.Duration) {
		if !isOwnAnswer(cause) && g.timeout <= registry.DefaultTimeout && retries.Add(1) > maxRetries {
			giveUp(cause)
		}
	})
	return limited, func() {
		ended.Store(true)
		timer.Stop()
	}
}

// isOwnAnswer tells a host's own refusal, such as a rate limit, from what a proxy answers when it cannot reach the host.
func isOwnAnswer(err error) bool {
	refusal, ok := errors.AsType[*registry.StatusError](err)
	return ok && refusal.Status < http.StatusBadGateway
}

// silence returns the cause if a first try failed because nothing answered, and else nil.
func silence(limited context.Context, err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return nil
	case limited.Err() != nil:
		return context.Cause(limited)
	case op != nil && (op.Op == "dial" || op.Op == "proxyconnect"):
		return op
	case errors.Is(err, registry.ErrStalled):
		return registry.ErrStalled
	}
	return nil
}

// Client returns a client that sends the requests of next through the gate.
func (g *Gate) Client(next *http.Client) *http.Client {
	gated := *next
	gated.Transport = transport{g, next.Transport}
	return &gated
}

type transport struct {
	gate *Gate
	next http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	err = t.gate.Try(req.Context(), req.URL.Host, func(ctx context.Context) (err error) {
		resp, err = t.next.RoundTrip(req.WithContext(ctx)) //nolint:bodyclose // the caller closes it
		return err
	})
	return resp, err
}
