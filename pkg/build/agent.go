package build

import (
	"context"
	"io"
	"os"
	"path"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/agentbin"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// agentImages returns the agent's image, for every platform that a node may have.
// If there are packages or host files, it also returns an image with both the agent and those.
func (b *builder) agentImages(ctx context.Context, packages []pkgrepo.Package, files hostFiles) ([]pack.Image, error) {
	platforms := recipe.Platforms()
	agents := make([]layer.Layer, len(platforms))
	jobs := make([]func() error, len(platforms))
	for i, platform := range platforms {
		jobs[i] = func() (err error) {
			agents[i], err = b.agentLayer(ctx, path.Base(platform))
			return err
		}
	}
	if err := runAll(ctx, jobs); err != nil {
		return nil, err
	}

	var alone, withPackages []platformImage
	for i, platform := range platforms {
		image, err := agentImage(bundle.AgentImage, self.Version(), platform, agents[i:i+1])
		if err != nil {
			return nil, err
		}
		alone = append(alone, image)
		layers, err := b.packageLayers(ctx, packages, platform)
		if err != nil {
			return nil, err
		}
		layers = append(layers, files.layers[platform]...)
		if len(layers) > 0 {
			if image, err = agentImage(bundle.PackagesImage, b.recipe.Version, platform, slices.Concat(agents[i:i+1], layers)); err != nil {
				return nil, err
			}
			withPackages = append(withPackages, image)
		}
	}
	images := []pack.Image{{Name: bundle.AgentImage, Index: newIndex(alone)}}
	if len(withPackages) > 0 {
		images = append(images, pack.Image{Name: bundle.PackagesImage, Index: newIndex(withPackages)})
	}
	return images, nil
}

func agentImage(name, version, platform string, layers []layer.Layer) (platformImage, error) {
	d := newDraft(platform)
	d.config.Config.Entrypoint = []string{protocol.AgentPath}
	d.label(name, version, map[string]string{protocol.StoreTLSLabel: "true"})
	for _, l := range layers {
		d.add(l)
	}
	return d.finish()
}

func (b *builder) agentLayer(ctx context.Context, arch string) (layer.Layer, error) {
	binary, err := agentbin.Get(ctx, b.cache, arch, b.progress)
	if err != nil {
		return layer.Layer{}, err
	}
	made, _, err := b.layers.Make(ctx, "agent "+binary.Digest.String(), func(ctx context.Context, w io.Writer) ([]string, error) {
		tree := layer.NewTree()
		file := layer.File{Source: "the node agent", Size: binary.Size, Open: func() (io.ReadCloser, error) { return os.Open(binary.Path) }}
		if err := tree.AddFile(protocol.AgentPath, layer.Owner{Mode: 0o555}, file); err != nil {
			return nil, err
		}
		return tree.Write(ctx, w, arch)
	})
	return made, err
}
