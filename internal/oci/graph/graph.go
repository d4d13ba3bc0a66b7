package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Graph is a bundle's root in its store. It is fixed to one digest from the start.
type Graph struct {
	Source blobstore.Source
	// Root has its Data.
	Root  ocispec.Descriptor
	Index ocispec.Index
	// Files is set by [Graph.ReadFiles].
	Files Files

	artifact []byte
	// inline holds the content of the files, and of the manifests that were read ahead, by digest.
	inline map[digest.Digest][]byte
	images []imageIndex
	// sbom is the digest of the SBOM's blob, if the lock names one.
	sbom digest.Digest
}

// Files are what the bundle's artifact holds.
type Files struct {
	Lock, Recipe []byte
	Manifests    map[string][]byte
}

// lockFile has the fields of bundle.Lock that lead to pieces.
type lockFile struct {
	Images []imageIndex `json:"images"`
	SBOM   struct {
		Digest digest.Digest `json:"digest"`
	} `json:"sbom"`
}

// imageIndex has the fields of bundle.Image that are needed to put an image's index into a registry.
type imageIndex struct {
	Name      string        `json:"name"`
	Digest    digest.Digest `json:"digest"`
	MediaType string        `json:"mediaType"`
	Index     []byte        `json:"index"`
}

// Handle lets a public type carry a Graph, by embedding, without exporting it.
type Handle struct{ graph *Graph }

func (h *Handle) self() *Handle { return h }

type carrier interface{ self() *Handle }

// Of returns the graph that h carries, or nil.
func Of(h carrier) *Graph { return h.self().graph }

// Bind makes h carry g.
func Bind(h carrier, g *Graph) { h.self().graph = g }

// Load reads and checks the root index, and nothing under it.
func Load(ctx context.Context, src blobstore.Source) (*Graph, error) {
	root, err := src.Root(ctx)
	if err != nil {
		return nil, err
	}
	g := &Graph{Source: src, Root: root}
	if root.MediaType != ocispec.MediaTypeImageIndex || json.Unmarshal(root.Data, &g.Index) != nil || g.Name() == "" {
		return nil, fmt.Errorf("it is not a bundle but a plain %.80q; `kubectl accel build` makes bundles from images", root.MediaType)
	}
	format := g.Index.Annotations[AnnotationFormat]
	if version, err := strconv.Atoi(format); err != nil || version < 1 || version > FormatVersion {
		return nil, fmt.Errorf("it has format version %.20q, and this release reads up to %d: upgrade kubectl-accel", format, FormatVersion)
	}
	if count := len(g.Index.Manifests); count == 0 || count > MaxEntries {
		return nil, fmt.Errorf("its index has %d entries, and a bundle has 1 to %d", count, MaxEntries)
	}
	for _, entry := range g.Index.Manifests {
		if err := blobstore.CheckDescriptor(entry); err != nil {
			return nil, fmt.Errorf("its index: %w", err)
		}
		if !blobstore.IsManifest(entry.MediaType) || blobstore.IsIndex(entry.MediaType) {
			return nil, fmt.Errorf("its index lists %s, a %.80q, and a bundle lists image manifests only", entry.Digest, entry.MediaType)
		}
	}
	g.Root.ArtifactType = g.Index.ArtifactType
	return g, nil
}

// Name returns the bundle's name.
func (g *Graph) Name() string { return g.Index.Annotations[blobstore.AnnotationBundle] }

// Version returns the bundle's version.
func (g *Graph) Version() string { return g.Index.Annotations[ocispec.AnnotationVersion] }

// DefaultTag returns the version in a form that registries take as a tag.
func (g *Graph) DefaultTag() string {
	tag := regexp.MustCompile(`^\W|[^\w.-]`).ReplaceAllString(g.Version(), "_")
	if tag == "" {
		return "latest"
	}
	return fmt.Sprintf("%.128s", tag)
}

