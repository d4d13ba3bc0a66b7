package registry_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func TestMain(m *testing.M) { os.Exit(registrytest.WithoutLogins(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T, opts registry.Options) *registry.Client {
	t.Helper()
	client, err := registry.New(opts)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func get(t *testing.T, do func(*http.Request) (*http.Response, error), url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	resp, err := do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(resp.Body)
}

// asOnWindows saves text as PowerShell's > does.
func asOnWindows(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	data := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(string(text), "\n", "\r\n"))) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return registrytest.WriteFile(t, filepath.Base(path), data)
}

func TestGGCRSharesLoginsTLSAndRetries(t *testing.T) {
	ca, inner := registrytest.NewCertificate(t), registrytest.Handler(t, server.Options{})
	var failed atomic.Bool
	host := ca.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "pa:ss wörd" {
			w.Header().Set("Www-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Method == http.MethodGet && !failed.Swap(true) {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			inner.ServeHTTP(w, r)
		}
	}), true)
	config := registrytest.DockerConfig(t, host, "user", "pa:ss wörd")
	ref, err := name.ParseReference(host + "/base:1")
	must(t, err)
	image, err := random.Image(1000, 2)
	must(t, err)

	for form, opts := range map[string]registry.Options{
		"PEM": {CAFile: ca.CertFile, CertFile: ca.CertFile, KeyFile: ca.KeyFile, ConfigFile: config},
		"DER": {
			CAFile: registrytest.WriteFile(t, "ca.cer", ca.DER), CertFile: ca.CertFile, KeyFile: ca.KeyFile, ConfigFile: filepath.Dir(config),
		},
		"UTF-16": {
			CAFile: asOnWindows(t, ca.CertFile), CertFile: asOnWindows(t, ca.CertFile), KeyFile: asOnWindows(t, ca.KeyFile),
			ConfigFile: asOnWindows(t, config),
		},
		"unchecked": {InsecureSkipTLSVerify: true, CertFile: ca.CertFile, KeyFile: ca.KeyFile, ConfigFile: config},
	} {
		t.Run(form, func(t *testing.T) {
			options := newClient(t, opts).RemoteOptions(t.Context())
			must(t, remote.Write(ref, image, options...))
			pulled, err := remote.Image(ref, options...)
			must(t, err)
			must(t, validate.Image(pulled))
		})
	}
	anonymous := newClient(t, registry.Options{CAFile: ca.CertFile, CertFile: ca.CertFile, KeyFile: ca.KeyFile})
	_, err = remote.Image(ref, anonymous.RemoteOptions(t.Context())...)
	if err == nil || !strings.Contains(err.Error(), "docker login "+host) {
		t.Errorf("with no login, got %v", err)
	}
}

type schemeSpy struct{ scheme *string }

func (s schemeSpy) RoundTrip(req *http.Request) (*http.Response, error) {
	*s.scheme = req.URL.Scheme
	return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: req}, nil
}

// Left to itself, go-containerregistry takes private addresses and .local names to speak HTTP.
func TestOnlyLoopbackImpliesPlainHTTP(t *testing.T) {
	for host, want := range map[string]string{
		"localhost:5000": "http", "127.0.0.2": "http", "[::1]:5000": "http",
		"192.168.1.2:5000": "https", "registry.local": "https", "localhost.example": "https",
	} {
		var got string
		ref, err := name.ParseReference(host + "/base:1")
		must(t, err)
		_, err = remote.Get(ref, newClient(t, registry.Options{Transport: schemeSpy{&got}}).RemoteOptions(t.Context())...)
		if got != want || err == nil {
			t.Errorf("%s is reached by %q: %v", host, got, err)
		}
	}
}

