package mirror_test

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// wantFaults takes the names of pieces, each with "missing" or "damaged".
func wantFaults(t *testing.T, loc bundle.Location, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, fault := range check(t, loc).Faults {
		got[fault.Piece] = map[bool]string{true: "missing", false: "damaged"}[fault.Missing]
	}
	if !maps.Equal(got, want) {
		t.Errorf("got the faults %v, want %v", got, want)
	}
}

func remove(t *testing.T, loc bundle.Location, endpoint string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, "http://"+loc.Registry+"/v2/"+loc.Repository+"/"+endpoint, nil)
	must(t, err)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	must(t, resp.Body.Close())
	if resp.StatusCode != http.StatusAccepted {
		t.Fatalf("DELETE %s: %s", endpoint, resp.Status)
	}
}

func TestBundleSurvivesGarbageCollectionAndIsRepaired(t *testing.T) {
	t.Parallel()
	registry := registrytest.StartDistribution2(t)
	loc := at(t, registry.Host+"/example:stable")
	old, b := packtest.Bundle(t, packtest.Options{Version: "0.9"}), packtest.Bundle(t, packtest.Options{})
	superseded := put(t, old, loc).Location
	put(t, b, loc)
	public := sign(t, loc)
	attach(t, loc, b.Digest, "scan")
	registry.DeleteUntagged(t)
	wantWhole(t, loc, b.Digest)
	wantWhole(t, superseded, old.Digest) // a rollback needs it
	wantTrusted(t, loc, public)
	if got := summarize(t, open(t, loc)).Referrers; got != 0 {
		t.Errorf("%d referrers that were pushed without a tag survived, so the collection did nothing", got)
	}

	remove(t, loc, "manifests/"+piece(t, b, "plugin linux/arm64 manifest").Digest.String())
	remove(t, loc, "blobs/"+piece(t, b, "plugin linux/amd64 layer 2").Digest.String())
	wantFaults(t, loc, map[string]string{"plugin linux/arm64 manifest": "missing", "plugin linux/amd64 layer 2": "missing"})
	if result := put(t, b, loc); result.Copied.Blobs != 1 || result.Manifests != 1 {
		t.Errorf("the repair wrote %+v", result)
	}
	wantWhole(t, loc, b.Digest)
}

func TestRotInARegistryIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), packtest.Bundle(t, packtest.Options{})
	loc := put(t, b, f.at("example", "v1")).Location
	flipByte(t, f.dataFile(piece(t, b, "plugin linux/amd64 layer 1").Digest), 100)
	must(t, os.Truncate(f.dataFile(piece(t, b, "plugin linux/amd64 layer 2").Digest), 100))
	flipByte(t, f.dataFile(piece(t, b, "plugin linux/arm64 manifest").Digest), 200)
	wantFaults(t, loc, map[string]string{
		"plugin linux/amd64 layer 1": "damaged", "plugin linux/amd64 layer 2": "damaged", "plugin linux/arm64 manifest": "damaged",
	})
	quick, err := bundle.Verify(t.Context(), loc, bundle.VerifyOptions{Quick: true})
	if err != nil || len(quick.Faults) != 2 {
		t.Errorf("a quick check should see all but the flipped byte in a layer: %+v, %v", quick, err)
	}
	put(t, b, loc, mirror.Options{Recheck: true})
	wantWhole(t, loc, b.Digest)
}

func TestRotThatTheRegistryKeepsIsNotCalledRepaired(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), oneBigLayer(t, 1000)
	loc, layer := put(t, b, f.at("example", "v1")).Location, piece(t, b, bigLayer).Digest
	f.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, layer.String()) {
			_, _ = w.Write(make([]byte, 1000))
		} else {
			registry.ServeHTTP(w, r)
		}
	})
	_, err := mirror.Copy(t.Context(), b, loc, mirror.Options{Recheck: true})
	wantError(t, err, bigLayer, "remove "+layer.String())
}

