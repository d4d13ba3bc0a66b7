package source

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// noteSubstitutes records in src what pods must name, where the repository holds substitutes for manifests in Docker's format.
// It sends no request for a bundle that has only OCI images.
func noteSubstitutes(ctx context.Context, src *record.Source, at bundle.Location, req Request) error {
	var indexes, manifests []digest.Digest
	for _, image := range req.Bundle.Lock.Images {
		before := len(manifests)
		for _, platform := range image.Platforms {
			if slices.ContainsFunc(graph.Of(req.Bundle).Index.Manifests, func(entry ocispec.Descriptor) bool {
				return entry.Digest == platform.Digest && blobstore.IsDockerFormat(entry.MediaType)
			}) {
				manifests = append(manifests, platform.Digest)
			}
		}
		if len(manifests) > before || blobstore.IsDockerFormat(image.MediaType) {
			indexes = append(indexes, image.Digest)
		}
	}
	if len(indexes) == 0 {
		return nil
	}
	found, err := blobstore.FindSubstitutes(ctx, blobstore.Location(at), registry.Options(req.Registry), slices.Concat(indexes, manifests))
	if err != nil {
		return err
	}
	for _, image := range req.Bundle.Lock.Images {
		if found[image.Digest] != "" && !slices.Contains(src.Unindexed, image.Name) {
			src.Unindexed = append(src.Unindexed, image.Name)
		}
	}
	for _, manifest := range manifests {
		if found[manifest] == "" {
			continue
		}
		if src.Substitutes == nil {
			src.Substitutes = map[string]string{}
		}
		src.Substitutes[manifest.String()] = found[manifest].String()
	}
	return nil
}
