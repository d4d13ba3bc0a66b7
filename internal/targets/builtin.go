package targets

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// buildAll builds each recipe for the nodes that have its cards. The bundles go into dir.
// It goes on after a build has failed, so that one run names every missing input.
func (in *Installer) buildAll(ctx context.Context, builtins []*Target, dir string) error {
	var sought []*Target
	var errs []error
	for _, t := range builtins {
		found, known, err := in.recallCards(ctx, t)
		switch {
		case err != nil:
			return errors.Join(append(errs, err)...)
		case known:
			errs = append(errs, in.build(ctx, t, found, dir))
		default:
			sought = append(sought, t)
		}
	}
	if len(sought) == 0 {
		return errors.Join(errs...)
	}
	err := in.detectAndBuild(ctx, sought, dir)
	// A Fleet file still applies while no node has the cards, so the installed bundle is built again as it was.
	if t := sought[0]; errors.Is(err, install.ErrNoCards) && t.declared != nil && t.recalled != nil {
		err = in.build(ctx, t, install.Detected{}, dir)
	}
	return errors.Join(append(errs, err)...)
}

// recallCards returns the nodes that a recipe is to be built for, if that takes no survey. A dry run starts none for
// a recipe that the user named, and neither does the pass of a Fleet file over nodes that have all been surveyed before.
func (in *Installer) recallCards(ctx context.Context, t *Target) (found install.Detected, known bool, err error) {
	if t.implied {
		return found, false, nil
	}
	t.recalled, err = in.Client.Recall(ctx, t.recipe, in.Options)
	switch {
	case err != nil:
		return found, false, err
	case len(t.recipe.Devices) == 0:
		// It has no cards to look for, and its pods may run on any node.
		found.Platforms, err = in.Client.Platforms(ctx)
		return found, true, err
	case t.recalled == nil:
		return found, in.Options.DryRun, nil
	}
	return t.recalled.Detected, in.Options.DryRun || t.declared != nil && t.recalled.Whole, nil
}

// detectAndBuild is buildAll for the recipes whose cards a survey must find.
func (in *Installer) detectAndBuild(ctx context.Context, builtins []*Target, dir string) error {
	// The survey needs only the agent, which is all that the bundle of an empty recipe holds.
	empty := *builtins[0].builtin
	empty.Recipe = &recipe.Recipe{APIVersion: recipe.APIVersion, Kind: recipe.Kind, Name: "accel-detect", Version: "1"}
	agent, err := build.Bundle(ctx, &empty, in.buildOptions())
	if err != nil {
		return err
	}
	defer agent.Close()
	var recipes []*recipe.Recipe
	for _, t := range builtins {
		recipes = append(recipes, t.recipe)
	}
	return in.Client.Detect(ctx, agent, recipes, in.Options, func(ctx context.Context, found []install.Detected) error {
		return in.buildFound(ctx, builtins, found, dir)
	})
}

// buildFound builds the recipes whose cards were found. It goes on after a failure, so that one run names every missing file.
func (in *Installer) buildFound(ctx context.Context, builtins []*Target, found []install.Detected, dir string) error {
	var errs []error
	var built []string
	for _, t := range builtins {
		i := slices.IndexFunc(found, func(d install.Detected) bool { return d.Recipe == t.recipe })
		switch {
		case i >= 0 && t.implied && found[i].Unusable != "":
			in.warn(text.Line(fmt.Sprintf(
				"%s is left out, because it would set up no node (%s: %s); 'kubectl accel install %[1]s' installs it anyway",
				t.recipe.Name, text.SomeOf(found[i].Nodes), found[i].Unusable)))
		case i >= 0:
			in.inform(fmt.Sprintf("found the cards of %s on %s", t.recipe.Name, text.SomeOf(found[i].Nodes)))
			errs = append(errs, in.build(ctx, t, found[i], dir))
		case !t.implied:
			errs = append(errs, fmt.Errorf("no node has a card of %s: leave it out", t.recipe.Name))
		}
		if t.from != nil {
			built = append(built, t.recipe.Name)
		}
	}
	err := errors.Join(errs...)
	switch {
	case err == nil:
		return nil
	case len(built) > 0:
		return fmt.Errorf("nothing was installed: %w\nTo install only what could be built, add its name to the same command: %s",
			err, strings.Join(built, " "))
	}
	return fmt.Errorf("nothing was installed: %w", err)
}

// build writes the bundle into dir, which reads every input before anything is installed.
func (in *Installer) build(ctx context.Context, t *Target, found install.Detected, dir string) error {
	built, err := in.assemble(ctx, t, found)
	if err != nil {
		return fmt.Errorf("building %s: %w", t.recipe.Name, err)
	}
	defer built.Close()
	to := bundle.Location{Path: filepath.Join(dir, t.recipe.Name)}
	written, err := mirror.Copy(ctx, built, to, mirror.Options{Progress: in.MirrorProgress})
	if err != nil {
		return fmt.Errorf("building %s: %w", t.recipe.Name, err)
	}
	in.inform(fmt.Sprintf("built %s %s for %s", built.Lock.Name, built.Lock.Version, strings.Join(built.Lock.Platforms, ", ")))
	t.from = &written.Location
	return nil
}

// scratchDir returns a new folder in the cache. If the command is killed, the cache removes the folder later.
func scratchDir() (string, error) {
	c, err := cache.Open("")
	if err != nil {
		return "", err
	}
	return c.TempDir()
}
