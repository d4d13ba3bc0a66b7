package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// take returns a "from" image. Its manifests are never changed, and neither is its index unless it has to be.
func (b *builder) take(ctx context.Context, spec recipe.Image, platforms []string) (pack.Image, error) {
	source, err := b.sourceOf(spec)
	if err != nil {
		return pack.Image{}, err
	}
	origins, serves, err := b.findPlatforms(ctx, spec, source, platforms)
	if err != nil {
		return pack.Image{}, fmt.Errorf("%s: %w", source.Image, err)
	}

	image := pack.Image{Name: spec.Name, Source: source.Image}
	var children []platformImage
	for _, found := range origins {
		b.progress(fmt.Sprintf("taking %s from %s", source.Image, found.Where))
		kept, narrowed := found.Narrow(serves[found])
		if err := origin.CheckLayers(kept); err != nil {
			return pack.Image{}, fmt.Errorf("%s: %w", source.Image, err)
		}
		if err := b.noteTaken(spec.Name, found, kept); err != nil {
			return pack.Image{}, fmt.Errorf("%s: %w", source.Image, err)
		}
		if len(origins) == 1 {
			if wantsWhole(found, narrowed, platforms) {
				whole, err := found.CanCopyRest(kept)
				if err != nil {
					return pack.Image{}, fmt.Errorf("%s: %w", source.Image, err)
				}
				if whole {
					image.Index = found.Index
					return image, nil
				}
				b.progress(fmt.Sprintf("%s gets a new index, since its images for other platforms cannot all be copied", source.Image))
			}
			if found.Digest != (v1.Hash{}) {
				image.SourceDigest = digest.Digest(found.Digest.String())
			}
		}
		for _, child := range kept {
			manifest, err := child.Image()
			if err != nil {
				return pack.Image{}, fmt.Errorf("%s: %w", source.Image, err)
			}
			entry := v1.Descriptor{Platform: child.Platform, Annotations: child.Annotations}
			children = append(children, platformImage{Add: manifest, Descriptor: entry})
		}
	}
	image.Index = newIndex(children)
	return image, nil
}

func (b *builder) sourceOf(spec recipe.Image) (recipe.Source, error) {
	e := &expander{vars: b.vars}
	source := e.source("from", spec.From)
	return source, e.err
}

// pinOf returns the digest in an image's reference, if it has one.
func pinOf(reference string) digest.Digest {
	_, pin, _ := strings.Cut(reference, "@")
	return digest.Digest(pin)
}

// wantsWhole reports whether an image's index is to stay as it is, with the images of all its platforms.
func wantsWhole(found *origin.Found, narrowed bool, platforms []string) bool {
	return found.Index != nil && (!narrowed || slices.Equal(platforms, recipe.Platforms()))
}

// noteTaken enters an image's manifests in the build record.
func (b *builder) noteTaken(name string, found *origin.Found, children []origin.Child) error {
	for _, child := range children {
		image, err := child.Image()
		if err != nil {
			return err
		}
		manifest, err := image.Digest()
		if err != nil {
			return err
		}
		b.note(buildrecord.Entry{Name: name, Digest: digest.Digest(manifest.String()), From: found.From})
	}
	return nil
}

// saveTaken puts among the inputs all that [builder.take] would read from the registry.
func (b *builder) saveTaken(ctx context.Context, w *inputs.Writer, source recipe.Source, platforms []string) error {
	pulled, err := b.origins.Pull(ctx, source.Image)
	if err != nil {
		return err
	}
	wanted := slices.DeleteFunc(slices.Clone(platforms), func(platform string) bool {
		found, _ := b.origins.Supplied(ctx, source.Image, source.Archives, platform) // The survey reports a mistake.
		return found != nil && !found.IsCopy
	})
	kept, narrowed := pulled.Narrow(wanted)
	if len(wanted) == len(platforms) && wantsWhole(pulled, narrowed, platforms) {
		whole, err := pulled.CanCopyRest(kept)
		if err != nil {
			return err
		}
		if whole {
			kept = pulled.Children
		}
	}
	return b.origins.Save(ctx, w, pulled, kept)
}

// findPlatforms returns where source is found, which differs by platform if
// each has a tar of its own. It may lack a platform that spec does not promise.
func (b *builder) findPlatforms(
	ctx context.Context, spec recipe.Image, source recipe.Source, platforms []string,
) ([]*origin.Found, map[*origin.Found][]string, error) {
	var origins []*origin.Found
	var lacking []error
	serves := map[*origin.Found][]string{}
	for _, platform := range platforms {
		found, err := b.origins.Find(ctx, source.Image, source.Archives, platform)
		if _, ok := errors.AsType[*origin.PlatformError](err); ok && len(spec.Platforms) == 0 {
			lacking = append(lacking, err)
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if serves[found] == nil {
			origins = append(origins, found)
		}
		serves[found] = append(serves[found], platform)
	}
	if len(origins) == 0 {
		return nil, nil, lacking[0]
	}
	// A fetched copy that lacks a platform is a part of the very image that was pulled, which can then keep its index.
	if len(origins) == 2 && origins[0].Digest == origins[1].Digest && (origins[0].IsCopy || origins[1].IsCopy) {
		if i := slices.IndexFunc(origins, func(found *origin.Found) bool { return found.From != "" }); i >= 0 {
			origins, serves[origins[i]] = origins[i:i+1], platforms
		}
	}
	for _, err := range lacking {
		b.warn(fmt.Sprintf("image %s: %s: %v, so other nodes will be skipped; list the image's platforms in the recipe if you intend that",
			spec.Name, source.Image, err))
	}
	return origins, serves, nil
}
