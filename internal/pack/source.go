package pack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// source serves a new bundle: its small pieces from memory, and its layers from their images or from an older bundle.
type source struct {
	root   ocispec.Descriptor
	held   map[digest.Digest][]byte
	layers map[digest.Digest]v1.Image
	older  blobstore.Source
	// attached lists the referrers of root that are made here.
	attached []blobstore.Attachment
	// pulled is nil unless an SBOM is made.
	pulled *pulledLayers
}

func newSource(older blobstore.Source) *source {
	return &source{held: map[digest.Digest][]byte{}, layers: map[digest.Digest]v1.Image{}, older: older}
}

func (s *source) hold(data []byte) digest.Digest {
	d := digest.FromBytes(data)
	s.held[d] = data
	return d
}

func (s *source) addImage(image Image) (bundle.Image, error) {
	locked := bundle.Image{Name: image.Name, Source: image.Source, SourceDigest: image.SourceDigest}
	mediaType, err := image.Index.MediaType()
	if err != nil {
		return locked, err
	}
	if locked.Index, err = image.Index.RawManifest(); err != nil {
		return locked, err
	}
	locked.MediaType, locked.Digest = string(mediaType), digest.FromBytes(locked.Index)
	index, err := image.Index.IndexManifest()
	if err != nil {
		return locked, err
	}
	for _, child := range index.Manifests {
		if !child.MediaType.IsImage() {
			return locked, fmt.Errorf("its index lists %s, a %s, and a bundle holds image manifests only: name the platforms to take",
				child.Digest, child.MediaType)
		}
		size, err := s.addManifest(image.Index, child.Digest)
		if err != nil {
			return locked, fmt.Errorf("%s: %w", child.Digest, err)
		}
		if child.Platform == nil {
			continue
		}
		// This leaves out attestations, and variants such as amd64/v3 that not every node can run.
		platform, err := recipe.ParsePlatform(path.Join(child.Platform.OS, child.Platform.Architecture, child.Platform.Variant))
		if err == nil && !slices.ContainsFunc(locked.Platforms, func(p bundle.ImagePlatform) bool { return p.Platform == platform }) {
			locked.Platforms = append(locked.Platforms, bundle.ImagePlatform{
				Platform: platform, Digest: digest.Digest(child.Digest.String()), Size: size,
			})
		}
	}
	return locked, nil
}

// addManifest returns the size of the manifest, its config and its layers.
func (s *source) addManifest(index v1.ImageIndex, hash v1.Hash) (int64, error) {
	image, err := index.Image(hash)
	if err != nil {
		return 0, err
	}
	raw, err := image.RawManifest()
	if err != nil {
		return 0, err
	}
	s.hold(raw)
	var manifest ocispec.Manifest
	if err := json.Unmarshal(raw, &manifest); err != nil {
		return 0, err
	}
	config, err := image.RawConfigFile()
	if err != nil {
		return 0, err
	}
	s.hold(config)
	size := int64(len(raw) + len(config))
	for _, layer := range manifest.Layers {
		s.layers[layer.Digest] = image
		size += layer.Size
	}
	return size, nil
}

// Push takes what oras-go packs.
func (s *source) Push(_ context.Context, desc ocispec.Descriptor, r io.Reader) error {
	data, err := content.ReadAll(r, desc)
	if err == nil {
		s.hold(data)
	}
	return err
}

// Info describes the older bundle's source, which has every piece that is not made here.
func (s *source) Info() blobstore.Info {
	if s.older == nil {
		return blobstore.Info{}
	}
	return s.older.Info()
}

func (s *source) Root(context.Context) (ocispec.Descriptor, error) { return s.root, nil }

func (s *source) Open(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if data, ok := s.held[desc.Digest]; ok {
		return io.NopCloser(bytes.NewReader(data[min(offset, int64(len(data))):])), nil
	}
	if image, ok := s.layers[desc.Digest]; ok {
		return s.openLayer(ctx, image, desc.Digest, offset)
	}
	if s.older != nil {
		return s.older.Open(ctx, desc, offset)
	}
	return nil, blobstore.ErrNotFound
}

func (s *source) openLayer(ctx context.Context, image v1.Image, d digest.Digest, offset int64) (io.ReadCloser, error) {
	layer, err := image.LayerByDigest(v1.Hash{Algorithm: d.Algorithm().String(), Hex: d.Encoded()})
	if err != nil {
		return nil, err
	}
	r, err := s.pulled.open(ctx, layer, d)
	if err != nil {
		return nil, err
	}
	if seeker, ok := r.(io.Seeker); ok {
		_, err = seeker.Seek(offset, io.SeekCurrent)
	} else {
		_, err = io.CopyN(io.Discard, r, offset)
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

func (s *source) Stat(ctx context.Context, desc ocispec.Descriptor) error {
	r, err := s.Open(ctx, desc, 0)
	if err != nil {
		return err
	}
	return r.Close()
}

// Attachments returns the referrers that are made here, and the older bundle's attachments to the manifests that both bundles have.
func (s *source) Attachments(ctx context.Context, subjects []ocispec.Descriptor) ([]blobstore.Attachment, error) {
	var own []blobstore.Attachment
	if slices.ContainsFunc(subjects, func(subject ocispec.Descriptor) bool { return subject.Digest == s.root.Digest }) {
		own = slices.Clone(s.attached)
	}
	if s.older == nil {
		return own, nil
	}
	older, err := s.older.Attachments(ctx, subjects)
	return append(own, older...), err
}

// Close does nothing, since the caller owns the older bundle.
func (*source) Close() {}