func TestLoopbackWithoutTLSWorksBesideACA(t *testing.T) {
	client := newClient(t, registry.Options{CAFile: registrytest.NewCertificate(t).CertFile})
	if body, err := get(t, client.Do, "https://"+registrytest.Start(t)+"/v2/"); string(body) != "{}" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestPlainHTTPElsewhereNeedsItsFlag(t *testing.T) {
	host := registrytest.Start(t)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, host)
	}
	client := newClient(t, registry.Options{Transport: &http.Transport{DialContext: dial}})
	ref, err := name.ParseReference("registry.invalid/base:1")
	must(t, err)
	_, err = remote.Get(ref, client.RemoteOptions(t.Context())...)
	if said := fmt.Sprint(err); !strings.Contains(said, "--registry-plain-http") || strings.Count(said, "/v2/base/") != 1 {
		t.Errorf("got %v", err)
	}
}

func TestBadOptionsAreRefusedAtOnce(t *testing.T) {
	junk := registrytest.WriteFile(t, "junk", []byte("junk"))
	for want, opts := range map[string]registry.Options{
		"holds no certificate": {CAFile: junk},
		"give both files":      {CertFile: junk},
		junk + " and " + junk:  {CertFile: junk, KeyFile: junk},
		"absent.json":          {ConfigFile: "absent.json"},
		"is not a URL":         {Proxy: "ftp://me:hunter2@proxy"},
	} {
		if _, err := registry.New(opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPlainDownloadResumesOnlyTheSameContent(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), 10_000)
	var requests atomic.Int32
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := requests.Add(1); r.URL.Path == "/changing" {
			w.Header().Set("Etag", fmt.Sprintf(`"%d"`, n))
		} else if r.URL.Path == "/steady" {
			w.Header().Set("Etag", `"same"`)
		}
		if r.Header.Get("Range") != "" {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content[:len(content)/3])
	}))
	defer files.Close()
	do := newClient(t, registry.Options{}).HTTPClient().Do
	if got, err := get(t, do, files.URL+"/steady"); !bytes.Equal(got, content) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	for path, want := range map[string]string{"/changing": "changed while it was being read", "/unmarked": "unexpected EOF"} {
		if _, err := get(t, do, files.URL+path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

// answering is a server that needs no socket, so that it can run on fake time.
type answering func(*http.Request) (*http.Response, error)

func (a answering) RoundTrip(req *http.Request) (*http.Response, error) { return a(req) }

func TestSlowReaderIsNotAStalledServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent *http.Request
		files := answering(func(req *http.Request) (*http.Response, error) {
			sent = req
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("content"))}, nil
		})
		resp, err := newClient(t, registry.Options{Transport: files}).HTTPClient().Get("https://files.invalid/")
		must(t, err)
		defer resp.Body.Close()
		_, err = resp.Body.Read(make([]byte, 1))
		must(t, err)
		time.Sleep(2 * registry.DefaultTimeout)
		must(t, sent.Context().Err())
	})
}

func TestPausesGrowUntilTheRetriesAreSpent(t *testing.T) {
	for status, want := range map[int]int{http.StatusServiceUnavailable: 10, http.StatusInternalServerError: 4, http.StatusNotFound: 0} {
		synctest.Test(t, func(t *testing.T) {
			var pauses []time.Duration
			ctx := registry.WithRetryNotice(t.Context(), func(_ error, pause time.Duration) { pauses = append(pauses, pause) })
			backoff := newClient(t, registry.Options{}).Backoff()
			for err := error(nil); err == nil; {
				err = backoff.Wait(ctx, &registry.StatusError{Status: status})
			}
			if len(pauses) != want {
				t.Errorf("status %d: got the pauses %v, want %d", status, pauses, want)
			}
			for i, pause := range pauses {
				if limit := min(100*time.Millisecond<<i, 15*time.Second); pause > limit || pause < limit*2/3 {
					t.Errorf("status %d: pause %d is %s, want a little under %s", status, i, pause, limit)
				}
			}
		})
	}
}

func TestBadRequestOnLoopbackIsNotTakenForTLS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no HTTPS here", http.StatusBadRequest)
	}))
	defer plain.Close()
	if body, err := get(t, newClient(t, registry.Options{}).Do, plain.URL+"/v2/"); string(body) != "no HTTPS here\n" {
		t.Errorf("got %q, %v", body, err)
	}
}
