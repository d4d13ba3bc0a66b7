package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// packagesDir holds a folder for each system in [bundle.PackagesImage].
const packagesDir = "/packages"

// packageSets returns a step's sets. Each keeps what it has found, so every caller gets the same ones.
func (b *builder) packageSets(step recipe.HostStep) (sets []*pkgrepo.Set, err error) {
	if step.Packages != nil && b.sets[step.Name] == nil {
		opts := pkgrepo.Options{Platforms: b.recipe.Platforms, Cache: b.cache, Client: b.inputs.Client, Warn: b.warn}
		opts.Inputs = slices.DeleteFunc([]fs.FS{b.inputs.Inputs.FS, b.inputs.Recipe.FS}, func(folder fs.FS) bool { return folder == nil })
		b.sets[step.Name], err = pkgrepo.Sets(step.Packages, b.vars, opts)
	}
	return b.sets[step.Name], err
}

// packages returns the packages of all host steps, each step's dependencies first. It follows gather, which has made the sets.
func (b *builder) packages(ctx context.Context) ([]pkgrepo.Package, error) {
	var all []pkgrepo.Package
	for _, step := range b.recipe.Host {
		found, err := pkgrepo.Find(ctx, b.sets[step.Name])
		if err != nil {
			return nil, fmt.Errorf("host step %s: %w", step.Name, err)
		}
		for _, p := range found {
			p.Step, p.Path = step.Name, path.Join(packagesDir, p.System, p.File)
			i := slices.IndexFunc(all, func(other pkgrepo.Package) bool {
				return other.Platform == p.Platform && other.Path == p.Path && other.Digest != p.Digest
			})
			if i >= 0 {
				return nil, fmt.Errorf("both %s and %s are called %s, and they differ; use one repository for both host steps",
					cmp.Or(all[i].From, all[i].Source), cmp.Or(p.From, p.Source), p.File)
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// forgetRepositories drops the package repositories from the recipe. Only the build reads them, and their URLs may hold logins.
func (b *builder) forgetRepositories() {
	for i, step := range b.recipe.Host {
		if step.Packages != nil {
			packages := *step.Packages // A copy, since the caller owns the original.
			packages.Repositories = nil
			b.recipe.Host[i].Packages = &packages
		}
	}
}

// packageLayers makes a layer for each system, so that a change to one system's packages leaves the other layers as they are.
func (b *builder) packageLayers(ctx context.Context, all []pkgrepo.Package, platform string) ([]layer.Layer, error) {
	var systems []string
	bySystem := map[string][]pkgrepo.Package{}
	for _, p := range all {
		if p.Platform != platform {
			continue
		}
		if bySystem[p.System] == nil {
			systems = append(systems, p.System)
		}
		bySystem[p.System] = append(bySystem[p.System], p)
	}
	layers := make([]layer.Layer, len(systems))
	for i, system := range systems {
		tree, key := layer.NewTree(), "packages"
		for _, p := range bySystem[system] {
			key += fmt.Sprintf(" %q %s", p.Path, p.Digest)
			open := func() (io.ReadCloser, error) {
				r, err := p.Open()
				if err != nil {
					return nil, err
				}
				return cache.Verify(r, p.Digest), nil
			}
			if err := tree.AddFile(p.Path, layer.Owner{Mode: 0o644}, layer.File{Source: p.Source, Size: p.Size, Open: open}); err != nil {
				return nil, err
			}
		}
		var err error
		layers[i], _, err = b.layers.Make(ctx, key, func(ctx context.Context, w io.Writer) ([]string, error) {
			return tree.Write(ctx, w, path.Base(platform))
		})
		if err != nil {
			return nil, err
		}
	}
	return layers, nil
}
