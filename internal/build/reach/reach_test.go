package reach

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

type dialer func(ctx context.Context) (net.Conn, error)

// clientOf returns the product's client behind a gate, on a network whose connections come from dial.
func clientOf(ctx context.Context, t *testing.T, proxy *url.URL, dial dialer) (*http.Client, *Gate) {
	t.Helper()
	network := &http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}
	network.DialContext = func(context.Context, string, string) (net.Conn, error) { return dial(t.Context()) }
	web, err := registry.New(registry.Options{Transport: network})
	if err != nil {
		t.Fatal(err)
	}
	gate := NewGate(ctx, 0)
	return gate.Client(web.HTTPClient()), gate
}

func get(t *testing.T, client *http.Client, address string) error {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.ReadAll(resp.Body)
	return err
}

// answering connects after a pause, and sends each part of its answer after that pause again.
func answering(pause time.Duration, parts ...string) dialer {
	return func(context.Context) (net.Conn, error) {
		time.Sleep(pause)
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_, _ = http.ReadRequest(bufio.NewReader(far))
			for _, part := range parts {
				time.Sleep(pause)
				_, _ = io.WriteString(far, part)
			}
		}()
		return near, nil
	}
}

func blackHole(ctx context.Context) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func silent(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	context.AfterFunc(ctx, func() { _ = far.Close() })
	go func() { _, _ = io.Copy(io.Discard, far) }()
	return near, nil
}

func failing(err error) dialer {
	return func(context.Context) (net.Conn, error) { return nil, &net.OpError{Op: "dial", Err: err} }
}

func TestADeadHostGetsOneShortTry(t *testing.T) {
	proxy := &url.URL{Scheme: "http", Host: "proxy.example"}
	const unavailable = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
	for name, tc := range map[string]struct {
		scheme string
		proxy  *url.URL
		dial   dialer
		within time.Duration
		want   string
	}{
		"no DNS":              {"https", nil, failing(&net.DNSError{IsNotFound: true}), 0, "DNS knows no such host"},
		"refused":             {"https", nil, failing(errors.New("refused")), 0, "a.example cannot be reached: refused"},
		"dropped packets":     {"https", nil, blackHole, connectLimit, "no answer in 15s"},
		"no TLS handshake":    {"https", nil, silent, connectLimit, "no answer in 15s"},
		"no answer":           {"http", nil, silent, registry.DefaultTimeout, "stalled"},
		"cut by a firewall":   {"http", nil, answering(0), 8 * time.Second, "cannot be reached"},
		"a dead proxy":        {"https", proxy, failing(errors.New("refused")), 0, "the proxy for a.example cannot be reached: refused"},
		"a silent proxy":      {"https", proxy, silent, connectLimit, "no answer in 15s"},
		"a proxy's refusal":   {"https", proxy, answering(0, unavailable), 8 * time.Second, "Service Unavailable"},
		"a proxy's own error": {"http", proxy, answering(0, unavailable), 8 * time.Second, "503"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var dials atomic.Int32
				client, _ := clientOf(t.Context(), t, tc.proxy, func(ctx context.Context) (net.Conn, error) {
					dials.Add(1)
					return tc.dial(ctx)
				})
				start := time.Now()
				var all sync.WaitGroup
				for _, host := range []string{"a", "a", "a", "b", "c"} {
					all.Go(func() { _ = get(t, client, tc.scheme+"://"+host+".example/file") })
				}
				all.Wait()
				before := dials.Load()
				err := get(t, client, tc.scheme+"://a.example/other")
				if !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), tc.want) {
					t.Errorf("got the error %v, want %q", err, tc.want)
				}
				if took := time.Since(start); took > tc.within || dials.Load() != before || before > 3*(maxRetries+1) {
					t.Errorf("took %s and %d connections, and then %d more", took, before, dials.Load()-before)
				}
			})
		})
	}
}

func TestASlowHostIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, gate := clientOf(t.Context(), t, nil, answering(14*time.Second, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n", "a", "b", "c"))
		gate.Hurry() // No host has failed, so this changes nothing.
		if err := get(t, client, "http://slow.example/file"); err != nil {
			t.Error(err)
		}
	})
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		client, _ := clientOf(t.Context(), t, nil, func(ctx context.Context) (net.Conn, error) {
			if time.Since(start) < 20*time.Second {
				return answering(0, "HTTP/1.1 429 Too Many Requests\r\nContent-Length: 0\r\n\r\n")(ctx)
			}
			return answering(0, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")(ctx)
		})
		if err := get(t, client, "http://busy.example/file"); err != nil {
			t.Error(err)
		}
	})
}

func TestTheBuildsOfOneRunShareWhatTheyLearn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run, start := Remember(t.Context()), time.Now()
		for _, host := range []string{"a", "a", "b"} {
			client, gate := clientOf(run, t, nil, blackHole)
			if err := get(t, client, "https://"+host+".example/file"); !errors.As(err, new(*Error)) {
				t.Errorf("got the error %v", err)
			}
			gate.Hurry()
		}
		if took := time.Since(start); took != connectLimit+hurriedLimit {
			t.Errorf("took %s", took)
		}
	})
}
