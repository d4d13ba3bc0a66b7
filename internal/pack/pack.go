// Package pack makes a bundle in memory, from images or from another bundle.
package pack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// maxInlineSize is how much of the files is repeated inside the artifact's
// manifest, which lets a bundle be opened and compared without reading a blob.
// In base64 it must stay below nginx's default limit of 1 MiB, since a manifest cannot be sent in chunks.
const maxInlineSize = 640 << 10

// epoch is the creation time of each manifest. Without one, oras-go stamps the current time.
const epoch = "1970-01-01T00:00:00Z"

// Contents is what goes into a bundle.
type Contents struct {
	// Recipe gives the bundle its name and version, and the platforms of which it claims those that work.
	Recipe *recipe.Recipe
	// Manifests holds multi-document YAML by workload name.
	Manifests map[string][]byte
	Images    []Image
	Packages  []bundle.Package
	HostFiles []bundle.HostFile
	Inputs    []bundle.Input
	// BuiltBy is the version of kubectl accel. Record says how it came by the inputs, and does not change the digest.
	BuiltBy string
	Record  buildrecord.Record
	// Scanner, if set, reads the layers for an SBOM.
	Scanner *catalog.Scanner
}

// Image is an image to pack. The fields but Index are those of [bundle.Image].
type Image struct {
	Name         string
	Source       string
	SourceDigest digest.Digest
	// Index lists image manifests. Layers are read for the SBOM and when a destination lacks them, perhaps more than once.
	Index v1.ImageIndex
}

// Bundle packs contents into a bundle that is ready for mirror.Copy.
func Bundle(ctx context.Context, contents Contents) (*bundle.Bundle, error) {
	b := &bundle.Bundle{Recipe: contents.Recipe, Manifests: contents.Manifests, Lock: bundle.Lock{
		Name:      contents.Recipe.Name,
		Version:   contents.Recipe.Version,
		Platforms: contents.Recipe.Platforms,
		Images:    []bundle.Image{},
		Packages:  contents.Packages,
		HostFiles: contents.HostFiles,
		Inputs:    contents.Inputs,
		BuiltBy:   contents.BuiltBy,
	}}
	src := newSource(nil)
	for _, image := range contents.Images {
		locked, err := src.addImage(image)
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", image.Name, err)
		}
		b.Lock.Images = append(b.Lock.Images, locked)
	}
	b.Lock.Platforms = b.Platforms()
	if len(b.Lock.Platforms) == 0 && len(contents.Recipe.Platforms) > 0 {
		return nil, fmt.Errorf("%s would provide no device on %s: its device plugin lacks an image there, "+
			"or a condition or a node selector rules it out; build for another platform",
			b.Lock.Name, strings.Join(contents.Recipe.Platforms, " or "))
	}
	if err := src.makeSBOM(ctx, &b.Lock, contents.Scanner); err != nil {
		return nil, err
	}
	b.Lock.FormatVersion = max(format.Of(b.Recipe), format.Of(&b.Lock), format.Of(&contents.Manifests))
	recipeJSON, err := json.Marshal(b.Recipe)
	if err != nil {
		return nil, err
	}
	if err := writeRoot(ctx, b, src, recipeJSON); err != nil {
		return nil, fmt.Errorf("packing the bundle: %w", err)
	}
	return b, src.attachRecord(ctx, contents.Record)
}

// writeRoot makes the artifact and the root from b's fields, and opens the result as any bundle is opened.
func writeRoot(ctx context.Context, b *bundle.Bundle, src *source, recipeJSON []byte) error {
	artifact, err := packArtifact(ctx, b, src, recipeJSON)
	if err != nil {
		return err
	}
	root := ocispec.Index{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageIndex,
		ArtifactType: graph.ArtifactType,
		Manifests:    []ocispec.Descriptor{artifact},
		Annotations: map[string]string{
			blobstore.AnnotationBundle: b.Lock.Name,
			ocispec.AnnotationVersion:  b.Lock.Version,
			graph.AnnotationFormat:     strconv.Itoa(b.Lock.FormatVersion),
		},
	}
	for _, image := range b.Lock.Images {
		var index ocispec.Index
		if err := json.Unmarshal(image.Index, &index); err != nil {
			return fmt.Errorf("image %s: %w", image.Name, err)
		}
		for _, child := range index.Manifests {
			if !slices.ContainsFunc(root.Manifests, func(entry ocispec.Descriptor) bool { return entry.Digest == child.Digest }) {
				root.Manifests = append(root.Manifests, ocispec.Descriptor{
					MediaType: child.MediaType, Digest: child.Digest, Size: child.Size, Platform: child.Platform,
					Annotations: map[string]string{graph.AnnotationImage: image.Name},
				})
			}
		}
	}
	data, err := json.Marshal(root)
	if err != nil {
		return err
	}
	src.root = blobstore.NewPiece(root.MediaType, data, "").Descriptor
	if err := src.attachSBOM(ctx, &b.Lock); err != nil {
		return err
	}
	g, err := graph.Load(ctx, src)
	if err != nil {
		return err
	}
	b.Digest = g.Root.Digest
	graph.Bind(b, g)
	return g.ReadFiles(ctx)
}

func packArtifact(ctx context.Context, b *bundle.Bundle, src *source, recipeJSON []byte) (ocispec.Descriptor, error) {
	lockJSON, err := json.Marshal(b.Lock)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	var layers []ocispec.Descriptor
	room := maxInlineSize
	add := func(mediaType, title string, data []byte) map[string]string {
		layer := blobstore.NewPiece(mediaType, data, title).Plain()
		layer.Annotations = map[string]string{ocispec.AnnotationTitle: title}
		src.held[layer.Digest] = data
		if len(data) <= room {
			layer.Data, room = data, room-len(data)
		}
		layers = append(layers, layer)
		return layer.Annotations
	}
	add(graph.MediaTypeLock, "lock.json", lockJSON)
	add(graph.MediaTypeRecipe, "recipe.json", recipeJSON)
	for _, name := range slices.Sorted(maps.Keys(b.Manifests)) {
		add(graph.MediaTypeManifests, "manifests/"+name+".yaml", b.Manifests[name])[graph.AnnotationWorkload] = name
	}
	packed, err := oras.PackManifest(ctx, src, oras.PackManifestVersion1_1, graph.ArtifactType, oras.PackManifestOptions{
		Layers:              layers,
		ManifestAnnotations: map[string]string{ocispec.AnnotationCreated: epoch},
	})
	packed.Annotations = nil
	return packed, err
}
