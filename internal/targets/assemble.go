package targets

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// assemble builds for what was found, or for every platform if nothing was. An installed bundle that serves those nodes
// and more is built again as it was, so that a node which is down or has left makes no new revision.
func (in *Installer) assemble(ctx context.Context, t *Target, found install.Detected) (*bundle.Bundle, error) {
	if t.recalled != nil {
		was := install.Detected{Platforms: t.recalled.Built.Platforms, Systems: systemsOf(t.recalled.Built).Default}
		needed := narrowed(t, found)
		switch {
		case len(found.Platforms) == 0:
			found = was
		case within(needed.Platforms, was.Platforms) && within(needed.Systems, was.Systems) &&
			len(needed.Platforms)+len(needed.Systems) < len(was.Platforms)+len(was.Systems):
			// If this fails, the inputs are for fewer platforms, and the narrower build is what the user means.
			again, err := build.Bundle(ctx, t.builtin, in.optionsOfBuild(t, was))
			if err == nil && again.Digest.String() == t.recalled.Digest {
				return again, nil
			}
			if err == nil {
				_ = again.Close() // It was only read from.
			}
		}
	}
	return build.Bundle(ctx, t.builtin, in.optionsOfBuild(t, found))
}

// systemsOf returns the build value by which a recipe narrows its host packages, or an empty value.
func systemsOf(r *recipe.Recipe) recipe.Value {
	if i := slices.IndexFunc(r.Values, func(v recipe.Value) bool { return listsSystems(r, v.Name) }); i >= 0 {
		return r.Values[i]
	}
	return recipe.Value{}
}

// listsSystems reports whether a build value says for which systems the recipe's host packages travel.
func listsSystems(r *recipe.Recipe, value string) bool {
	return slices.ContainsFunc(r.Host, func(step recipe.HostStep) bool {
		return step.Packages != nil && slices.Contains(step.Packages.Systems, "${"+value+"}")
	})
}

// narrowed returns found without the systems that the recipe has no packages for.
func narrowed(t *Target, found install.Detected) install.Detected {
	choices := systemsOf(t.recipe).Choices
	found.Systems = slices.DeleteFunc(slices.Clone(found.Systems), func(system string) bool { return !slices.Contains(choices, system) })
	return found
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

func (in *Installer) optionsOfBuild(t *Target, found install.Detected) build.Options {
	opts := in.buildOptions()
	opts.Inputs, opts.Values, opts.Platforms = in.Inputs, maps.Clone(t.buildValues), found.Platforms
	opts.Parts = t.wantedParts()
	systems := systemsOf(t.recipe).Name
	if _, given := opts.Values[systems]; !given && len(found.Platforms) > 0 && systems != "" {
		opts.Values[systems] = strings.Join(narrowed(t, found).Systems, ",")
	}
	return opts
}

func (in *Installer) buildOptions() build.Options {
	return build.Options{
		Registry: in.Options.Registry,
		Progress: func(message string) { in.inform(text.Line(message)) },
		Warn:     func(message string) { in.warn(text.Line(message)) },
	}
}
