package graph

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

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
// for them. It leaves out each one that fails: the walk then reads it again, and says what is wrong.
func (g *Graph) readAhead(ctx context.Context) (wait func() map[digest.Digest][]byte) {
	manifests := map[digest.Digest][]byte{}
	entries, room := g.Index.Manifests[1:], int64(blobstore.MaxMetadataSize)
	for _, entry := range entries {
		room -= entry.Size
	}
	if ctx.Value(walkAheadKey{}) == nil || room < 0 {
		entries = nil
	}
	wait = sync.OnceValue(func() map[digest.Digest][]byte {
		var mu sync.Mutex
		var group errgroup.Group
		group.SetLimit(blobstore.Lookups)
		for _, entry := range entries {
			group.Go(func() error {
				data, err := blobstore.ReadAll(registry.WithoutRetry(ctx), g.Source, entry, blobstore.MaxManifestSize)
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					manifests[entry.Digest] = data
				}
				return nil
			})
		}
		_ = group.Wait() // no error is returned
		return manifests
	})
	go wait()
	return wait
}
