package pack

import (
	"context"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

// pulledLayers keeps the layers that come from a registry, so that the SBOM and the copy share one download.
type pulledLayers struct {
	cache *cache.Cache
	// keeping is set while the SBOM is made. Nothing reads a layer after the copy, so the copy keeps none.
	keeping bool
}

// open returns a layer's compressed bytes. It uses the cache only for a layer from a registry, and not at all if p is nil.
func (p *pulledLayers) open(ctx context.Context, layer v1.Layer, d digest.Digest) (io.ReadCloser, error) {
	if _, pulled := layer.(*remote.MountableLayer); p == nil || !pulled {
		return layer.Compressed()
	}
	if blob, ok := p.cache.Get(ctx, d); ok {
		return os.Open(blob.Path)
	}
	download, err := layer.Compressed()
	if err != nil || !p.keeping {
		return download, err
	}
	// The reader gets the bytes as they arrive, and the end only when the cache has them.
	r, w := io.Pipe()
	go func() {
		defer download.Close()
		_, err := p.cache.Put(d, func(file io.Writer) error {
			_, err := cache.Copy(ctx, io.MultiWriter(file, w), download)
			return err
		})
		w.CloseWithError(err)
	}()
	return r, nil
}
