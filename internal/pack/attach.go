package pack

import (
	"context"
	"encoding/json"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
)

// maxInlineReferrer is the size up to which a referrer's file is repeated inside its manifest, where reading it takes no request.
const maxInlineReferrer = 64 << 10

// attach adds a referrer of the root that holds one file. The root must have been written.
func (s *source) attach(ctx context.Context, mediaType, title string, data []byte) error {
	layer := ocispec.Descriptor{
		MediaType: mediaType, Digest: s.hold(data), Size: int64(len(data)), Annotations: map[string]string{ocispec.AnnotationTitle: title},
	}
	if len(data) <= maxInlineReferrer {
		layer.Data = data
	}
	packed, err := oras.PackManifest(ctx, s, oras.PackManifestVersion1_1, mediaType, oras.PackManifestOptions{
		Subject:             &ocispec.Descriptor{MediaType: s.root.MediaType, Digest: s.root.Digest, Size: s.root.Size},
		Layers:              []ocispec.Descriptor{layer},
		ManifestAnnotations: map[string]string{ocispec.AnnotationCreated: epoch},
	})
	if err == nil {
		s.attached = append(s.attached, blobstore.Attachment{Descriptor: packed, Subject: s.root.Digest})
	}
	return err
}

func (s *source) attachRecord(ctx context.Context, record buildrecord.Record) error {
	if len(record.Entries) == 0 {
		return nil
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.attach(ctx, buildrecord.MediaType, "build.json", data)
}

// keepRecords attaches the build records of the bundle that was trimmed. They stay true of what is left.
func (s *source) keepRecords(ctx context.Context, older *graph.Graph) error {
	tree, err := older.Walk(ctx)
	if err != nil {
		return err
	}
	for _, p := range buildrecord.In(tree) {
		record, err := buildrecord.Read(ctx, p)
		if err == nil {
			err = s.attachRecord(ctx, record)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
	}
	return nil
}
