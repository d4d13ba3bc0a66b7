package origin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

// addSaved adds to listed, the images of index.json, those that only manifest.json has. That file is all there is before
// Docker 25. Later releases may leave an image that was saved by digest or by ID out of index.json
// (https://github.com/moby/moby/issues/47210, https://github.com/moby/moby/issues/51389).
func (s store) addSaved(ctx context.Context, maker *layer.Maker, listed []*Found) ([]*Found, error) {
	entries, _, err := readJSON[tarball.Manifest](s, "manifest.json")
	if err != nil {
		return nil, err
	}
	if len(entries) > maxChildren {
		return nil, fmt.Errorf("manifest.json lists more than the limit of %d images", maxChildren)
	}
	byConfig := map[string]*Found{}
	for _, found := range listed {
		for _, child := range found.Children {
			// An image that cannot be read is reported if a build needs it.
			if config, err := child.configDigest(); err == nil {
				byConfig[blobName(config)] = found
			}
		}
	}
	var layers once.Map[layer.Layer] // a file may be listed any number of times
	for _, entry := range entries {
		if found := byConfig[path.Clean(entry.Config)]; found != nil {
			found.names = append(found.names, entry.RepoTags...)
			continue
		}
		child, err := s.savedImage(ctx, maker, entry, &layers)
		if err != nil {
			return nil, err
		}
		listed = append(listed, &Found{Where: s.where, names: entry.RepoTags, Children: []Child{child}})
	}
	return listed, nil
}

// savedImage makes a manifest for an entry of manifest.json, which has none. The library's own reader
// would compress each layer twice in every build, to bytes that change with the Go version.
func (s store) savedImage(ctx context.Context, maker *layer.Maker, entry tarball.Descriptor, layers *once.Map[layer.Layer]) (Child, error) {
	config, raw, err := readJSON[v1.ConfigFile](s, entry.Config)
	if err != nil {
		return Child{}, err
	}
	if len(config.RootFS.DiffIDs) != len(entry.Layers) || config.Platform() == nil {
		return Child{}, fmt.Errorf("%s is damaged: it has no platform, or other layers than manifest.json lists", entry.Config)
	}
	blob := v1.Descriptor{MediaType: types.OCIConfigJSON}
	if blob.Digest, blob.Size, err = v1.SHA256(bytes.NewReader(raw)); err != nil {
		return Child{}, err
	}
	load := sync.OnceValues(func() (v1.Image, error) {
		image := &storedImage{mediaType: types.OCIManifestSchema1, config: raw, layers: map[v1.Hash]layer.Layer{}}
		manifest := v1.Manifest{SchemaVersion: 2, MediaType: image.mediaType, Config: blob, Layers: []v1.Descriptor{}}
		for i, name := range entry.Layers {
			diff := config.RootFS.DiffIDs[i]
			l, err := layers.Do(diff.String()+name, func() (layer.Layer, error) { return s.savedLayer(ctx, maker, name, diff) })
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", s.where, name, err)
			}
			image.layers[l.Descriptor.Digest] = l
			manifest.Layers = append(manifest.Layers, l.Descriptor)
		}
		var err error
		if image.manifest, err = json.Marshal(manifest); err != nil {
			return nil, err
		}
		return partial.CompressedToImage(image)
	})
	return Child{Descriptor: v1.Descriptor{Platform: config.Platform()}, Image: load, config: blob.Digest}, nil
}

// savedLayer compresses what Docker saved as a plain tar, and keeps what other tools saved compressed.
func (s store) savedLayer(ctx context.Context, maker *layer.Maker, name string, diff v1.Hash) (layer.Layer, error) {
	l := layer.Layer{Diff: diff, Open: func() (io.ReadCloser, error) { return s.open(name) }}
	file, err := l.Open()
	if err != nil {
		return l, err
	}
	defer file.Close()
	r := bufio.NewReader(file)
	switch ext, err := unpack.LayerFormat(r); {
	case err != nil:
		return l, err
	case ext == ".gz":
		l.Descriptor.MediaType = types.OCILayer
	case ext == ".zst":
		l.Descriptor.MediaType = types.OCILayerZStd
	default:
		return maker.Compress(ctx, l)
	}
	sum, size, err := cache.Sum(ctx, r)
	if err != nil {
		return l, err
	}
	l.Descriptor.Size = size
	l.Descriptor.Digest, err = v1.NewHash(sum.String())
	return l, err
}
