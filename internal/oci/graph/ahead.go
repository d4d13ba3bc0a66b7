package graph

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

type walkAheadKey struct{}

// WithWalkAhead returns a context for opening a bundle that is walked next. [Graph.ReadFiles] then reads
// the images' manifests beside the files, which saves the walk a round trip.
func WithWalkAhead(ctx context.Context) context.Context {
	return context.WithValue(ctx, walkAheadKey{}, true)
}

// readAhead starts to read the images' manifests if the context asks for that, and returns the function that waits
// for them. It reads one round of them, and leaves out each one that fails: the walk reads the rest, and says what is wrong.
func (g *Graph) readAhead(ctx context.Context) (wait func() map[digest.Digest][]byte) {
	manifests := map[digest.Digest][]byte{}
	room := int64(blobstore.MaxMetadataSize)
	var mu sync.Mutex
	var reading sync.WaitGroup
	for i, entry := range g.Index.Manifests[1:] {
		room -= entry.Size
		if ctx.Value(walkAheadKey{}) == nil || i == blobstore.Lookups || room < 0 {
			break
		}
		reading.Go(func() {
			if data, err := blobstore.ReadAll(registry.WithoutRetry(ctx), g.Source, entry, blobstore.MaxManifestSize); err == nil {
				mu.Lock()
				defer mu.Unlock()
				manifests[entry.Digest] = data
			}
		})
	}
	return func() map[digest.Digest][]byte {
		reading.Wait()
		return manifests
	}
}
