package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// target is one thing to install: a bundle, a built-in recipe, or else a bundle that is installed already.
type target struct {
	// from is the bundle. A built-in recipe has one once it is built.
	from *bundle.Location
	// source is the built-in recipe.
	source *build.Source
	// ifFound marks a recipe that nobody named, and that is left out if the cluster lacks its cards.
	ifFound bool
	// recipe is nil for a bundle that is the only target, and so needs no opening yet.
	recipe *recipe.Recipe

	buildValues, installValues map[string]string
}

// namedTargets reads the arguments. Several bundles are all opened before any is installed.
func namedTargets(ctx context.Context, args []string, opts *install.Options) ([]*target, error) {
	var targets []*target
	for _, arg := range args {
		t := new(target)
		from, builtin, err := parseBundleOrBuiltin(arg)
		switch {
		case builtin != nil:
			t.source, t.recipe = builtin, builtin.Recipe
		case errors.Is(err, bundle.ErrBareName):
			return nil, fmt.Errorf("%w. To run the installed bundles again, give no argument", err)
		case err != nil:
			return nil, err
		case len(args) == 1:
			t.from = &from
		default:
			b, err := bundle.Open(ctx, from, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
			if err != nil {
				return nil, err
			}
			if err := b.Close(); err != nil {
				return nil, err
			}
			t.from, t.recipe = &b.Location, b.Recipe
		}
		if slices.ContainsFunc(targets, func(other *target) bool { return other.recipe.Name == t.recipe.Name }) {
			return nil, usagef("two of the bundles are called %s, and a cluster has one of a name", t.recipe.Name)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// impliedTargets returns what an install with no argument works on: the installed
// bundles, and those that such an install found but did not get to. On a cluster
// with neither, that is every built-in recipe.
func (c *installCommand) impliedTargets(ctx context.Context, client *install.Client) ([]*target, error) {
	config, err := c.run.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	access, err := cluster.New(config)
	if err != nil {
		return nil, err
	}
	if _, err := access.Version(ctx); err != nil {
		return nil, err
	}
	histories, err := access.Revisions().All(ctx)
	if err != nil {
		return nil, err
	}
	unfinished, err := client.Unfinished(ctx)
	if err != nil {
		return nil, err
	}
	var targets []*target
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil {
			targets = append(targets, &target{recipe: &latest.Content.Recipe})
		}
	}
	fresh := len(targets) == 0
	for _, name := range build.Builtins() {
		if fresh || slices.Contains(unfinished, name) && histories[name].Latest() == nil {
			source, err := build.LoadBuiltin(name)
			if err != nil {
				return nil, err
			}
			targets = append(targets, &target{source: source, recipe: source.Recipe, ifFound: true})
		}
	}
	return targets, nil
}

// shareValues gives each target the values that it declares, and checks them.
// It returns the build values that came too late, for bundles that are installed already.
func shareValues(targets []*target, values map[string]string) (late []string, err error) {
	unclaimed := maps.Clone(values)
	for _, t := range targets {
		if t.recipe == nil {
			t.installValues = values
			return nil, nil
		}
		t.buildValues, t.installValues = map[string]string{}, map[string]string{}
		for _, value := range t.recipe.Values {
			setting, given := values[value.Name]
			switch {
			case !given || value.Stage == recipe.StageBuild && t.from != nil:
				continue
			case value.Stage == recipe.StageInstall:
				t.installValues[value.Name] = setting
			case t.source != nil:
				t.buildValues[value.Name] = setting
			default:
				late = append(late, value.Name)
			}
			delete(unclaimed, value.Name)
		}
		if len(targets) == 1 {
			// The recipe's own refusal names the nearest key.
			maps.Copy(t.installValues, unclaimed)
		}
		_, buildErr := t.recipe.Resolve(recipe.StageBuild, t.buildValues, nil)
		_, installErr := t.recipe.Resolve(recipe.StageInstall, t.installValues, nil)
		if err := cmp.Or(buildErr, installErr); err != nil {
			return nil, usagef("--set: %w", err)
		}
	}
	if len(unclaimed) > 0 {
		return nil, usagef("none of the bundles has an install value %q; 'kubectl accel inspect' lists a bundle's values", slices.Min(slices.Collect(maps.Keys(unclaimed))))
	}
	return slices.Compact(slices.Sorted(slices.Values(late))), nil
}
