package mirror_test

import (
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
}

// traffic is what has crossed a link.
type traffic struct {
	requests, writes, blobReads, sent atomic.Int64
}

func (l link) open(registry string) (host string, counted *traffic, closeLink func()) {
	counted = new(traffic)
	upstream := &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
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
		proxy.ServeHTTP(w, r)
	}))
	server.Listener = meteredListener{server.Listener, l.cutAfter, counted}
	server.Start()
	return server.Listener.Addr().String(), counted, func() {
		server.CloseClientConnections()
		server.Close()
		upstream.CloseIdleConnections()
	}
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