func TestDamagedFolderIsNamedAndRepairedByTwoRunsAtOnce(t *testing.T) {
	t.Parallel()
	b, dst := packtest.Bundle(t, packtest.Options{}), inTemp(t, "out")
	put(t, b, dst)
	file := func(name string) string { return blobFile(dst, piece(t, b, name).Digest) }
	must(t, os.Truncate(file("plugin linux/amd64 layer 1"), 10))
	flipByte(t, file("plugin linux/amd64 layer 2"), 50)
	must(t, os.Remove(file("plugin linux/arm64 manifest")))
	must(t, os.Remove(file("lock.json")))
	wantFaults(t, dst, map[string]string{
		"plugin linux/amd64 layer 1": "damaged", "plugin linux/amd64 layer 2": "damaged",
		"plugin linux/arm64 manifest": "missing", "lock.json": "missing",
	})
	flipByte(t, file("bundle files manifest"), 50)
	if faults := check(t, dst).Faults; len(faults) != 4 || faults[0].Piece != "bundle files manifest" {
		t.Errorf("without the bundle's files, got %+v", faults)
	}
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			if _, err := mirror.Copy(t.Context(), b, dst, mirror.Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantWhole(t, dst, b.Digest)
}

func TestDamagedArchiveIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	b, dst := oneBigLayer(t, 50_000), inTemp(t, "out.tar")
	put(t, b, dst)
	clean := read(t, dst.Path)
	header := bytes.Index(clean, []byte("blobs/sha256/"+piece(t, b, bigLayer).Digest.Encoded()))

	flipByte(t, dst.Path, header+20_000)
	wantFaults(t, dst, map[string]string{bigLayer: "damaged"})
	if result := put(t, b, dst); result.Copied.Blobs != 1 || !bytes.Equal(read(t, dst.Path), clean) {
		t.Errorf("the repair wrote %+v", result)
	}
	for want, damage := range map[string]func(){
		"cut short":         func() { must(t, os.Truncate(dst.Path, int64(header+20_000))) },
		"damaged near byte": func() { flipByte(t, dst.Path, header+3) },
	} {
		damage()
		_, err := bundle.Open(t.Context(), dst, bundle.OpenOptions{})
		wantError(t, err, dst.Path, want)
		put(t, b, dst)
		if !bytes.Equal(read(t, dst.Path), clean) {
			t.Errorf("%s: not repaired", want)
		}
	}
}

func TestDamagedSourceNeverReachesTheDestination(t *testing.T) {
	t.Parallel()
	b, src := oneBigLayer(t, 100_000), inTemp(t, "source")
	put(t, b, src)
	layer := piece(t, b, bigLayer).Digest
	flipByte(t, blobFile(src, layer), 99_999)
	f := newFront(t)
	for _, dst := range []bundle.Location{f.at("example", "v1"), inTemp(t, "out.tar"), inTemp(t, "out")} {
		_, err := mirror.Copy(t.Context(), open(t, src), dst, mirror.Options{})
		wantError(t, err, "reading "+bigLayer, "from the source", "damaged")
		wantAbsent(t, dst)
		put(t, b, dst)
		wantWhole(t, dst, b.Digest)
	}
}

func TestCancelledDownloadContinuesInTheNextRun(t *testing.T) {
	t.Parallel()
	const size = 2_000_000
	from, b := newFront(t), oneBigLayer(t, size)
	src := open(t, put(t, b, from.at("example", "v1")).Location)
	for _, rot := range []bool{false, true} {
		dst := inTemp(t, "out")
		ctx, cancel := context.WithCancel(t.Context())
		_, err := mirror.Copy(ctx, src, dst, mirror.Options{Progress: func(e bundle.Event) {
			if e.Offset > size/2 {
				cancel()
			}
		}})
		cancel()
		wantError(t, err, "canceled")
		wantAbsent(t, dst)
		if rot {
			flipByte(t, filepath.Join(dst.Path, ".ingest", piece(t, b, bigLayer).Digest.Encoded()), 1000)
		}
		var sent atomic.Int64
		from.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
			registry.ServeHTTP(&cutWriter{ResponseWriter: w, left: size, sent: &sent}, r)
		})
		put(t, src, dst)
		wantWhole(t, dst, b.Digest)
		from.use(nil)
		if !rot && sent.Load() > size*52/100 {
			t.Errorf("the second run read %d of %d bytes", sent.Load(), size)
		}
		if _, err := os.Stat(filepath.Join(dst.Path, ".ingest")); err == nil {
			t.Error("unfinished files are left")
		}
	}
}

func TestSigningDoesNotCarryDamageIntoANewArchive(t *testing.T) {
	t.Parallel()
	b, loc := oneBigLayer(t, 50_000), inTemp(t, "out.tar")
	put(t, b, loc)
	flipByte(t, loc.Path, bytes.Index(read(t, loc.Path), []byte("blobs/sha256/"+piece(t, b, bigLayer).Digest.Encoded()))+20_000)
	before := read(t, loc.Path)
	private, _ := registrytest.SigningKeys(t)
	_, err := open(t, loc).Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
	wantError(t, err, bigLayer, "damaged", "kubectl accel mirror")
	if !bytes.Equal(read(t, loc.Path), before) {
		t.Error("the archive was replaced")
	}
}
