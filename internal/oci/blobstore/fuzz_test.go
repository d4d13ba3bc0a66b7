package blobstore

import (
	"bytes"
	"errors"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func FuzzSubstitute(f *testing.F) {
	manifest := []byte(`{"schemaVersion":2,"config":{"mediaType":"application/vnd.docker.container.image.v1+json"},"layers":[{"size":1}]}`)
	f.Add(manifest)
	f.Add([]byte(`{"manifests":[{"mediaType":"` + mediaTypeDockerManifest + `"},{"mediaType":"a","platform":{"os":"linux"}}]}`))
	f.Add(substituteFor(NewPiece(mediaTypeDockerManifest, manifest, "").Descriptor).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, mediaType := range []string{mediaTypeDockerManifest, mediaTypeDockerList, ocispec.MediaTypeImageIndex} {
			p := NewPiece(mediaType, data, "")
			switch original, err := originalOf(p.Descriptor); {
			case err != nil && !errors.Is(err, ErrDamaged):
				t.Errorf("the error %v does not report damage", err)
			case err == nil && original.Digest != p.Digest && substituteFor(original).Digest != p.Digest:
				t.Errorf("it passes as the substitute of %s", original.Data)
			}
			substitute := substituteFor(p.Descriptor)
			if substitute == nil {
				continue
			}
			if back, err := originalOf(substitute.Descriptor); err != nil || !bytes.Equal(back.Data, data) || back.MediaType != mediaType {
				t.Errorf("the substitute of a %s gives back %q and %v", mediaType, back.Data, err)
			}
		}
	})
}
