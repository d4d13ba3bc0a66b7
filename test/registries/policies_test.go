package registries_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	orasremote "oras.land/oras-go/v2/registry/remote"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

// pull reads an image with its layers, as a build reads a base image.
func pull(t *testing.T, opts registry.Options, repository string, image digest.Digest) error {
	client, err := registry.New(opts)
	must(t, err)
	defer client.Close()
	ref, err := name.NewDigest(repository + "@" + image.String())
	must(t, err)
	pulled, err := remote.Image(ref, client.RemoteOptions(t.Context())...)
	if err != nil {
		return err
	}
	return readLayers(pulled)
}

// withReferrer returns the bundle in a plain registry, with a referrer as oras attaches one.
func withReferrer(t *testing.T, b *bundle.Bundle) bundle.Location {
	loc := put(t, b, behind(t)).Location
	repo, err := orasremote.NewRepository(loc.Name())
	must(t, err)
	repo.PlainHTTP, repo.SkipReferrersGC, repo.Client = true, true, http.DefaultClient
	root, err := repo.Resolve(t.Context(), b.Digest.String())
	must(t, err)
	_, err = oras.PackManifest(t.Context(), repo, oras.PackManifestVersion1_1, "application/vnd.example.note",
		oras.PackManifestOptions{Subject: &root})
	must(t, err)
	return loc
}

func TestHarborsContentTrust(t *testing.T) {
	t.Parallel()
	b, dst := small(t, packtest.Options{}), behind(t, front.HarborContentTrust())
	file := put(t, b, archive(t)).Location
	put(t, b, dst)
	put(t, b, dst)
	_, err := bundle.Open(t.Context(), dst, bundle.OpenOptions{})
	wantError(t, err, "not signed by cosign", "`kubectl accel sign` on its archive")
	wantError(t, pull(t, registry.Options{}, dst.Name(), b.Lock.Images[0].Digest), "a cosign signature of their own")

	key := sign(t, file)
	put(t, open(t, file), dst)
	wantIdle(t, open(t, file), dst)
	wantWhole(t, dst, b, key)
	wantWhole(t, dst, b, sign(t, dst))
	_, err = open(t, dst).Inspect(t.Context())
	must(t, err)
	for _, image := range b.Lock.Images {
		must(t, pull(t, registry.Options{}, dst.Name(), image.Digest))
	}
	wantWhole(t, put(t, open(t, dst), archive(t)).Location, b, key)
}

func TestHarborsVulnerabilityPolicy(t *testing.T) {
	t.Parallel()
	const rest = ` cannot be pulled due to configured policy in 'Prevent images with vulnerability severity of "High" or higher from running.'`
	b := small(t, packtest.Options{})
	for message, cause := range map[string]string{
		"current image without vulnerability scanning":                  "only images that it has scanned",
		`current image with "Pending" status of vulnerability scanning`: "wait until the scan ends",
		"current image with 3 vulnerabilities":                          "CVE allowlist",
	} {
		dst := behind(t, front.HarborVulnerable(message+rest, b.Lock.Images[0].Platforms[0].Digest.String()))
		put(t, b, dst)
		wantIdle(t, b, dst)
		_, inspecting := open(t, dst).Inspect(t.Context())
		_, verifying := bundle.Verify(t.Context(), dst, bundle.VerifyOptions{})
		for _, err := range []error{inspecting, verifying, tryPut(t, open(t, dst), archive(t))} {
			wantError(t, err, "plugin linux/amd64", cause)
		}
	}
}

func TestImmutableTags(t *testing.T) {
	t.Parallel()
	b, next := small(t, packtest.Options{Docker: true}), small(t, packtest.Options{Version: "2.0", Docker: true})
	for product, before := range map[string]front.Front{
		"Harbor": front.ImmutableTags(http.StatusPreconditionFailed, "PRECONDITION", "configured as immutable"),
		"ECR":    front.ImmutableTags(http.StatusBadRequest, "TAG_INVALID", "The image tag already exists and cannot be overwritten"),
		"Nexus":  front.ImmutableTags(http.StatusBadRequest, "UNKNOWN", "Repository does not allow updating assets"),
	} {
		t.Run(product, func(t *testing.T) {
			dst := behind(t, before)
			put(t, b, dst)
			wantIdle(t, b, dst)
			wantError(t, tryPut(t, next, dst), "the tag v1", "immutable there", "use a new one")
			key := sign(t, dst)
			private, _ := registrytest.SigningKeys(t)
			_, err := open(t, dst).Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
			wantError(t, err, "Exempt sha256-*")
			wantWhole(t, dst, b, key)
		})
	}
}

func TestRefusalsWith404And405(t *testing.T) {
	t.Parallel()
	src := open(t, withReferrer(t, small(t, packtest.Options{})))
	for cause, before := range map[string]front.Front{
		"rejects this referrer": front.ECRRefusing(func(_ string, hasSubject bool) bool { return hasSubject }),
		"takes OCI indexes":     front.ECRRefusing(func(mediaType string, _ bool) bool { return mediaType == ocispec.MediaTypeImageIndex }),
		"read-only":             front.Answering("^(POST|PUT) ", http.StatusMethodNotAllowed, "UNSUPPORTED", ""),
		"create-repository --repository-name accel/example": front.Answering("", http.StatusNotFound, "NAME_UNKNOWN", "does not exist"),
	} {
		err := tryPut(t, src, behind(t, before))
		wantError(t, err, cause)
		if err != nil && cause != "read-only" && strings.Contains(err.Error(), "read-only") {
			t.Errorf("the registry is called read-only: %v", err)
		}
	}
	_, err := bundle.Open(t.Context(), behind(t, front.Answering("", http.StatusNotFound, "NAME_UNKNOWN", "")), bundle.OpenOptions{})
	wantError(t, err, "has no repository accel/example")
}

func TestEveryWayToSayThatThereIsNoReferrersAPI(t *testing.T) {
	t.Parallel()
	src := open(t, withReferrer(t, small(t, packtest.Options{})))
	for _, status := range []int{http.StatusUnsupportedMediaType, http.StatusNotImplemented} {
		dst := behind(t, front.Answering("/referrers/", status, "UNKNOWN", ""))
		put(t, src, dst)
		wantIdle(t, src, dst)
		wantWhole(t, dst, src, sign(t, dst))
		wantReferrers(t, dst, src)
	}
}

// wantReferrers checks that a location has as many referrers as the bundle that was copied there.
func wantReferrers(t *testing.T, loc bundle.Location, src *bundle.Bundle) {
	t.Helper()
	want, err := src.Inspect(t.Context())
	must(t, err)
	got, err := open(t, loc).Inspect(t.Context())
	must(t, err)
	if got.Referrers != want.Referrers || got.Referrers == 0 {
		t.Errorf("%s has %d referrers, want %d", loc, got.Referrers, want.Referrers)
	}
}
