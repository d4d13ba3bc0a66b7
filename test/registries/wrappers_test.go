package registries_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

// built returns a bundle with an SBOM and a build record, as a build makes it.
func built(t *testing.T) *bundle.Bundle {
	contents, err := packtest.Contents(packtest.Options{Layers: 1, LayerSize: 100, Platforms: []string{"linux/amd64"}})
	must(t, err)
	contents.Record.Entries = []buildrecord.Entry{{Name: "driver.zip", Digest: digest.FromString("driver")}}
	scans, err := cache.Open(t.TempDir())
	must(t, err)
	contents.Scanner = catalog.NewScanner(scans, "test")
	b, err := pack.Bundle(t.Context(), contents)
	must(t, err)
	return b
}

// refusingText refuses each manifest that has one of the texts, while refuses returns true.
func refusingText(status int, code string, refuses func() bool, texts ...string) front.Front {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
				data, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(data))
				if refuses() && slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(data, []byte(text)) }) {
					front.Refuse(w, status, code, "not allowed")
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

func always() bool { return true }

func TestTheSBOMAndTheRecordPassARegistryThatRefusesThem(t *testing.T) {
	t.Parallel()
	b := built(t)
	file := put(t, b, archive(t)).Location
	key := sign(t, file)
	// From a registry, the referrers are first tried before their subject.
	sources := []*bundle.Bundle{open(t, file), open(t, put(t, open(t, file), behind(t)).Location)}
	for name, before := range map[string]front.Front{
		"no subject":      front.ECRRefusing(func(_ string, hasSubject bool) bool { return hasSubject }),
		"unknown types":   refusingText(http.StatusBadRequest, "MANIFEST_INVALID", always, graph.MediaTypeSBOM, buildrecord.MediaType),
		"one denied type": refusingText(http.StatusForbidden, "DENIED", always, buildrecord.MediaType),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, src := range sources {
				dst := behind(t, before)
				if warning := put(t, src, dst).Warning; !strings.HasPrefix(warning, "the registry refuses the SBOM") {
					t.Errorf("the warning is %q", warning)
				}
				wantIdle(t, src, dst)
				wantWhole(t, dst, b, key)
				want, _ := os.ReadFile(file.Path)
				if got, err := os.ReadFile(put(t, open(t, dst), archive(t)).Location.Path); err != nil || !bytes.Equal(got, want) {
					t.Errorf("the archive that comes back differs: %v", err)
				}
			}
		})
	}
}

// Without the referrers API, the second referrer moves the tag of the fallback index.
func TestTwoReferrersPassImmutableTags(t *testing.T) {
	t.Parallel()
	b, dst := built(t), behind(t, front.ImmutableTags(http.StatusBadRequest, "UNKNOWN", "Repository does not allow updating assets"))
	_, err := mirror.Copy(t.Context(), b, dst, mirror.Options{Concurrency: 1})
	must(t, err)
	wantIdle(t, b, dst)
	wantWhole(t, dst, b, sign(t, dst))
	wantReferrers(t, dst, b)
}

func TestAReferrerIsWrappedOnlyWhileItIsRefused(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	refuses := func() bool { return !upgraded.Load() }
	b, dst := built(t), behind(t, refusingText(http.StatusMethodNotAllowed, "UNSUPPORTED", refuses, `"subject"`))
	put(t, b, dst)
	// Readers compute a wrapper again, so one that changed would make those in users' registries unreadable.
	tree, err := graph.Of(b).Walk(t.Context())
	must(t, err)
	sbom := tree.SBOM()[0]
	wrapper := stored(t, dst.Name()+":"+blobstore.DigestTag(b.Digest, ".accel-referrer-"+sbom.Digest.Encoded()[:12]))
	if want := wantedWrapper(b, sbom); string(wrapper.Manifest) != want {
		t.Errorf("the wrapper is\n%s, want\n%s", wrapper.Manifest, want)
	}

	upgraded.Store(true)
	result, err := mirror.Copy(t.Context(), b, dst, mirror.Options{Recheck: true})
	must(t, err)
	if again := put(t, b, dst); result.Warning+again.Warning != "" {
		t.Errorf("the warnings are %q and %q", result.Warning, again.Warning)
	}
	wantReferrers(t, dst, b)
}

func wantedWrapper(b *bundle.Bundle, sbom *blobstore.Piece) string {
	return fmt.Sprintf(`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",`+
		`"artifactType":"application/vnd.kubectl-accel.bundle.v1","config":{"mediaType":"application/vnd.oci.empty.v1+json",`+
		`"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2,"data":"e30="},`+
		`"layers":[{"mediaType":"application/vnd.kubectl-accel.lock.v1+json","digest":%q,"size":%d}],"annotations":{`+
		`"kubectl-accel.dev/original":%q,"kubectl-accel.dev/original-type":"application/vnd.oci.image.manifest.v1+json"}}`,
		b.Lock.SBOM.Digest, b.Lock.SBOM.Size, base64.StdEncoding.EncodeToString(sbom.Data))
}

// hiding answers 404 for the manifest under a tag, once one is set, as if the registry had deleted it.
func hiding(tag *atomic.Pointer[string]) front.Front {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hidden := tag.Load(); hidden != nil && r.Method != http.MethodPut && strings.HasSuffix(r.URL.Path, *hidden) {
				front.Refuse(w, http.StatusNotFound, "MANIFEST_UNKNOWN", "")
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func TestTheSignatureOfARootWithASubstituteOutlivesItsTag(t *testing.T) {
	t.Parallel()
	var deleted atomic.Pointer[string]
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, hiding(&deleted), front.Zot())
	put(t, b, dst)
	first := sign(t, dst)
	deleted.Store(new(blobstore.DigestTag(b.Digest, ".sig")))
	wantWhole(t, dst, b, first)
	second := sign(t, dst)
	wantWhole(t, dst, b, first)
	wantWhole(t, put(t, open(t, dst), archive(t)).Location, b, second)
}

func TestVerifyNamesASubstituteWithNoSignature(t *testing.T) {
	t.Parallel()
	var deleted atomic.Pointer[string]
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, hiding(&deleted), front.Zot())
	put(t, b, dst)
	opts := bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: sign(t, dst)}}
	if report, err := bundle.Verify(t.Context(), dst, opts); err != nil || len(report.Unsigned) > 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
	manifest := b.Lock.Images[0].Platforms[0].Digest
	found, err := blobstore.FindSubstitutes(t.Context(), blobstore.Location(dst), registry.Options{}, []digest.Digest{manifest})
	must(t, err)
	deleted.Store(new(blobstore.DigestTag(found[manifest], ".sig")))
	report, err := bundle.Verify(t.Context(), dst, opts)
	if err != nil || !slices.Equal(report.Unsigned, []string{"substitute of plugin linux/amd64 manifest"}) {
		t.Errorf("got %+v, %v", report, err)
	}
}
