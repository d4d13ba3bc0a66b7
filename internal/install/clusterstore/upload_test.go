//go:build linux

package clusterstore

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gcrname "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	agentstore "github.com/kubectl-accel/kubectl-accel/internal/agent/store"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

// rig joins the plugin's client to the agent's store by pipes, in place of exec.
type rig struct {
	*client
	store  agentstore.Store
	stream streamer
	sent   atomic.Int64
	// cutAfter, if not zero, breaks each session after it has taken so many bytes.
	cutAfter int64
}

func newRig(t *testing.T) *rig {
	r := &rig{store: agentstore.Store{Dir: t.TempDir()}}
	r.stream = func(ctx context.Context, in io.Reader, out io.Writer) error {
		if r.cutAfter != 0 {
			in = io.LimitReader(in, r.cutAfter)
		}
		return errors.Join(agentstore.ServeStream(ctx, io.TeeReader(in, r), out, r.store.Writer()), errors.New("the link broke"))
	}
	r.client = &client{http: &http.Client{Transport: newTransport(t.Context(), r.stream)}, node: "a", sending: func() error { return nil }}
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.sent.Add(int64(len(p)))
	return len(p), nil
}

func piecesOf(t *testing.T, b *bundle.Bundle) []*blobstore.Piece {
	tree, err := graph.Of(b).Walk(t.Context())
	must(t, err)
	pieces, _ := contentOf(tree, nil)
	return pieces
}

// mustFill sends the last of the bundles and keeps them all. It returns the bytes sent and the bytes held.
func (r *rig) mustFill(t *testing.T, bundles ...*bundle.Bundle) (sent, used int64) {
	t.Helper()
	var keep []string
	for _, b := range bundles {
		keep = append(keep, roots(b.Digest.String(), &b.Lock)...)
	}
	report, err := r.fill(t.Context(), piecesOf(t, bundles[len(bundles)-1]), keep)
	if err != nil || len(report.Whole) != len(keep) {
		t.Fatalf("got %+v, %v", report, err)
	}
	return r.sent.Swap(0), report.Used
}

func (r *rig) largestBlob(t *testing.T) (name string, size int64) {
	entries, err := os.ReadDir(r.store.Dir)
	must(t, err)
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Size() > size {
			name, size = filepath.Join(r.store.Dir, entry.Name()), info.Size()
		}
	}
	return name, size
}

const layerSize = 200_000

func randomBundle(t *testing.T, version int) *bundle.Bundle {
	return packtest.Bundle(t, packtest.Options{Version: strconv.Itoa(version), LayerSize: layerSize})
}

func TestNodesPullWhatWasSent(t *testing.T) {
	r, b := newRig(t), randomBundle(t, 1)
	r.mustFill(t, b)
	keys := loadNewKey(t)
	forwarder := forwardTo(t, serveImages(t, r.store, keys), keys, os.Getuid())
	for _, image := range b.Lock.Images {
		reference, err := gcrname.NewDigest(forwarder + "/any/name@" + image.Digest.String())
		must(t, err)
		index, err := remote.Index(reference)
		must(t, err)
		for _, platform := range image.Platforms {
			pulled, err := index.Image(v1.Hash{Algorithm: "sha256", Hex: platform.Digest.Encoded()})
			must(t, err)
			must(t, tarball.Write(reference, pulled, io.Discard)) // reads each blob, and checks its digest
		}
	}

	// The plugin reads it back through sessions, to move it to a real registry.
	back, err := bundle.Open(t.Context(), bundle.Location{Registry: "127.0.0.1:1", Repository: "store", Digest: b.Digest},
		bundle.OpenOptions{Registry: bundle.RegistryOptions{PlainHTTP: true, Transport: r.http.Transport, ConfigFile: noLogins(t)}})
	must(t, err)
	defer back.Close()
	copied, err := mirror.Copy(t.Context(), back, bundle.Location{Path: t.TempDir()}, mirror.Options{})
	if err != nil || copied.Digest != b.Digest {
		t.Errorf("got %+v, %v", copied, err)
	}
}

func noLogins(t *testing.T) string {
	name := filepath.Join(t.TempDir(), "config.json")
	must(t, os.WriteFile(name, []byte("{}"), 0o600))
	return name
}

func TestOnlyWhatIsLackingIsSent(t *testing.T) {
	r, b := newRig(t), randomBundle(t, 1)
	r.mustFill(t, b)
	if sent, _ := r.mustFill(t, b); sent > layerSize/10 {
		t.Errorf("sent %d bytes to a store that had it all", sent)
	}
	name, size := r.largestBlob(t)
	must(t, os.WriteFile(name, make([]byte, size), 0o644))
	if sent, _ := r.mustFill(t, b); sent < size || sent > size+layerSize/10 {
		t.Errorf("sent %d bytes to mend a blob of %d", sent, size)
	}

	// A blob in the agent's ConfigMaps is on the node already.
	r.store.SeedDir = t.TempDir()
	r.http.CloseIdleConnections()
	must(t, os.Rename(name, filepath.Join(r.store.SeedDir, "00")))
	if sent, _ := r.mustFill(t, b); sent > layerSize/10 {
		t.Errorf("sent %d bytes of a blob that the node had", sent)
	}
}

