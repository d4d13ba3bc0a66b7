package cluster

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// outagePatience is how long a request waits for an API server that has gone away.
	outagePatience = time.Minute
	// startUp is how long a server that is back may refuse requests, until its RBAC caches are filled.
	startUp = 10 * time.Second
)

// ErrUnreachable fails a request that has waited in vain for the API server to come back.
var ErrUnreachable = errors.New("the API server has been out of reach")

// patientTransport sends a request again while an API server that has answered before is away or
// still starting. A server that never answered fails at once, since that is a wrong address.
//
// Repeating is safe because every write of ours is idempotent: objects have
// fixed names, and callers take AlreadyExists for success.
type patientTransport struct {
	next     http.RoundTripper
	answered atomic.Bool
	// lastOutage is when the server was last found to be away, in Unix nanoseconds.
	lastOutage atomic.Int64
}

func (t *patientTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *patientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	giveUp := time.Now().Add(outagePatience)
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	replayable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
	for {
		resp, err := t.next.RoundTrip(req)
		outage := outageOf(req, resp, err)
		if !t.mayPass(outage, resp, err) || !replayable || outage == "" && time.Now().After(giveUp) {
			return resp, err
		}
		if resp != nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
		if outage != "" && time.Now().After(giveUp) {
			// The cause is not wrapped, or client-go would send the request again, for another minute.
			return nil, fmt.Errorf("%w for %s (%s); run the command again when it is back", ErrUnreachable, outagePatience, outage)
		}
		if Sleep(req.Context(), backoff.Step()) != nil {
			return nil, req.Context().Err()
		}
		if req.GetBody != nil {
			req = req.Clone(req.Context())
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// mayPass reports whether an exchange failed in a way that a restart of the server explains.
func (t *patientTransport) mayPass(outage string, resp *http.Response, err error) bool {
	switch {
	case outage != "":
		t.lastOutage.Store(time.Now().UnixNano())
		return t.answered.Load()
	case err != nil:
		return errors.Is(err, errLapsed)
	}
	t.answered.Store(true)
	starting := time.Since(time.Unix(0, t.lastOutage.Load())) < startUp
	return starting && (resp.StatusCode == http.StatusForbidden || resp.StatusCode >= http.StatusInternalServerError)
}

// outageOf says how an exchange shows that the API server is away, or returns "" if it does not.
func outageOf(req *http.Request, resp *http.Response, err error) string {
	switch {
	case req.Context().Err() != nil:
	case err != nil && isCutOff(err):
		return err.Error()
	// Some proxies pass no watch at all. A [feed] then lists instead, so it must hear of the failure at once.
	case err == nil && isProxysFailure(resp) && !req.URL.Query().Has("watch"):
		return fmt.Sprintf("a proxy in front of it answers %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return ""
}

// isCutOff reports whether a connection could not be made, or broke. It goes by the
// operation that failed, since Windows has error numbers of its own.
func isCutOff(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return slices.Contains([]string{"dial", "proxyconnect", "read", "write"}, op.Op) // The others are TLS alerts.
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return true
	}
	// Of an HTTPS proxy's answer to CONNECT, net/http keeps only the words of the status.
	noTunnel := slices.Contains([]string{"bad gateway", "service unavailable", "gateway timeout"}, strings.ToLower(err.Error()))
	return noTunnel || utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// isProxysFailure tells the 5xx of a load balancer or of 'kubectl proxy' from the API server's own, as for
// a webhook that is down. The server's have its audit id, or at least a Status with their code 500.
func isProxysFailure(resp *http.Response) bool {
	if resp.StatusCode < http.StatusInternalServerError || resp.StatusCode == http.StatusNotImplemented || resp.Header.Get("Audit-Id") != "" {
		return false
	}
	kind, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return resp.StatusCode != http.StatusInternalServerError || kind != runtime.ContentTypeJSON && kind != runtime.ContentTypeProtobuf
}
