// Package sbom makes and finds a bundle's software bill of materials, an SPDX 2.3 document.
//
// The document depends only on the lock, the layers and this program. It cannot name the
// bundle's digest, since the lock holds the document's digest.
package sbom

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const (
	// maxSize bounds a document.
	maxSize = 64 << 20
	// maxScans is how many layers are read at once.
	maxScans = 8
)

// ErrAbsent reports a bundle that was built without an SBOM, or a copy that has lost it.
var ErrAbsent = errors.New("the bundle has no SBOM")

// image is one manifest of one of the lock's images.
type image struct {
	name, source, platform string
	manifest               ocispec.Descriptor
	layers                 []ocispec.Descriptor
}

// runs reports whether a node can run the image. The layers of other images are not read.
func (i image) runs() bool { return slices.Contains(recipe.Platforms(), i.platform) }

func imagesOf(lock *bundle.Lock) ([]image, error) {
	var images []image
	for _, locked := range lock.Images {
		var index ocispec.Index
		if err := json.Unmarshal(locked.Index, &index); err != nil {
			return nil, fmt.Errorf("image %s: %w", locked.Name, err)
		}
		for _, child := range index.Manifests {
			// BuildKit's attestations have the platform unknown/unknown, and hold no software.
			if child.Platform != nil && child.Platform.OS == "unknown" {
				continue
			}
			i := image{name: locked.Name, source: locked.Source, platform: "an unnamed platform", manifest: child}
			if child.Platform != nil {
				i.platform = child.Platform.OS + "/" + child.Platform.Architecture
			}
			images = append(images, i)
		}
	}
	return images, nil
}

// Make returns the SBOM for a lock. It reads from src the manifests, and the layers that scanner does not know yet.
func Make(ctx context.Context, lock *bundle.Lock, src blobstore.Source, scanner *catalog.Scanner) ([]byte, error) {
	images, err := imagesOf(lock)
	if err != nil {
		return nil, err
	}
	for n, i := range images {
		if images[n].layers, err = layersOf(ctx, src, i); err != nil {
			return nil, fmt.Errorf("image %s for %s: %w", i.name, i.platform, err)
		}
	}
	if err := scanAll(ctx, images, src, scanner); err != nil {
		return nil, err
	}
	d := newDraft(lock)
	for _, i := range images {
		found, err := scanner.Image(i.layers)
		if err != nil {
			return nil, err
		}
		d.addImage(i, found)
	}
	return encode(d.finish())
}

func layersOf(ctx context.Context, src blobstore.Source, i image) ([]ocispec.Descriptor, error) {
	if !i.runs() {
		return nil, nil
	}
	data, err := blobstore.ReadAll(ctx, src, i.manifest, blobstore.MaxManifestSize)
	if err != nil {
		return nil, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	if len(manifest.Layers) > graph.MaxEntries {
		return nil, fmt.Errorf("it has %d layers, and the limit is %d", len(manifest.Layers), graph.MaxEntries)
	}
	return manifest.Layers, nil
}

func scanAll(ctx context.Context, images []image, src blobstore.Source, scanner *catalog.Scanner) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxScans)
	seen := map[digest.Digest]bool{}
	for _, i := range images {
		for n, layer := range i.layers {
			if seen[layer.Digest] {
				continue
			}
			seen[layer.Digest] = true
			group.Go(func() error {
				if err := scanner.Scan(ctx, src, layer); err != nil {
					return fmt.Errorf("image %s for %s: reading layer %d (%.19s): %w", i.name, i.platform, n+1, layer.Digest, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// Stored returns the SBOM that b was built with, or [ErrAbsent]. It goes by the digest in the lock, since anyone
// who may push can add a referrer.
func Stored(ctx context.Context, b *bundle.Bundle) ([]byte, error) {
	locked, g := b.Lock.SBOM, graph.Of(b)
	if locked == nil {
		return nil, ErrAbsent
	}
	const advice = "mirror the bundle to this place again from a copy that you trust"
	blob := ocispec.Descriptor{MediaType: graph.MediaTypeSBOM, Digest: locked.Digest, Size: locked.Size}
	data, err := blobstore.ReadAll(ctx, g.Source, blob, maxSize)
	switch {
	case err == nil:
		return data, nil
	case errors.Is(err, blobstore.ErrDamaged):
		return nil, fmt.Errorf("its SBOM is not the one that its lock names (%s): %w; %s", locked.Digest, err, advice)
	case !errors.Is(err, blobstore.ErrNotFound):
		return nil, fmt.Errorf("reading its SBOM: %w", err)
	}
	tree, err := g.Walk(ctx)
	if err != nil {
		return nil, err
	}
	// A referrer that has lost its blob must not hide another one.
	lost := tree.SBOM()
	tree.Attachments = slices.DeleteFunc(tree.Attachments, func(p *blobstore.Piece) bool { return slices.Contains(lost, p) })
	if err := tree.CheckSBOM(); err != nil {
		return nil, fmt.Errorf("%w; %s, or remove that referrer", err, advice)
	}
	return nil, ErrAbsent
}

// WorkOut makes the SBOM of b from its layers. It leaves nothing on the disk.
func WorkOut(ctx context.Context, b *bundle.Bundle) ([]byte, error) {
	dir, err := os.MkdirTemp("", "kubectl-accel-sbom-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	scratch, err := cache.Open(dir)
	if err != nil {
		return nil, err
	}
	src := graph.Of(b).Source
	data, err := Make(ctx, &b.Lock, src, catalog.NewScanner(scratch, ""))
	if delta := src.Info().Delta; delta != nil && errors.Is(err, blobstore.ErrNotFound) {
		return nil, fmt.Errorf("it is a delta on top of %s, so it lacks layers that the SBOM needs; use the whole bundle", delta.Base)
	}
	return data, err
}
