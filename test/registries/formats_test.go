package registries_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

// readLayers reads each layer to its end, where the library checks its digest.
func readLayers(image v1.Image) error {
	layers, err := image.Layers()
	for _, layer := range layers {
		content, err := layer.Compressed()
		if err != nil {
			return err
		}
		defer content.Close()
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
	}
	return err
}

func TestRegistriesThatRefuseDockersFormatKeepDigestAndSignatures(t *testing.T) {
	t.Parallel()
	b, next := small(t, packtest.Options{Docker: true}), small(t, packtest.Options{Docker: true, Version: "2.0"})
	file := put(t, open(t, withReferrer(t, b)), archive(t)).Location
	key, src := sign(t, file), open(t, file)
	for warning, before := range map[string]front.Front{
		"refuses an OCI index": front.Quay(), "which are signed too": front.Zot(),
	} {
		t.Run(warning, func(t *testing.T) {
			t.Parallel()
			dst := behind(t, before)
			if result := put(t, src, dst); result.Digest != b.Digest || !strings.Contains(result.Warning, warning) {
				t.Errorf("got %+v", result)
			}
			wantIdle(t, src, dst)
			wantWhole(t, dst, b, key)
			wantReferrers(t, dst, src)

			back := put(t, open(t, bundle.Location{Registry: dst.Registry, Repository: dst.Repository, Digest: b.Digest}), archive(t))
			before, _ := os.ReadFile(file.Path)
			if after, err := os.ReadFile(back.Location.Path); err != nil || !bytes.Equal(before, after) {
				t.Errorf("the archive that comes back differs: %v", err)
			}
			wantWhole(t, dst, b, sign(t, dst))

			old, err := open(t, dst).Inspect(t.Context())
			must(t, err)
			delta, err := mirror.Copy(t.Context(), next, archive(t), mirror.Options{Since: old})
			must(t, err)
			put(t, open(t, delta.Location), dst)
			wantWhole(t, dst, next, nil)
		})
	}
}

// Readers compute a substitute again, so one that changed would make those in users' registries unreadable.
func TestSubstitutesKeepTheirBytes(t *testing.T) {
	t.Parallel()
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, front.Zot())
	put(t, b, dst)
	image := b.Lock.Images[0]
	index, manifest := image.Digest, image.Platforms[0].Digest
	found, err := blobstore.FindSubstitutes(t.Context(), blobstore.Location(dst), registry.Options{}, []digest.Digest{index, manifest})
	must(t, err)
	if found[index] != "sha256:da8baea24a47826733836601291f84033c5c6b77529c757f02dc5228275e029d" ||
		found[manifest] != "sha256:189661725e2df617eb3ca18a9fb238c59f85efb80323af0d9f09a07a00ec4391" {
		t.Errorf("the index has the substitute %s, and the manifest %s", found[index], found[manifest])
	}
	must(t, pull(t, registry.Options{}, dst.Name(), found[manifest]))
}

// stored returns what other tools see under a tag.
func stored(t *testing.T, tag string) *remote.Descriptor {
	ref, err := name.NewTag(tag)
	must(t, err)
	desc, err := remote.Get(ref, remote.WithContext(t.Context()))
	must(t, err)
	return desc
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func TestASubstituteWithOtherLayersIsDamaged(t *testing.T) {
	t.Parallel()
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, front.Zot())
	put(t, b, dst)
	manifest := b.Lock.Images[0].Platforms[0].Digest
	tag, err := name.NewTag(dst.Name() + ":" + blobstore.DigestTag(manifest, ".accel"))
	must(t, err)
	must(t, remote.Put(tag, rawManifest(bytes.Replace(stored(t, tag.String()).Manifest, []byte("tar+gzip"), []byte("tar+zstd"), 1))))

	_, err = blobstore.FindSubstitutes(t.Context(), blobstore.Location(dst), registry.Options{}, []digest.Digest{manifest})
	wantError(t, err, "does not match the manifest that it carries")
	if report, err := bundle.Verify(t.Context(), dst, bundle.VerifyOptions{}); err != nil || len(report.Faults) != 1 {
		t.Errorf("got %+v, %v", report, err)
	}
	put(t, b, dst)
	wantWhole(t, dst, b, nil)
}

func TestARecheckPutsInTheOriginalsOnceTheRegistryTakesThem(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	b, dst := small(t, packtest.Options{Docker: true}), behind(t, func(registry http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if upgraded.Load() {
				registry.ServeHTTP(w, r)
			} else {
				front.Zot()(registry).ServeHTTP(w, r)
			}
		})
	})
	put(t, b, dst)
	substitute := dst
	substitute.Digest = digest.Digest(stored(t, dst.String()).Digest.String())
	_, err := bundle.Open(t.Context(), substitute, bundle.OpenOptions{})
	wantError(t, err, "digest of a substitute", b.Digest.String())

	upgraded.Store(true)
	result, err := mirror.Copy(t.Context(), b, dst, mirror.Options{Recheck: true})
	must(t, err)
	if tagged := stored(t, dst.String()).Digest.String(); tagged != b.Digest.String() || result.Warning != "" {
		t.Errorf("the tag names %s, and the warning is %q", tagged, result.Warning)
	}
	must(t, pull(t, registry.Options{}, dst.Name(), b.Lock.Images[0].Digest))
}
