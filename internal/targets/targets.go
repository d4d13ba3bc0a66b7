// Package targets works out what one install command acts on, and runs it: bundles, built-in recipes
// that it builds for the cluster, and bundles that are installed already. It knows no flags and prints nothing.
package targets

import (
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

// Target is one thing to install: a bundle, a built-in recipe, or a bundle that is installed already.
type Target struct {
	// from is where the bundle is. It is nil for an installed bundle, and for a built-in recipe until that is built.
	from *bundle.Location
	// builtin is nil unless the target is a built-in recipe.
	builtin *build.Source
	// recipe is nil for a bundle that is the only target, since the install opens that itself.
	recipe *recipe.Recipe
	// implied marks a target that the user did not name. Such a recipe is left out if the cluster lacks its cards.
	implied bool

	// declared is nil unless the target comes from a Fleet file.
	declared *declaration
	// recalled is nil unless it is a built-in recipe that is installed.
	recalled *install.Recalled
	// earlier is the last install of a built-in recipe that has optional parts, unless its values are forgotten.
	earlier install.Revision

	buildValues, installValues map[string]string
}

// Named returns the targets that the arguments name. Several bundles are all opened, so that a bad one fails before any is installed.
func Named(ctx context.Context, args []string, opts bundle.OpenOptions) ([]*Target, error) {
	var targets []*Target
	for _, arg := range args {
		t, err := parseTarget(arg)
		switch {
		case isFleet(arg):
			return nil, argumentErrorf("%s is a Fleet file; give it as -f %[1]s", arg)
		case errors.Is(err, bundle.ErrBareName):
			return nil, fmt.Errorf("%w. To run the installed bundles again, give no argument", err)
		case err != nil:
			return nil, err
		case t.builtin == nil && len(args) > 1:
			b, err := bundle.Open(ctx, *t.from, opts)
			if err != nil {
				return nil, err
			}
			if err := b.Close(); err != nil {
				return nil, err
			}
			t.from, t.recipe = &b.Location, b.Recipe
		}
		if slices.ContainsFunc(targets, func(other *Target) bool { return other.recipe.Name == t.recipe.Name }) {
			return nil, argumentErrorf("two of the bundles are called %s, and a cluster can have only one bundle with that name",
				t.recipe.Name)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// parseTarget reads the name of a built-in recipe, or the location of a bundle.
func parseTarget(arg string) (*Target, error) {
	if isRecipe(arg) && !slices.Contains(build.Builtins(), arg) {
		return nil, notBuilt(arg)
	}
	from, builtin, err := ParseBundleOrRecipe(arg)
	switch {
	case builtin != nil:
		return &Target{builtin: builtin, recipe: builtin.Recipe}, nil
	case holdsNoBundle(arg):
		return nil, argumentErrorf("the folder %s is not a bundle. If it holds the vendors' files, build a recipe first, "+
			"with --inputs %[1]s", arg)
	case err != nil:
		return nil, err
	}
	return &Target{from: &from}, nil
}

// Implied returns what an install with no argument works on: the installed bundles, and the built-in recipes whose
// cards such an install found before it was interrupted. On a cluster with no bundle, that is every vendor's recipe.
func Implied(ctx context.Context, access *cluster.Cluster, client *install.Client) ([]*Target, error) {
	histories, err := access.Revisions().All(ctx)
	if err != nil {
		return nil, err
	}
	unfinished, err := client.Unfinished(ctx)
	if err != nil {
		return nil, err
	}
	var targets []*Target
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil {
			targets = append(targets, &Target{recipe: &latest.Content.Recipe, implied: true})
		}
	}
	fresh := len(targets) == 0
	for _, name := range build.Builtins() {
		if fresh || slices.Contains(unfinished, name) && histories[name].Latest() == nil {
			source, err := build.LoadBuiltin(name)
			if err != nil {
				return nil, err
			}
			// No card asks for a recipe that has no devices.
			if len(source.Recipe.Devices) > 0 {
				targets = append(targets, &Target{builtin: source, recipe: source.Recipe, implied: true})
			}
		}
	}
	return targets, nil
}
