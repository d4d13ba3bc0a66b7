package mirror_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// link is a proxy that makes the way to a registry worse.
type link struct {
	// delay is added to each request.
	delay time.Duration
	// cutAfter ends each connection once it has carried so many bytes to the client.
	cutAfter int64
	// certificate turns on TLS, with HTTP/2 for those who want it, and token logins.
	// A new connection then waits for two delays, as the handshakes of TCP and TLS would.
	certificate *tls.Certificate
}

// traffic is what has crossed a link.
type traffic struct {
	requests, writes, blobReads, sent atomic.Int64
}

func (l link) open(registry string) (host string, counted *traffic, closeLink func()) {
	counted = new(traffic)
	upstream := &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	proxy.Transport, proxy.ErrorLog = upstream, log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counted.requests.Add(1)
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			counted.writes.Add(1)
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"):
			counted.blobReads.Add(1)
		}
		time.Sleep(l.delay)
		if l.certificate == nil || admit(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = proxy.ErrorLog
	server.Listener = meteredListener{server.Listener, l.cutAfter, counted}
	if l.certificate == nil {
		server.Start()
	} else {
		server.EnableHTTP2 = true
		server.TLS = &tls.Config{
			Certificates: []tls.Certificate{*l.certificate}, NextProtos: []string{"h2", "http/1.1"},
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				time.Sleep(2 * l.delay)
				return nil, nil
			},
		}
		server.StartTLS()
	}
	return server.Listener.Addr().String(), counted, func() {
		server.CloseClientConnections()
		server.Close()
		upstream.CloseIdleConnections()
	}
}

// The login that a link with TLS wants.
const user, password = "bench", "secret"

// admit is a token service, and the check of its tokens. A token is the list of the scopes that it grants.
// See https://distribution.github.io/distribution/spec/auth/token/.
func admit(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Path == "/token" {
		if name, secret, _ := r.BasicAuth(); name != user || secret != password {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			fmt.Fprintf(w, `{"token":%q,"expires_in":300}`, strings.Join(r.URL.Query()["scope"], "+"))
		}
		return false
	}
	needed, actions := "pull", "pull"
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		needed, actions = "push", "pull,push"
	}
	if token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); !isBearer || !strings.Contains(token, needed) {
		w.Header().Set("Www-Authenticate",
			fmt.Sprintf(`Bearer realm="https://%s/token",service="bench",scope="repository:%s:%s"`, r.Host, repository, actions))
		w.WriteHeader(http.StatusUnauthorized)
		return false
	}
	r.Header.Set("X-Forwarded-Proto", "https")
	return true
}

type meteredListener struct {
	net.Listener
	limit   int64
	counted *traffic
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &meteredConn{Conn: conn, limit: l.limit, counted: l.counted}, err
}

type meteredConn struct {
	net.Conn
	limit, sent int64
	counted     *traffic
}

func (c *meteredConn) Write(p []byte) (int, error) {
	cut := c.limit > 0 && c.sent+int64(len(p)) > c.limit
	if cut {
		p = p[:c.limit-c.sent]
	}
	n, err := c.Conn.Write(p)
	c.sent += int64(n)
	if c.counted.sent.Add(int64(n)); cut {
		_ = c.Close()
		return n, net.ErrClosed
	}
	return n, err
}
