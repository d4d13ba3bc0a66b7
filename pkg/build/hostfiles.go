package build

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// hostFiles are the files that the runtime steps put on nodes.
type hostFiles struct {
	locked []bundle.HostFile
	// layers holds, by platform, a layer of [bundle.PackagesImage] for each step.
	layers map[string][]layer.Layer
}

func (b *builder) hostFiles(ctx context.Context) (hostFiles, error) {
	all := hostFiles{layers: map[string][]layer.Layer{}}
	var errs []error
	for _, step := range b.recipe.Host {
		if !hasHostFiles(step) {
			continue
		}
		for _, platform := range b.recipe.Platforms {
			if err := b.addHostFiles(ctx, &all, step, platform); err != nil {
				errs = append(errs, fmt.Errorf("host step %s for %s: %w", step.Name, platform, err))
			}
		}
	}
	return all, errors.Join(errs...)
}

func hasHostFiles(step recipe.HostStep) bool {
	return step.Runtime != nil && len(step.Runtime.Files) > 0
}

// expandHostFiles returns a step's files as an image on an empty base.
func expandHostFiles(step recipe.HostStep, vars recipe.Vars) (recipe.Image, error) {
	return expandImage(recipe.Image{Name: "host step " + step.Name, Base: recipe.Sources{{Image: scratch}}, Files: step.Runtime.Files}, vars)
}

func (b *builder) addHostFiles(ctx context.Context, all *hostFiles, step recipe.HostStep, platform string) error {
	vars := withPlatform(b.vars, platform)
	spec, err := expandHostFiles(step, vars)
	if err != nil {
		return err
	}
	folder := bundle.HostFile{Step: step.Name}.Source()
	for i := range spec.Files {
		if err := checkTarget(spec.Files[i].To); err != nil {
			return err
		}
		spec.Files[i].To = folder + spec.Files[i].To
	}
	files, err := b.findFiles(ctx, spec.Files, vars)
	if err != nil {
		return err
	}
	// Warnings about a missing loader do not apply: these programs run on the node, not in the image.
	made, _, err := b.recipeLayer(ctx, spec, files, newDraft(platform))
	if err != nil {
		return err
	}
	locked, err := lockFiles(ctx, made, bundle.HostFile{Step: step.Name, Platform: platform})
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(step.Runtime.Keep, step.Runtime.Follow) {
		if !slices.ContainsFunc(locked, func(file bundle.HostFile) bool { return file.Path == path.Clean(name) }) {
			return fmt.Errorf("keep or follow names %s, which is not among its files; correct the path", name)
		}
	}
	all.locked, all.layers[platform] = append(all.locked, locked...), append(all.layers[platform], made)
	return nil
}

// lockFiles describes the files of a step's layer. Each gets the step and the platform of like.
func lockFiles(ctx context.Context, l layer.Layer, like bundle.HostFile) (files []bundle.HostFile, err error) {
	stored, err := l.V1()
	if err != nil {
		return nil, err
	}
	content, err := stored.Uncompressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	for r := tar.NewReader(content); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		file := like
		file.Path, file.Mode = strings.TrimPrefix("/"+header.Name, like.Source()), recipe.Mode(header.Mode)
		switch header.Typeflag {
		case tar.TypeDir:
		case tar.TypeReg:
			if file.Digest, file.Size, err = cache.Sum(ctx, r); err != nil {
				return nil, err
			}
			files = append(files, file)
		default:
			return nil, fmt.Errorf("%s would be a link, and a runtime's files are plain files; name them one by one", file.Path)
		}
	}
}
