package mirror_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// unhashedSize is the least size of a blob whose hash is left to a registry.
const unhashedSize = 8 << 20

// wrongDigest is the digest under which a registry is offered other bytes.
const wrongDigest = "sha256:0da7b8e643cb41b1092b734a6d370e13ffee5219a44d44407728f57c24e09a23"

// checker is a destination that may not check every upload.
type checker struct {
	// whole and chunks, if set, answer the request that closes such an upload, with no look at its digest.
	whole, chunks int
	// cut breaks the layer's first request in the middle.
	cut bool
}

// handler sets taken if the layer passes unchecked, and counts the uploads under the wrong digest.
func (c checker) handler(registry http.Handler, layer string, taken *atomic.Bool, tests *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		digest, status := r.URL.Query().Get("digest"), c.whole
		if r.ContentLength == 0 {
			status = c.chunks
		}
		if digest == wrongDigest {
			tests.Add(1)
		}
		inOneRequest := digest == layer && r.ContentLength != 0
		if inOneRequest {
			time.Sleep(time.Second) // on fake time, so the refusal has arrived by then
		}
		switch {
		case inOneRequest && c.cut:
			r.Body = &cutBody{ReadCloser: r.Body, left: unhashedSize / 2, received: new(atomic.Int64)}
			registry.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		case status != 0 && (digest == layer || digest == wrongDigest):
			if _, err := io.Copy(io.Discard, r.Body); err == nil && digest == layer {
				taken.Store(true)
			}
			w.WriteHeader(status)
		default:
			registry.ServeHTTP(w, r)
		}
	}
}

func inMemory(handler http.Handler) bundle.RegistryOptions {
	return bundle.RegistryOptions{Transport: stalling{registry: handler, at: regexp.MustCompile(`^$`)}}
}

func TestHashIsLeftOnlyToARegistryThatRefusesAWrongDigest(t *testing.T) {
	t.Parallel()
	const always = 100
	b, source := oneBigLayer(t, unhashedSize), registrytest.Handler(t, server.Options{})
	layer, from, to := piece(t, b, bigLayer).Digest.String(), at(t, "from.invalid/example:v1"), at(t, "to.invalid/example:v1")
	put(t, b, from, mirror.Options{Registry: inMemory(source)})
	for name, c := range map[string]struct {
		checker
		concurrency int
		// damaged is how many reads of the layer give a wrong last byte. A read more than the upload needs shows that it was not hashed.
		damaged, reads, tests int64
	}{
		"strict":                         {reads: 1, tests: 1},
		"strict, damaged":                {damaged: always, reads: 2, tests: 1},
		"strict, damaged on the way":     {damaged: 1, reads: 3, tests: 1},
		"strict, damaged, one at a time": {concurrency: 1, damaged: always, reads: 1},
		"strict, resumed":                {checker: checker{cut: true}, reads: 1, tests: 2},
		"strict, resumed, damaged":       {checker: checker{cut: true}, damaged: always, reads: 2, tests: 2},
		"lax":                            {checker: checker{whole: http.StatusCreated}, damaged: always, reads: 1, tests: 1},
		"unclear":                        {checker: checker{whole: http.StatusBadRequest}, damaged: always, reads: 1, tests: 1},
		"lax with chunks":                {checker: checker{chunks: http.StatusCreated, cut: true}, damaged: always, reads: 2, tests: 2},
	} {
		var reads, tests atomic.Int64
		var taken atomic.Bool
		dest := inMemory(c.handler(registrytest.Handler(t, server.Options{}), layer, &taken, &tests))
		damaging := inMemory(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			source.ServeHTTP(w, r)
			if strings.HasSuffix(r.URL.Path, layer) && reads.Add(1) <= c.damaged {
				body := w.(*httptest.ResponseRecorder).Body.Bytes()
				body[len(body)-1] ^= 1
			}
		}))
		synctest.Test(t, func(t *testing.T) {
			src, err := bundle.Open(t.Context(), from, bundle.OpenOptions{Registry: damaging})
			must(t, err)
			opts := mirror.Options{Registry: dest, Concurrency: c.concurrency}
			if _, err = mirror.Copy(t.Context(), src, to, opts); c.damaged == always {
				wantError(t, err, "reading "+bigLayer, "from the source", "damaged")
				return
			}
			must(t, err)
			put(t, src, to, opts) // With nothing to upload, there is no other test.
		})
		if reads.Load() != c.reads || tests.Load() != c.tests || taken.Load() {
			t.Errorf("%s: got %d reads and %d tests, want %d and %d; taken unchecked: %t",
				name, reads.Load(), tests.Load(), c.reads, c.tests, taken.Load())
		}
	}
}
