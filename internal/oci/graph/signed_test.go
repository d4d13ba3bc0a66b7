package graph

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

func TestOnlyOurOwnReferrersAreSigned(t *testing.T) {
	root := blobstore.NewPiece(ocispec.MediaTypeImageIndex, []byte("root"), "")
	sbom := ocispec.Descriptor{MediaType: "application/spdx+json", Digest: digest.FromString("sbom")}
	record := ocispec.Descriptor{MediaType: MediaTypeBuildRecord, Digest: digest.FromString("record")}
	other := ocispec.Descriptor{MediaType: sbom.MediaType, Digest: digest.FromString("other")}
	empty, runnable := ocispec.DescriptorEmptyJSON, ocispec.DescriptorEmptyJSON
	runnable.MediaType = ocispec.MediaTypeImageConfig
	manifest := func(config ocispec.Descriptor, layers ...ocispec.Descriptor) string {
		data, err := json.Marshal(ocispec.Manifest{Config: config, Layers: layers})
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for name, c := range map[string]struct {
		data   string
		signed bool
	}{
		"the lock's SBOM":    {manifest(empty, sbom), true},
		"a build record":     {manifest(empty, record), true},
		"another SBOM":       {manifest(empty, other), false},
		"a second layer":     {manifest(empty, sbom, other), false},
		"an image's config":  {manifest(runnable, record), false},
		"also an index":      {strings.Replace(manifest(empty, sbom), "{", `{"manifests":[],`, 1), false},
		"a key stands twice": {strings.Replace(manifest(empty, sbom), "{", `{"layers":[],`, 1), false},
	} {
		p := blobstore.NewPiece(ocispec.MediaTypeImageManifest, []byte(c.data), name)
		p.Subject = root.Digest
		tree := &Tree{Root: root, Attachments: []*blobstore.Piece{p}, graph: &Graph{sbom: sbom.Digest}}
		if got := slices.Contains(tree.Covered(), p); got != c.signed {
			t.Errorf("%s: signed is %v", name, got)
		}
	}
}
