package pack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// annotationAttests, on an entry of an index, names the manifest that a BuildKit attestation is about.
const annotationAttests = "vnd.docker.reference.digest"

// Trim returns a bundle with only the given platforms, which reads its layers
// from b. The agent keeps all of its own, so that every node can be surveyed.
// An image that has none of the platforms stays in the lock with an empty
// index, and nodes that need it are skipped. If nothing is dropped, Trim returns b.
func Trim(ctx context.Context, b *bundle.Bundle, platforms []string) (*bundle.Bundle, error) {
	keep, served := map[string]bool{}, b.Platforms()
	for _, given := range platforms {
		platform, err := recipe.ParsePlatform(given)
		if err != nil || !slices.Contains(served, platform) {
			return nil, fmt.Errorf("the bundle has no platform %q: it has %s", given, strings.Join(served, ", "))
		}
		keep[platform] = true
	}
	g := graph.Of(b)
	trimmed := &bundle.Bundle{Recipe: b.Recipe, Manifests: b.Manifests, Lock: b.Lock}
	lock := &trimmed.Lock
	lock.Platforms = slices.DeleteFunc(slices.Clone(lock.Platforms), func(p string) bool { return !keep[p] })
	lock.Packages = slices.DeleteFunc(slices.Clone(lock.Packages), func(p bundle.Package) bool { return !keep[p.Platform] })
	lock.HostFiles = slices.DeleteFunc(slices.Clone(lock.HostFiles), func(f bundle.HostFile) bool { return !keep[f.Platform] })
	lock.Images = slices.Clone(lock.Images)
	changed := len(lock.Platforms) != len(b.Lock.Platforms)
	for i, image := range b.Lock.Images {
		if image.Name == bundle.AgentImage {
			continue
		}
		if err := trimImage(&lock.Images[i], keep); err != nil {
			return nil, fmt.Errorf("image %s: %w", image.Name, err)
		}
		changed = changed || lock.Images[i].Digest != image.Digest
	}
	if !changed {
		return b, nil
	}
	if delta := g.Source.Info().Delta; delta != nil {
		return nil, fmt.Errorf("the source is a delta on top of %s: trim the whole bundle, and make the delta in the same command", delta.Base)
	}
	src := newSource(g.Source)
	if err := src.narrowSBOM(ctx, lock, b); err != nil {
		return nil, err
	}
	// The recipe keeps the bytes that were read, so that keys which this release does not know are kept.
	if err := writeRoot(ctx, trimmed, src, g.Files.Recipe); err != nil {
		return nil, err
	}
	return trimmed, src.keepRecords(ctx, g)
}

func trimImage(image *bundle.Image, keep map[string]bool) error {
	var index ocispec.Index
	if err := json.Unmarshal(image.Index, &index); err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, child := range index.Manifests {
		if child.Platform != nil && keep[child.Platform.OS+"/"+child.Platform.Architecture] {
			kept[child.Digest.String()] = true
		}
	}
	before := len(index.Manifests)
	index.Manifests = slices.DeleteFunc(index.Manifests, func(child ocispec.Descriptor) bool {
		return !kept[child.Digest.String()] && !kept[child.Annotations[annotationAttests]]
	})
	if len(index.Manifests) == before {
		return nil
	}
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	image.SourceDigest = cmp.Or(image.SourceDigest, image.Digest)
	image.Index, image.Digest = data, digest.FromBytes(data)
	image.Platforms = slices.DeleteFunc(slices.Clone(image.Platforms), func(p bundle.ImagePlatform) bool { return !keep[p.Platform] })
	return nil
}
