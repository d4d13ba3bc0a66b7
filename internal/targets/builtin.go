package targets

import (
	"context"
	"errors"
	"fmt"
	"maps"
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

// listsSystems reports whether a build value says for which systems the recipe's host packages travel.
func listsSystems(r *recipe.Recipe, value string) bool {
	return slices.ContainsFunc(r.Host, func(step recipe.HostStep) bool {
		return step.Packages != nil && slices.Contains(step.Packages.Systems, "${"+value+"}")
	})
}

// checkUnsignedAllowed refuses a recipe whose install needs a signature, before the work of building it.
func (in *Installer) checkUnsignedAllowed(ctx context.Context, builtins []*Target) error {
	for _, t := range builtins {
		// An error here mostly means that the recipe is not installed. Any other shows in the next step.
		history, err := in.Client.History(ctx, t.recipe.Name)
		if err == nil && history[len(history)-1].Key != "" && !in.Options.DropKey {
			return signedRefusal(t, &in.Options)
		}
	}
	if len(in.Options.PublicKey) > 0 {
		return argumentErrorf("--key checks a bundle's signature, but a bundle that install builds has none: build and sign it first")
	}
	return nil
}

// signedRefusal refuses to build a recipe that was installed with a key. It leads to the command that the user most likely meant.
func signedRefusal(t *Target, opts *install.Options) error {
	name := t.recipe.Name
	cause := fmt.Sprintf("%s was installed with a key, and 'install %[1]s' builds a new bundle, which has no signature", name)
	overrides := len(opts.Args)+len(opts.Resources)+len(opts.Tolerations)+len(opts.Patches) > 0
	rescopes := opts.AllNodes || opts.Selector != nil || opts.Inventory != nil
	switch {
	case len(t.buildValues) > 0:
		return fmt.Errorf("%s. To change a build value, you need a new bundle: build it with 'kubectl accel build %s --set ...', "+
			"sign it, and install that",
			cause, name)
	case len(t.installValues) > 0:
		return fmt.Errorf("%s. To change the installed bundle, run the same command without the name: 'kubectl accel install --set ...'",
			cause)
	case overrides || rescopes || opts.ResetValues || opts.ResetOverrides || opts.Repository != "":
		return fmt.Errorf("%s. To change the installed bundle, leave out the name, or give the signed bundle instead of the name", cause)
	}
	return fmt.Errorf("%s. 'kubectl accel install' runs the installed bundle again. To upgrade, build and sign a bundle, "+
		"and install that; to stop checking signatures, give --drop-key", cause)
}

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
	// A file stays true of a cluster that has, for a while, no node with the cards.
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

// scratchDir returns a new folder in the cache. If the command is killed, the cache removes the folder later.
func scratchDir() (string, error) {
	c, err := cache.Open("")
	if err != nil {
		return "", err
	}
	return c.TempDir()
}
