package mirror_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// lockstep serves a registry that wants a token. On fake time each request takes one
// second, so the clock counts the round trips that were made in series.
type lockstep struct {
	registry http.Handler
	start    time.Time
	// layerTrips is how much longer the upload of a layer takes.
	layerTrips int

	mu sync.Mutex
	// log has the number of each request's round trip, its method and its address.
	log []string
}

const lockstepLayerSize = 100_000

func (l *lockstep) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(time.Second)
	l.mu.Lock()
	l.log = append(l.log, fmt.Sprintf("%02d %s %s", time.Since(l.start)/time.Second, req.Method, req.URL))
	l.mu.Unlock()
	answer := httptest.NewRecorder()
	switch {
	case req.URL.Path == "/token":
		fmt.Fprint(answer, `{"token":"good"}`)
	case req.Header.Get("Authorization") == "":
		answer.Header().Set("Www-Authenticate", `Bearer realm="https://`+req.URL.Host+`/token",scope="repository:example:pull"`)
		answer.WriteHeader(http.StatusUnauthorized)
	default:
		if req.ContentLength == lockstepLayerSize {
			time.Sleep(time.Duration(l.layerTrips) * time.Second)
		}
		received := httptest.NewRequestWithContext(req.Context(), req.Method, req.URL.String(), req.Body)
		received.Header = req.Header
		l.registry.ServeHTTP(answer, received)
	}
	resp := answer.Result()
	resp.Request = req
	return resp, nil
}

func (l *lockstep) matching(text string) []string {
	return slices.DeleteFunc(slices.Clone(l.log), func(line string) bool { return !strings.Contains(line, text) })
}

func TestRoundTripsInSeries(t *testing.T) {
	t.Parallel()
	// The source takes four: the challenge, the token, the root and its entries. The destination logs in meanwhile,
	// and then takes three: HEAD, POST and PUT. After the layers come the images' manifests, the root and the tag.
	const before, layers, after = 4 + 3, 10, 3
	from := newFront(t)
	stored := put(t, packtest.Bundle(t, packtest.Options{Layers: 9, LayerSize: lockstepLayerSize}), from.at("example", "v1")).Location
	attach(t, stored, stored.Digest, "scan")
	for _, signed := range []bool{false, true} {
		want := before + layers + after
		if signed {
			sign(t, stored)
			want++ // the root's signature follows the root
		}
		source := &lockstep{registry: registrytest.Handler(t, server.Options{Dir: from.dir})}
		dest := &lockstep{registry: registrytest.Handler(t, server.Options{}), layerTrips: layers}
		synctest.Test(t, func(t *testing.T) {
			source.start, dest.start = time.Now(), time.Now()
			to := at(t, "to.invalid/example:v1")
			ctx, stop := blobstore.LogInAhead(t.Context(), blobstore.Location(to), registry.Options{Transport: dest})
			defer stop()
			src, err := bundle.Open(graph.WithWalkAhead(ctx), at(t, "from.invalid/example:v1"),
				bundle.OpenOptions{Registry: bundle.RegistryOptions{Transport: source}})
			must(t, err)
			_, err = mirror.Copy(ctx, src, to, mirror.Options{Registry: bundle.RegistryOptions{Transport: dest}})
			must(t, err)
		})
		last := fmt.Sprintf("%02d PUT https://to.invalid/v2/example/manifests/v1", want)
		if got := dest.matching(last[:3]); !slices.Equal(got, []string{last}) || dest.log[len(dest.log)-1] != last {
			t.Errorf("signed %t: want %q alone and last, got:\n%s", signed, last, strings.Join(slices.Concat(source.log, dest.log), "\n"))
		}
		if tokens := slices.Concat(source.matching("/token"), dest.matching("/token")); len(tokens) != 2 {
			t.Errorf("signed %t: want one token for each side, got %q", signed, tokens)
		}
	}
}

