package pack

import (
	"context"
	"io"
	"os"
	"sync"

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
	// fresh holds the path of each layer that this build has put into the cache, and that needs no second check there.
	fresh sync.Map
}

// open returns a layer's compressed bytes. It uses the cache only for a layer from a registry, and not at all if p is nil.
func (p *pulledLayers) open(ctx context.Context, layer v1.Layer, d digest.Digest) (io.ReadCloser, error) {
	if _, pulled := layer.(*remote.MountableLayer); p == nil || !pulled {
		return layer.Compressed()
	}
	if path, ok := p.fresh.Load(d); ok {
		return os.Open(path.(string))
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
		blob, err := p.cache.Put(d, func(file io.Writer) error {
			_, err := cache.Copy(ctx, io.MultiWriter(file, w), download)
			return err
		})
		if err == nil {
			p.fresh.Store(d, blob.Path)
		}
		w.CloseWithError(err)
	}()
	return r, nil
}
