package build

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// pull is an existing image that the inputs do not have for a platform.
type pull struct{ image, platform string }

// dropPulling leaves out each unasked part for which an image would be pulled that the bundle does not need anyway,
// and enters that image in lacking. It asks no registry, so the bundle is the same with and without a network.
func (b *builder) dropPulling(
	ctx context.Context, r *recipe.Recipe, given map[string]string, platforms []string, lacking map[string][]string,
) error {
	if len(b.unasked) == 0 {
		return nil
	}
	candidates := b.unasked
	b.unasked = nil
	for _, name := range candidates {
		b.vars[name] = []string{"false"}
	}
	needed, err := b.pulls(ctx, r, given, platforms)
	if err != nil {
		return err
	}
	for _, name := range candidates {
		delete(b.vars, name)
		with, err := b.pulls(ctx, r, given, platforms)
		if err != nil {
			return err
		}
		more := slices.DeleteFunc(with, func(p pull) bool { return slices.Contains(needed, p) })
		if len(more) == 0 {
			b.unasked = append(b.unasked, name)
			continue
		}
		b.vars[name], lacking[name] = []string{"false"}, filesFor(more)
		b.warn(fmt.Sprintf("the optional part %s is left out; to include it, put %s under --inputs, or pass --set %[1]s=true to pull it",
			name, strings.Join(lacking[name], " and ")))
	}
	return nil
}

// pulls lists what a build with the present values would pull. It omits an image that the user has named in a value.
func (b *builder) pulls(ctx context.Context, r *recipe.Recipe, given map[string]string, platforms []string) ([]pull, error) {
	var err error
	if b.recipe, err = r.Narrow(b.vars); err != nil {
		return nil, err
	}
	b.recipe.Platforms = platforms
	var pulls []pull
	for _, spec := range b.recipe.Images {
		own, err := b.platformsOf(spec)
		if err != nil {
			return nil, err
		}
		for _, platform := range own {
			e, sources := &expander{vars: withPlatform(b.vars, platform)}, slices.Concat(spec.Base, spec.From)
			source := e.source("base", sources)
			named := slices.ContainsFunc(slices.Collect(maps.Keys(given)), func(name string) bool {
				return slices.Equal(b.vars[name], []string{source.Image})
			})
			p := pull{source.Image, platform}
			// A source that cannot be expanded is reported when its image is built.
			if e.err == nil && p.image != scratch && !named && !slices.Contains(pulls, p) &&
				!b.origins.AtHand(ctx, source.Image, source.Archives, platform) {
				pulls = append(pulls, p)
			}
		}
	}
	return pulls, ctx.Err()
}

// filesFor words the inputs that would spare the pulls, one for each image.
func filesFor(pulls []pull) []string {
	platforms := map[string][]string{}
	for _, p := range pulls {
		platforms[p.image] = append(platforms[p.image], p.platform)
	}
	var files []string
	for _, image := range slices.Sorted(maps.Keys(platforms)) {
		file := image + " for " + strings.Join(platforms[image], ", ")
		if !origin.IsInput(image) {
			file = "a 'docker save' tar of " + file
		}
		files = append(files, file)
	}
	return files
}