func TestAttachmentsReachARegistryThatWantsTheirSubjectsFirst(t *testing.T) {
	t.Parallel()
	from, to := newFront(t), newFront(t)
	stored := put(t, oneBigLayer(t, 100), from.at("example", "v1")).Location
	note, public := attach(t, stored, stored.Digest, "scan"), sign(t, stored)
	refused := make(chan struct{})
	release := sync.OnceFunc(func() { close(refused) })
	to.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/manifests/") {
			registry.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var manifest struct{ Subject ocispec.Descriptor }
		_ = json.Unmarshal(body, &manifest)
		subject := manifest.Subject.Digest.String()
		tag, isSignature := strings.CutSuffix(path.Base(r.URL.Path), ".sig")
		if isSignature {
			subject = strings.Replace(tag, "-", ":", 1)
		}
		found := httptest.NewRecorder()
		lookUp := httptest.NewRequestWithContext(r.Context(), http.MethodHead, "/v2/example/manifests/"+subject, nil)
		lookUp.Header["Accept"] = []string{ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest}
		registry.ServeHTTP(found, lookUp)
		switch {
		case subject == "" || found.Code == http.StatusOK:
			if strings.HasSuffix(r.URL.Path, stored.Digest.Encoded()+".accel") {
				<-refused
			}
			registry.ServeHTTP(w, r)
		case isSignature:
			t.Errorf("the signature of %s came before it", subject)
		default:
			refuse(w, http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN", "no such subject")
			release()
		}
	})
	dst := put(t, open(t, stored), to.at("example", "v1")).Location
	wantTrusted(t, dst, public)
	if !bytes.Contains(read(t, to.dataFile(note)), []byte(stored.Digest)) || summarize(t, open(t, dst)).Referrers == 0 {
		t.Error("the referrer is lost")
	}
}

// trusting takes every upload without a look at its digest.
// It keeps the first half of a large upload's first request, and then breaks the connection if cut is set.
func trusting(cut bool, size int64, finished *atomic.Bool) hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		resumed := r.Method == http.MethodPatch
		switch {
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/uploads/"):
			w.Header().Set("Range", fmt.Sprintf("0-%d", size/2-1))
			w.WriteHeader(http.StatusNoContent)
		case r.ContentLength == size && cut:
			_, _ = io.CopyN(io.Discard, r.Body, size/2)
			panic(http.ErrAbortHandler)
		case r.ContentLength == size || resumed:
			if _, err := io.Copy(io.Discard, r.Body); err == nil {
				finished.Store(true)
				w.WriteHeader(http.StatusCreated)
			}
		case r.URL.Query().Get("digest") == wrongDigest:
			w.WriteHeader(http.StatusCreated)
		default:
			registry.ServeHTTP(w, r)
		}
	}
}

func TestDamagedSourceIsCaughtWhenTheDestinationChecksNothing(t *testing.T) {
	t.Parallel()
	const size = 12 << 20 // more than the sockets hold, so that the cut comes before the end is read
	from, b := newFront(t), oneBigLayer(t, size)
	src := open(t, put(t, b, from.at("example", "v1")).Location)
	flipByte(t, from.dataFile(piece(t, b, bigLayer).Digest), size-1)
	for _, cut := range []bool{false, true} {
		to := newFront(t)
		var finished atomic.Bool
		to.use(trusting(cut, size, &finished))
		_, err := mirror.Copy(t.Context(), src, to.at("example", "v1"), mirror.Options{})
		wantError(t, err, "reading "+bigLayer, "from the source", "damaged")
		if wantAbsent(t, to.at("example", "v1")); finished.Load() {
			t.Errorf("cut %t: the registry got the whole of the damaged layer", cut)
		}
	}
}

func TestProgressStartsWithThePlanWhenBlobsMoveEarly(t *testing.T) {
	t.Parallel()
	from, to := newFront(t), newFront(t)
	src := open(t, put(t, oneBigLayer(t, 100), from.at("example", "v1")).Location)
	moved := make(chan struct{})
	release := sync.OnceFunc(func() { close(moved) })
	from.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.Contains(r.URL.Path, "/referrers/") {
			<-moved
		}
		registry.ServeHTTP(w, r)
	})
	to.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
			release()
		}
		registry.ServeHTTP(w, r)
	})
	var events []bundle.Event
	result := put(t, src, to.at("example", "v1"), mirror.Options{Progress: func(e bundle.Event) { events = append(events, e) }})
	plan := events[0]
	done := slices.DeleteFunc(events, func(e bundle.Event) bool { return e.Kind != bundle.EventDone })
	if plan.Kind != bundle.EventPlanned || plan.Blobs != len(done) || result.Copied.Blobs != len(done) || result.Present.Blobs > 0 {
		t.Errorf("the first event is %+v, %d blobs were done, and the result is %+v", plan, len(done), result)
	}
}
