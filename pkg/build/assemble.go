package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// scratch is the name of the empty base.
const scratch = "scratch"

// draft is an image for one platform that is being put together.
type draft struct {
	platform string
	config   *v1.ConfigFile
	layers   []layer.Layer
	// baseName is the reference of the base, unless that is a file or scratch. baseDigest is that of its manifest.
	baseName   string
	baseDigest digest.Digest
}

// platformImage is a finished draft.
type platformImage = mutate.IndexAddendum

func newDraft(platform string) *draft { return &draft{platform: platform, config: &v1.ConfigFile{}} }

func (b *builder) assemble(ctx context.Context, written recipe.Image, platform string) (platformImage, error) {
	vars := withPlatform(b.vars, platform)
	spec, err := expandImage(written, vars)
	if err != nil {
		return platformImage{}, err
	}
	files, err := b.findFiles(ctx, spec.Files, vars)
	if err != nil {
		return platformImage{}, err
	}
	d, err := b.base(ctx, spec.Base[0], platform)
	if _, ok := errors.AsType[*origin.PlatformError](err); ok {
		return platformImage{}, fmt.Errorf("base %s: %w; choose another base, or leave the platform out with --platform", spec.Base[0].Image, err)
	} else if err != nil {
		return platformImage{}, fmt.Errorf("base %s: %w", spec.Base[0].Image, err)
	}
	if len(spec.Users)+len(spec.Directories)+len(files) > 0 {
		top, warnings, err := b.recipeLayer(ctx, spec, files, d)
		for _, warning := range warnings {
			b.warn(fmt.Sprintf("image %s for %s: %s", spec.Name, platform, warning))
		}
		if err != nil {
			return platformImage{}, err
		}
		d.add(top)
	}
	configure(&d.config.Config, spec)
	d.label(spec.Name, b.recipe.Version, spec.Labels)
	return d.finish()
}

// base starts a draft from the image that source names.
func (b *builder) base(ctx context.Context, source recipe.Source, platform string) (*draft, error) {
	d := newDraft(platform)
	if source.Image == scratch {
		return d, nil
	}
	found, err := b.origins.Find(ctx, source.Image, source.Archives, platform)
	if err != nil {
		return nil, &baseError{err, source.Image, platform}
	}
	b.progress(fmt.Sprintf("base %s for %s comes from %s", source.Image, platform, found.Where))
	child, _ := found.For(platform)
	image, err := child.Image()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", found.Where, err)
	}
	if err := b.start(ctx, d, image); err != nil {
		return nil, fmt.Errorf("%s: %w", found.Where, err)
	}
	manifest, err := image.Digest()
	if err != nil {
		return nil, err
	}
	d.baseDigest = digest.Digest(manifest.String())
	input := bundle.Input{Name: fmt.Sprintf("%s (%s)", path.Base(source.Image), platform), Digest: d.baseDigest}
	if ref, err := origin.ParseReference(source.Image); err == nil && !origin.IsInput(source.Image) {
		d.baseName, input.Source, input.Pinned = origin.FullName(ref), source.Image, pinOf(source.Image) != ""
	}
	for _, l := range d.layers {
		input.Size += l.Descriptor.Size
	}
	b.record(input, found.From)
	return d, nil
}

