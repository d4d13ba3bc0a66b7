package mirror_test

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// withRecord returns a release that has a build record and an SBOM, as a build makes it. All releases share their agent.
func withRecord(t *testing.T, version string) *bundle.Bundle {
	contents, err := packtest.Contents(packtest.Options{Version: version, LayerSize: 100, Platforms: []string{"linux/amd64"}})
	must(t, err)
	contents.Record.Entries = []buildrecord.Entry{{Name: "driver.zip", Digest: digest.FromString("driver")}}
	scans, err := cache.Open(t.TempDir())
	must(t, err)
	contents.Scanner = catalog.NewScanner(scans, "test")
	b, err := pack.Bundle(t.Context(), contents)
	must(t, err)
	return b
}

func verifyWith(t *testing.T, loc bundle.Location, public []byte) *bundle.Report {
	t.Helper()
	report, err := bundle.Verify(t.Context(), loc, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: public}})
	must(t, err)
	return report
}

func wantAllSigned(t *testing.T, loc bundle.Location, keys ...[]byte) {
	t.Helper()
	for _, key := range keys {
		if report := verifyWith(t, loc, key); len(report.Faults)+len(report.Unsigned) > 0 {
			t.Errorf("%s: got %+v", loc, report)
		}
	}
}

func signatureTag(subject digest.Digest) string { return blobstore.DigestTag(subject, ".sig") }

func TestBundlesThatShareAnImageKeepEachOthersSignatures(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	private, public := registrytest.SigningKeys(t)
	archives := map[string]bundle.Location{}
	for _, version := range []string{"1", "2", "3"} {
		archives[version] = put(t, withRecord(t, version), inTemp(t, "a.tar")).Location
	}
	signWith(t, archives["1"], bundle.SignOptions{PrivateKey: private})
	other := sign(t, archives["2"])
	signWith(t, archives["3"], bundle.SignOptions{PrivateKey: private})
	for version, archive := range archives {
		put(t, open(t, archive), f.at("example", version))
	}
	f.use(nil)
	for version, key := range map[string][]byte{"1": public, "2": other, "3": public} {
		put(t, open(t, archives[version]), f.at("example", version))
		wantAllSigned(t, f.at("example", version), key)
	}
	if writes := f.seen(`^(PUT|POST) `); len(writes) > 0 {
		t.Errorf("a second run wrote %q", writes)
	}
	// The agent's index and its manifest have one signature for each key, not for each release.
	if got, alone := summarize(t, open(t, f.at("example", "1"))), summarize(t, open(t, archives["1"])); got.Signatures != 1 ||
		got.ImageSignatures != alone.ImageSignatures+2 {
		t.Errorf("got %d and %d signatures, and the archive has %d of images", got.Signatures, got.ImageSignatures, alone.ImageSignatures)
	}
	if _, err := bundle.Open(t.Context(), f.at("example", "2"), bundle.OpenOptions{PublicKey: public}); !errors.Is(err, bundle.ErrUntrusted) {
		t.Errorf("a signed agent makes its bundle trusted: %v", err)
	}
}

func TestSignaturesReachADestinationThatHasTheBundleWithout(t *testing.T) {
	t.Parallel()
	old, next, f := withRecord(t, "1"), withRecord(t, "2"), newFront(t)
	delta := put(t, next, inTemp(t, "delta.tar"), mirror.Options{Since: summarize(t, old), Split: 9000}).Location
	public := sign(t, delta)
	for _, dst := range []bundle.Location{f.at("example", "v2"), inTemp(t, "site.tar"), inTemp(t, "site")} {
		put(t, next, dst)
		put(t, open(t, delta), dst)
		wantAllSigned(t, dst, public)
	}
	put(t, old, f.at("base", "v1"))
	wantAllSigned(t, put(t, open(t, delta), f.at("base", "v2")).Location, public)
}

func TestSignFinishesAnInterruptedRunAndThenWritesNothing(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	loc := put(t, withRecord(t, "1"), f.at("example", "v1")).Location
	earlier := sign(t, loc)
	private, public := registrytest.SigningKeys(t)
	opts := bundle.SignOptions{PrivateKey: private, Registry: bundle.RegistryOptions{Retries: -1}}
	var written atomic.Int32
	f.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".sig") && written.Add(1) > 3 {
			refuse(w, http.StatusServiceUnavailable, "UNAVAILABLE", "")
		} else {
			registry.ServeHTTP(w, r)
		}
	})
	_, err := open(t, loc).Sign(t.Context(), opts)
	wantError(t, err, "503")
	f.use(nil)
	signWith(t, loc, opts)
	wantAllSigned(t, loc, earlier, public)

	f.use(nil)
	if added, err := open(t, loc).Sign(t.Context(), opts); added || err != nil || len(f.seen(`^(PUT|POST) `)) > 0 {
		t.Errorf("got %v, %v and the writes %q", added, err, f.seen(`^(PUT|POST) `))
	}
}

