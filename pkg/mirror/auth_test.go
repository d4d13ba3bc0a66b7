package mirror_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// tokenAuth gives each user tokens for the repository of the same name. A token is good for three requests.
type tokenAuth struct {
	realm string

	mu     sync.Mutex
	tokens map[string]*token
}

type token struct {
	repository string
	uses       int
}

func (a *tokenAuth) issue(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if password != "secret-of-"+user {
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "bad login")
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	text := rand.Text()
	a.tokens[text] = &token{}
	if slices.ContainsFunc(r.URL.Query()["scope"], func(scope string) bool { return strings.HasPrefix(scope, "repository:"+user+":") }) {
		a.tokens[text].repository = user
	}
	fmt.Fprintf(w, `{"token":%q}`, text)
}

func (a *tokenAuth) guard(registry http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		repository := regexp.MustCompile(`^/v2/(\w+)/`).FindStringSubmatch(r.URL.Path)[1]
		a.mu.Lock()
		held := a.tokens[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		good := held != nil && held.repository == repository && held.uses < 3
		if good {
			held.uses++
		}
		a.mu.Unlock()
		if good && !r.URL.Query().Has("mount") {
			registry.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Www-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test",scope="repository:%s:pull"`, a.realm, repository))
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "no such right")
	})
}

func TestTwoLoginsOnOneHostWithShortTokensAndAPrivateCA(t *testing.T) {
	t.Parallel()
	ca := registrytest.NewCertificate(t)
	auth := &tokenAuth{tokens: map[string]*token{}}
	auth.realm = "https://" + ca.Serve(t, http.HandlerFunc(auth.issue), false) + "/token"
	host := ca.Serve(t, auth.guard(registrytest.Handler(t, server.Options{})), false)
	as := func(user, password string) bundle.RegistryOptions {
		return bundle.RegistryOptions{CAFile: ca.CertFile, ConfigFile: registrytest.DockerConfig(t, host, user, password)}
	}
	staging, live := as("staging", "secret-of-staging"), as("live", "secret-of-live")

	b := oneBigLayer(t, 100_000)
	put(t, b, at(t, host+"/staging:v1"), mirror.Options{Registry: staging})
	src, err := bundle.Open(t.Context(), at(t, host+"/staging:v1"), bundle.OpenOptions{Registry: staging})
	must(t, err)
	result := put(t, src, at(t, host+"/live:v1"), mirror.Options{Registry: live})
	report, err := bundle.Verify(t.Context(), result.Location, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{Registry: live}})
	if err != nil || len(report.Faults) > 0 || result.Mounted.Blobs > 0 {
		t.Errorf("got %+v, %+v, %v", result, report, err)
	}

	for _, wrong := range []bundle.RegistryOptions{staging, as("live", "mistyped-secret")} {
		_, err = mirror.Copy(t.Context(), src, at(t, host+"/live:v2"), mirror.Options{Registry: wrong})
		wantError(t, err, "401", "docker login "+host)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
}

func TestEachProjectOfARegistryGetsItsOwnLogin(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), oneBigLayer(t, 100)
	f.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		switch user, _, sent := r.BasicAuth(); {
		case !sent:
			w.Header().Set("Www-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.HasPrefix(r.URL.Path, "/v2/"+user+"/"):
			t.Errorf("%s %s came with the login of %s", r.Method, r.URL, user)
		default:
			registry.ServeHTTP(w, r)
		}
	})
	logins := bundle.RegistryOptions{ConfigFile: registrytest.WriteFile(t, "auth.json", fmt.Appendf(nil, `{"auths": {
		"%[1]s": {"username": "anyone", "password": "x"},
		"%[1]s/team-a": {"username": "team-a", "password": "x"},
		"%[1]s/team-b": {"username": "team-b", "password": "x"}}}`, f.host))}
	from := put(t, b, f.at("team-b/example", "v1"), mirror.Options{Registry: logins}).Location
	src, err := bundle.Open(t.Context(), from, bundle.OpenOptions{Registry: logins})
	must(t, err)
	dst := put(t, src, f.at("team-a/deep/example", "v1"), mirror.Options{Registry: logins}).Location
	f.use(nil)
	wantWhole(t, dst, b.Digest)
}

