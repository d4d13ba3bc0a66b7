package mirror_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

func TestRefusalsNameTheirRemedy(t *testing.T) {
	t.Parallel()
	b := packtest.Bundle(t, packtest.Options{Docker: true, Layers: 1, Platforms: []string{"linux/amd64"}})
	manifestWith := func(text string) func(*http.Request, []byte) bool {
		return func(r *http.Request, body []byte) bool {
			return strings.Contains(r.URL.Path, "/manifests/") && bytes.Contains(body, []byte(text))
		}
	}
	typed := func(mediaType string) func(*http.Request, []byte) bool {
		return func(r *http.Request, _ []byte) bool { return r.Header.Get("Content-Type") == mediaType }
	}
	method := func(name string) func(*http.Request, []byte) bool {
		return func(r *http.Request, _ []byte) bool { return r.Method == name }
	}
	for name, c := range map[string]struct {
		when          func(r *http.Request, body []byte) bool
		status        int
		code, message string
		want          []string
	}{
		"unknown config type": {
			manifestWith("application/vnd.oci.empty.v1+json"), 400, "MANIFEST_INVALID", "manifest invalid",
			[]string{"bundle files manifest (sha256:", "application/vnd.kubectl-accel.bundle.v1", "allowed types"},
		},
		"no OCI index": {
			typed("application/vnd.oci.image.index.v1+json"), 400, "MANIFEST_INVALID", "Invalid image, fail to parse 'manifest.json'",
			[]string{" index (sha256:", "application/vnd.oci.image.index.v1+json", "takes OCI indexes"},
		},
		"missing project": {
			method("POST"), 401, "UNAUTHORIZED", "project accel not found",
			[]string{"project accel not found", `the project "accel" to be created first`, "docker login"},
		},
		"missing project, at the first look": {method("HEAD"), 401, "UNAUTHORIZED", "", []string{`the project "accel" to be created first`}},
		"missing repository":                 {method("POST"), 404, "NAME_UNKNOWN", "no such repository", []string{"create-repository"}},
		"quota": {
			method("PUT"), 403, "DENIED", "adding 2 KiB of storage resource will exceed the configured upper limit of 1 KiB",
			[]string{"exceed the configured upper limit", `raise the storage quota of "accel"`},
		},
		"proxy's size limit": {method("PUT"), 413, "", "", []string{"client_max_body_size"}},
		"read-only":          {method("POST"), 405, "UNSUPPORTED", "", []string{"read-only"}},
		"immutable tag": {
			func(r *http.Request, _ []byte) bool {
				return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/v1")
			}, 412, "PRECONDITION", "",
			[]string{"the tag v1", "immutable"},
		},
		"escape codes": {method("POST"), 403, "DENIED", "no\rforged line", []string{"no forged line"}},
	} {
		t.Run(name, func(t *testing.T) {
			to := newFront(t)
			to.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(body))
				if c.when(r, body) {
					refuse(w, c.status, c.code, c.message)
				} else {
					registry.ServeHTTP(w, r)
				}
			})
			_, err := mirror.Copy(t.Context(), b, to.at("accel/example", "v1"), mirror.Options{})
			wantError(t, err, append(c.want, to.host+"/accel/example")...)
			to.use(nil)
			wantAbsent(t, to.at("accel/example", "v1"))
		})
	}
}

func TestLongRetryAfterIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	to := newFront(t)
	to.use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "21600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := mirror.Copy(t.Context(), oneBigLayer(t, 100), to.at("example", "v1"), mirror.Options{})
	wantError(t, err, "a pause of 6h")
}

// The specification lets a registry leave these headers out. oras-go's Resolve and FetchReference need them.
func TestRegistryNeedNotAnnounceDigestsOrSizes(t *testing.T) {
	t.Parallel()
	to, b := newFront(t), oneBigLayer(t, 100)
	to.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		maps.Copy(w.Header(), answer.Header())
		w.Header().Del("Docker-Content-Digest")
		w.Header().Del("Content-Length")
		w.WriteHeader(answer.Code)
		_ = http.NewResponseController(w).Flush()
		_, _ = answer.Body.WriteTo(w)
	})
	put(t, b, to.at("example", "v1"))
	if again := put(t, b, to.at("example", "v1")); again.Copied.Blobs > 0 {
		t.Errorf("a second run wrote %+v", again)
	}
	wantWhole(t, to.at("example", "v1"), b.Digest)
}

// Artifactory answers 403 for what it lacks.
func TestForbiddenLookUpMeansAbsent(t *testing.T) {
	t.Parallel()
	to, b := newFront(t), oneBigLayer(t, 100)
	to.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusForbidden)
		} else {
			registry.ServeHTTP(w, r)
		}
	})
	wantWhole(t, put(t, b, to.at("example", "v1")).Location, b.Digest)
}