func TestBrokenSessionsResume(t *testing.T) {
	r := newRig(t)
	r.cutAfter = layerSize * 2 / 5
	if sent, used := r.mustFill(t, randomBundle(t, 1)); sent > used*5/4 {
		t.Errorf("sent %d bytes for %d", sent, used)
	}
}

func TestBlobsGoSideBySideAndManifestsAfterThem(t *testing.T) {
	r := newRig(t)
	pieces := piecesOf(t, randomBundle(t, 1))
	blobs := len(slices.DeleteFunc(slices.Clone(pieces), (*blobstore.Piece).IsManifest))
	var begun, ended atomic.Int64
	allBusy, next := make(chan struct{}), r.http.Transport
	r.http.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.Method != http.MethodPut {
			return next.RoundTrip(req)
		}
		defer ended.Add(1)
		switch n := begun.Add(1); {
		case n == maxSessions:
			close(allBusy)
		case n > int64(blobs) && ended.Load() != n-1:
			t.Errorf("manifest %s was sent beside another piece", req.URL)
		}
		select {
		case <-allBusy:
		case <-time.After(time.Minute):
			t.Error("a blob was sent alone")
		}
		return next.RoundTrip(req)
	})
	_, err := r.fill(t.Context(), pieces, nil)
	must(t, err)
}

func TestNodesCanPullTheAgentBeforeTheRestIsSent(t *testing.T) {
	r, b := newRig(t), randomBundle(t, 1)
	pieces, calls := piecesOf(t, b), 0
	r.first = head{index: agentIndex(b), arrived: func() {
		calls++
		for _, image := range b.Lock.Images {
			index := pieces[slices.IndexFunc(pieces, func(p *blobstore.Piece) bool { return p.Digest == image.Digest })]
			served := !slices.ContainsFunc(graph.Flatten(index), func(p *blobstore.Piece) bool {
				answer := httptest.NewRecorder()
				r.store.Images().ServeHTTP(answer, httptest.NewRequest(http.MethodHead, "/v2/any/blobs/"+p.Digest.String(), nil))
				return answer.Code != http.StatusOK
			})
			if served != (image.Name == bundle.AgentImage) {
				t.Errorf("%s can be pulled: %t", image.Name, served)
			}
		}
	}}
	r.mustFill(t, b)
	if calls != 1 {
		t.Errorf("the agent arrived %d times", calls)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestPartialBlobThatRottedIsSentAnew(t *testing.T) {
	r, b := newRig(t), randomBundle(t, 1)
	r.mustFill(t, b)
	name, size := r.largestBlob(t)
	must(t, errors.Join(os.Remove(name), os.WriteFile(name+".partial", make([]byte, size/2), 0o644)))
	r.mustFill(t, b)
}

func TestDeadLinkEndsInAnError(t *testing.T) {
	r := newRig(t)
	r.cutAfter = 10
	if _, err := r.fill(t.Context(), piecesOf(t, randomBundle(t, 1)), nil); err == nil || !strings.Contains(err.Error(), "so run again") {
		t.Errorf("got %v", err)
	}
}

func TestBlobsThatNoRevisionNeedsAreDropped(t *testing.T) {
	r, old, current := newRig(t), randomBundle(t, 1), randomBundle(t, 2)
	_, alone := newRig(t).mustFill(t, current)
	must(t, os.WriteFile(filepath.Join(r.store.Dir, "notes.txt"), nil, 0o644))
	r.mustFill(t, old)
	if _, both := r.mustFill(t, old, current); both <= alone {
		t.Errorf("two bundles take %d bytes, and one %d", both, alone)
	}
	if _, left := r.mustFill(t, current); left != alone {
		t.Errorf("%d bytes are left, and the bundle takes %d", left, alone)
	}
	must(t, r.store.Remove())
	if left, _ := filepath.Glob(r.store.Dir + "/*"); len(left) != 1 {
		t.Errorf("want only the file that is not ours, got %v", left)
	}
}

func TestSpaceIsCheckedFirst(t *testing.T) {
	const gb = 1_000_000_000
	for _, c := range []struct {
		free, need int64
		fits       bool
	}{
		{30 * gb, 19 * gb, true},
		{30 * gb, 21 * gb, false}, // the kubelet would start to evict
		{5 * gb, 4 * gb, true},
		{5 * gb, 5 * gb, false},
	} {
		if err := checkSpace(protocol.StoreReport{Free: c.free, Capacity: 100 * gb}, c.need, "a"); (err == nil) != c.fits {
			t.Errorf("%d into %d: %v", c.need, c.free, err)
		}
	}

	b := randomBundle(t, 1)
	full := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != protocol.StoreSyncPath {
			t.Errorf("a full store was sent %s", r.URL)
		}
		_, _ = io.WriteString(w, `{"missing": {"`+b.Digest.String()+`": 0}, "free": 1000000, "capacity": 100000000000}`)
	}))
	defer full.Close()
	c := &client{http: &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, full.Listener.Addr().String())
	}}}, node: "a"}
	if _, err := c.fill(t.Context(), piecesOf(t, b), nil); err == nil || !strings.Contains(err.Error(), "where 1 MB are free") {
		t.Errorf("got %v", err)
	}
}