func TestMissingLoginIsNotBlamedOnSignatures(t *testing.T) {
	t.Parallel()
	f, src := newFront(t), put(t, oneBigLayer(t, 100), inTemp(t, "a.tar")).Location
	sign(t, src)
	f.use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Www-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	_, err := mirror.Copy(t.Context(), open(t, src), f.at("example", "v1"), mirror.Options{})
	wantError(t, err, "example:v1: the registry wants a login; found no login for "+f.host+"/example in ")
}

func TestEachSideHasItsOwnTLSAndProxy(t *testing.T) {
	t.Parallel()
	b := oneBigLayer(t, 100)
	ca := registrytest.NewCertificate(t)
	source := at(t, ca.Serve(t, registrytest.Handler(t, server.Options{}), true)+"/example:v1")
	mutual := bundle.RegistryOptions{CAFile: ca.CertFile, CertFile: ca.CertFile, KeyFile: ca.KeyFile}
	put(t, b, source, mirror.Options{Registry: mutual})

	_, err := bundle.Open(t.Context(), source, bundle.OpenOptions{})
	wantError(t, err, "unknown authority", "--registry-ca-file")
	_, err = mirror.Copy(t.Context(), b, source, mirror.Options{})
	wantError(t, err, "/example:v1: tls: failed to verify", "--registry-ca-file")
	_, err = bundle.Open(t.Context(), source, bundle.OpenOptions{Registry: bundle.RegistryOptions{CAFile: ca.CertFile}})
	wantError(t, err, "--registry-cert-file")
	src, err := bundle.Open(t.Context(), source, bundle.OpenOptions{Registry: mutual})
	must(t, err)

	// Only the proxy knows the destination's name.
	behind := registrytest.Handler(t, server.Options{})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "registry.invalid" || r.Header.Get("Proxy-Authorization") == "" {
			t.Errorf("the proxy got %s", r.URL)
		}
		behind.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	proxied := bundle.RegistryOptions{PlainHTTP: true, Proxy: "user:password@" + proxy.Listener.Addr().String()}
	result := put(t, src, at(t, "registry.invalid/example:v1"), mirror.Options{Registry: proxied})
	if _, err := bundle.Open(t.Context(), result.Location, bundle.OpenOptions{Registry: proxied}); err != nil {
		t.Error(err)
	}
}

func TestLoginStaysWithTheRegistryWhenABlobIsRedirected(t *testing.T) {
	t.Parallel()
	from, b := newFront(t), oneBigLayer(t, 5000)
	put(t, b, from.at("example", "v1"))
	storage := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the storage got the registry's login")
		}
		panic(http.ErrAbortHandler)
	}))
	defer storage.Close()
	from.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.Header().Set("Www-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if strings.Contains(r.URL.Path, "/blobs/") {
			http.Redirect(w, r, storage.URL+"/object?signature=secret", http.StatusTemporaryRedirect)
		} else {
			registry.ServeHTTP(w, r)
		}
	})
	src, err := bundle.Open(t.Context(), from.at("example", "v1"), bundle.OpenOptions{
		Registry: bundle.RegistryOptions{Retries: 1, ConfigFile: registrytest.DockerConfig(t, from.host, "user", "secret")},
	})
	must(t, err)
	var shown string
	_, err = mirror.Copy(t.Context(), src, inTemp(t, "out.tar"), mirror.Options{Progress: func(e bundle.Event) { shown += e.Reason }})
	wantError(t, err, storage.URL+"/object")
	shown += err.Error()
	if strings.Contains(shown, "secret") {
		t.Errorf("a signed URL is shown: %s", shown)
	}
}