// ReadFiles reads the artifact, which is the first entry of the root.
func (g *Graph) ReadFiles(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	manifests := g.readAhead(ctx)
	data, err := blobstore.ReadAll(ctx, g.Source, g.Index.Manifests[0], blobstore.MaxManifestSize)
	if err != nil {
		return fmt.Errorf("the manifest of its files (%.19s): %w", g.Index.Manifests[0].Digest, err)
	}
	var artifact ocispec.Manifest
	if err := json.Unmarshal(data, &artifact); err != nil {
		return fmt.Errorf("the manifest of its files: %w", err)
	}
	if len(artifact.Layers) > MaxEntries {
		return fmt.Errorf("it has %d files, and the limit is %d", len(artifact.Layers), MaxEntries)
	}
	files := Files{Manifests: map[string][]byte{}}
	inline := map[digest.Digest][]byte{ocispec.DescriptorEmptyJSON.Digest: ocispec.DescriptorEmptyJSON.Data}
	room := int64(blobstore.MaxMetadataSize)
	for _, layer := range artifact.Layers {
		content := layer.Data
		if int64(len(content)) != layer.Size || digest.FromBytes(content) != layer.Digest {
			if content, err = blobstore.ReadAll(ctx, g.Source, layer, room); err != nil {
				return fmt.Errorf("its file %.80q: %w", layer.Annotations[ocispec.AnnotationTitle], err)
			}
		}
		room -= layer.Size
		inline[layer.Digest] = content
		switch layer.MediaType {
		case MediaTypeLock:
			files.Lock = content
		case MediaTypeRecipe:
			files.Recipe = content
		case MediaTypeManifests:
			files.Manifests[layer.Annotations[AnnotationWorkload]] = content
		}
	}
	if files.Lock == nil || files.Recipe == nil {
		return errors.New("the first entry of its index has no lock or no recipe")
	}
	if size := max(len(files.Lock), len(files.Recipe)); size > MaxJSONSize {
		return fmt.Errorf("its lock or recipe has %d bytes, and the limit is %d", size, MaxJSONSize)
	}
	var lock lockFile
	if err := json.Unmarshal(files.Lock, &lock); err != nil {
		return fmt.Errorf("its lock: %w", err)
	}
	images, err := g.readImages(lock)
	if err != nil {
		return fmt.Errorf("its lock: %w", err)
	}
	maps.Copy(inline, manifests())
	g.Files, g.artifact, g.inline, g.images, g.sbom = files, data, inline, images, lock.SBOM.Digest
	return nil
}

// readImages returns the indexes in the lock. It refuses one that lists a manifest that the root does not.
func (g *Graph) readImages(lock lockFile) ([]imageIndex, error) {
	if len(lock.Images) > MaxEntries {
		return nil, fmt.Errorf("it has %d images, and the limit is %d", len(lock.Images), MaxEntries)
	}
	entries := map[digest.Digest]ocispec.Descriptor{}
	for _, entry := range g.Index.Manifests {
		entries[entry.Digest] = entry
	}
	var images []imageIndex
	for _, image := range lock.Images {
		var index ocispec.Index
		if digest.FromBytes(image.Index) != image.Digest ||
			!blobstore.IsIndex(image.MediaType) || json.Unmarshal(image.Index, &index) != nil {
			return nil, fmt.Errorf("the index of image %.80q does not match its digest or type", image.Name)
		}
		for _, child := range index.Manifests {
			if entry, ok := entries[child.Digest]; !ok || entry.Size != child.Size || entry.MediaType != child.MediaType {
				return nil, fmt.Errorf("image %.80q names %.80q, which is not in the bundle", image.Name, child.Digest)
			}
		}
		// Trimming can leave an image with no platform, and so with nothing for a registry.
		if len(index.Manifests) > 0 {
			images = append(images, image)
		}
	}
	return images, nil
}

// Unindexed names the images that nodes cannot pull from the bundle's registry by
// the digest of their index, as after a copy by another tool. It takes only the
// right to pull. A bundle that is not in a registry has none.
func (g *Graph) Unindexed(ctx context.Context) ([]string, error) {
	if g.Source.Info().Location.Registry == "" {
		return nil, nil
	}
	var names []string
	for _, image := range g.images {
		err := g.Source.Stat(ctx, ocispec.Descriptor{MediaType: image.MediaType, Digest: image.Digest, Size: int64(len(image.Index))})
		if blobstore.IsLoss(err) {
			names = append(names, image.Name)
		} else if err != nil {
			return nil, fmt.Errorf("looking for the index of image %s: %w", text.Line(image.Name), err)
		}
	}
	return names, nil
}