func TestTrimmedBundleGetsTheSignaturesThatItLacks(t *testing.T) {
	t.Parallel()
	full := put(t, packtest.Bundle(t, packtest.Options{Layers: 1}), inTemp(t, "full.tar")).Location
	private, public := registrytest.SigningKeys(t)
	signWith(t, full, bundle.SignOptions{PrivateKey: private})
	trimmed := put(t, open(t, full), inTemp(t, "arm.tar"), mirror.Options{Platforms: []string{"arm64"}}).Location
	signWith(t, trimmed, bundle.SignOptions{PrivateKey: private})
	wantAllSigned(t, trimmed, public)
}

func TestFaultyImageSignatureIsNamedAndSignRepairsIt(t *testing.T) {
	t.Parallel()
	loc := put(t, withRecord(t, "1"), inTemp(t, "out")).Location
	private, public := registrytest.SigningKeys(t)
	signWith(t, loc, bundle.SignOptions{PrivateKey: private})
	for name, unsigned := range map[string]string{
		"cosign sig of plugin index manifest":           "plugin index",
		"cosign sig of accel-agent linux/amd64 layer 1": "accel-agent linux/amd64 manifest",
	} {
		flipByte(t, blobFile(loc, piece(t, open(t, loc), name).Digest), 20)
		wantFaults(t, loc, map[string]string{name: "damaged"})
		if got := verifyWith(t, loc, public).Unsigned; !slices.Equal(got, []string{unsigned}) {
			t.Errorf("with a damaged %s, %q are unsigned", name, got)
		}
		signWith(t, loc, bundle.SignOptions{PrivateKey: private})
		wantAllSigned(t, loc, public)
	}
}

func TestSignatureOfAnImageIsNotThatOfABundle(t *testing.T) {
	t.Parallel()
	b, loc := withRecord(t, "1"), newFront(t).at("example", "v1")
	put(t, b, loc)
	public := sign(t, loc)
	image, agent := b.Lock.Images[0].Digest, b.Lock.Images[1].Digest
	_, err := oras.Tag(t.Context(), repository(t, loc), signatureTag(image), signatureTag(agent))
	must(t, err)
	if got := verifyWith(t, loc, public).Unsigned; !slices.Equal(got, []string{"accel-agent index"}) {
		t.Errorf("%q are unsigned", got)
	}
	_, err = oras.Tag(t.Context(), repository(t, loc), signatureTag(image), signatureTag(b.Digest))
	must(t, err)
	if _, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{PublicKey: public}); !errors.Is(err, bundle.ErrUntrusted) {
		t.Errorf("an image's signature passes for the bundle's: %v", err)
	}

	// A vendor's index keeps its bytes, so it can have the annotations of a root.
	contents, err := packtest.Contents(packtest.Options{Layers: 1})
	must(t, err)
	contents.Images[0].Index = mutate.Annotations(contents.Images[0].Index, map[string]string{blobstore.AnnotationBundle: "x"}).(v1.ImageIndex)
	marked, err := pack.Bundle(t.Context(), contents)
	must(t, err)
	archive := put(t, marked, inTemp(t, "a.tar")).Location
	before := read(t, archive.Path)
	private, _ := registrytest.SigningKeys(t)
	_, err = open(t, archive).Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
	wantError(t, err, "plugin index", `is marked as the bundle "x"`)
	if !bytes.Equal(read(t, archive.Path), before) {
		t.Error("the archive has changed")
	}
}

func TestSignLeavesTheReferrersOfOthersUnsigned(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), withRecord(t, "1")
	loc := put(t, b, f.at("example", "v1")).Location
	note := attach(t, loc, b.Digest, "added by someone who may push")
	wantAllSigned(t, loc, sign(t, loc))
	// These are the root, its files, two indexes, two platform manifests, the SBOM and the build record.
	if signed := f.seen(`^PUT .*\.sig$`); len(signed) != 8 || len(f.seen(`^PUT .*`+signatureTag(note))) > 0 {
		t.Errorf("signed %q", signed)
	}
}

func TestSignaturesAreNotAskedForAttachments(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), withRecord(t, "1")
	loc := put(t, b, f.at("example", "v1")).Location
	sign(t, loc)
	manifest := piece(t, open(t, loc), "cosign sig of plugin index manifest")
	f.use(nil)
	put(t, open(t, loc), inTemp(t, "a.tar"))
	if asked := f.seen(manifest.Digest.Encoded() + "|" + manifest.Children[0].Digest.Encoded()); len(asked) > 0 {
		t.Errorf("a signature's manifest and config cost the requests %q", asked)
	}
}
