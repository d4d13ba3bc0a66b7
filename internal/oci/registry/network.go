package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// newNetwork builds the layer that opens connections.
func newNetwork(opts Options) (http.RoundTripper, error) {
	if opts.Transport != nil {
		return opts.Transport, nil
	}
	config, err := tlsConfig(opts)
	if err != nil {
		return nil, err
	}
	proxy, err := proxyFunc(opts.Proxy)
	if err != nil {
		return nil, err
	}
	// HTTP/2 stays off: it would put all blobs on one connection, where a lost
	// packet or a cut holds up every one of them.
	return &http.Transport{
		Proxy:               proxy,
		DialContext:         dial,
		TLSClientConfig:     config,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true, // Range offsets count the bytes on the wire
	}, nil
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{KeepAlive: 15 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &bulkConn{Conn: conn}, nil
}

// bulkConn sends a request's body in larger writes than the 32 KiB of net/http, which saves CPU time at both ends.
type bulkConn struct{ net.Conn }

// ReadFrom fits the buffer to the body, since many connections carry a small one at once.
func (c *bulkConn) ReadFrom(r io.Reader) (int64, error) {
	size := int64(256 << 10)
	if body, ok := r.(*io.LimitedReader); ok {
		size = min(size, body.N/16+4<<10)
	}
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, make([]byte, size))
}

func proxyFunc(setting string) (func(*http.Request) (*url.URL, error), error) {
	switch setting {
	case "":
		return http.ProxyFromEnvironment, nil
	case "none":
		return http.ProxyURL(nil), nil
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	proxy, err := url.Parse(setting)
	if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		// The setting may hold a password, so it is not repeated.
		return nil, errors.New("the registry proxy is not a URL: write http://HOST:PORT, https://HOST:PORT, socks5://HOST:PORT or none")
	}
	return http.ProxyURL(proxy), nil
}

func tlsConfig(opts Options) (*tls.Config, error) {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: opts.InsecureSkipTLSVerify, //nolint:gosec // the user's explicit choice
		ClientSessionCache: tls.NewLRUClientSessionCache(0),
	}
	if opts.CAFile != "" {
		data, _, err := readPEM(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the registry's CA: %w", err)
		}
		// The private CA adds to the system's: one run may reach public registries too.
		config.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no certificate: give the CA's certificate in PEM or DER form", opts.CAFile)
		}
	}
	if opts.CertFile != "" || opts.KeyFile != "" {
		pair, err := LoadKeyPair(opts.CertFile, opts.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