// start gives d the config and the layers of image. The layers keep their
// bytes but get OCI's media types, since runtimes refuse a mix of families.
func (b *builder) start(ctx context.Context, d *draft, image v1.Image) error {
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	if d.config, err = image.ConfigFile(); err != nil {
		return err
	}
	if own, _ := recipe.ParsePlatform(d.config.OS + "/" + d.config.Architecture); own != d.platform {
		return fmt.Errorf("its index offers it for %s, but its config says %s/%s; choose another base",
			d.platform, d.config.OS, d.config.Architecture)
	}
	if len(manifest.Layers) != len(d.config.RootFS.DiffIDs) {
		return errors.New("its manifest and its config list different numbers of layers; choose another base")
	}
	for i, blob := range manifest.Layers {
		stored, err := image.LayerByDigest(blob.Digest)
		if err != nil {
			return err
		}
		l := layer.Layer{Descriptor: v1.Descriptor{Digest: blob.Digest, Size: blob.Size}, Open: stored.Compressed}
		l.Diff = d.config.RootFS.DiffIDs[i]
		switch blob.MediaType {
		case types.OCILayer, types.DockerLayer:
			l.Descriptor.MediaType = types.OCILayer
			l = b.layers.Keep(ctx, l)
		case types.OCILayerZStd:
			l.Descriptor.MediaType = types.OCILayerZStd
			l = b.layers.Keep(ctx, l)
		case types.OCIUncompressedLayer, types.DockerUncompressedLayer:
			if l, err = b.layers.Compress(ctx, l); err != nil {
				return err
			}
		default:
			return fmt.Errorf("its layer %s has the media type %s, which cannot be built on; choose another base", blob.Digest, blob.MediaType)
		}
		d.layers = append(d.layers, l)
	}
	return nil
}

func (d *draft) add(l layer.Layer) {
	// A history must list all layers or none.
	if len(d.config.History) > 0 || len(d.layers) == 0 {
		d.config.History = append(d.config.History, v1.History{Created: epoch(), CreatedBy: "kubectl accel build"})
	}
	d.layers = append(d.layers, l)
}

func (d *draft) finish() (platformImage, error) {
	d.config.OS, d.config.Architecture, d.config.Variant = "linux", path.Base(d.platform), ""
	d.config.Created = epoch()
	d.config.RootFS = v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}
	layers := make([]v1.Layer, len(d.layers))
	byDigest := map[v1.Hash]v1.Layer{}
	for i, l := range d.layers {
		d.config.RootFS.DiffIDs = append(d.config.RootFS.DiffIDs, l.Diff)
		var err error
		if layers[i], err = l.V1(); err != nil {
			return platformImage{}, err
		}
		byDigest[l.Descriptor.Digest] = layers[i]
	}
	// Each call to the library wraps the image once more, and each wrapper encodes the whole config.
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = mutate.Annotations(image, d.annotations()).(v1.Image)
	image, err := mutate.AppendLayers(image, layers...)
	if err == nil {
		image, err = mutate.ConfigFile(image, d.config)
	}
	return platformImage{Add: indexedImage{image, byDigest}, Descriptor: v1.Descriptor{Platform: d.config.Platform()}}, err
}

// indexedImage finds a layer in a map. The library would encode and hash the config again for each layer.
type indexedImage struct {
	v1.Image
	layers map[v1.Hash]v1.Layer
}

func (i indexedImage) LayerByDigest(h v1.Hash) (v1.Layer, error) {
	if l, ok := i.layers[h]; ok {
		return l, nil
	}
	return i.Image.LayerByDigest(h)
}

func newIndex(children []platformImage) v1.ImageIndex {
	return mutate.AppendManifests(mutate.IndexMediaType(empty.Index, types.OCIImageIndex), children...)
}

func epoch() v1.Time { return v1.Time{Time: time.Unix(0, 0).UTC()} }

// configure sets what spec gives on top of the base's config, as a Dockerfile would.
func configure(config *v1.Config, spec recipe.Image) {
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		config.Env = slices.DeleteFunc(config.Env, func(setting string) bool { return strings.HasPrefix(setting, name+"=") })
		config.Env = append(config.Env, name+"="+spec.Env[name])
	}
	if len(spec.Entrypoint) > 0 {
		config.Entrypoint, config.Cmd = spec.Entrypoint, nil
	}
	if len(spec.Cmd) > 0 {
		config.Cmd = spec.Cmd
	}
	config.User = cmp.Or(spec.User, config.User)
	config.WorkingDir = cmp.Or(spec.WorkingDir, config.WorkingDir)
}
