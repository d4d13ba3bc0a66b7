package targets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// watcherRecipe is the built-in recipe that runs 'install --watch'.
const watcherRecipe = "watcher"

// Installer runs targets on one cluster.
type Installer struct {
	Client *install.Client
	// Options apply to every target, but each gets only the Values that it declares.
	Options install.Options
	// Inputs is the folder with the files of the built-in recipes. Without it they are downloaded.
	Inputs string
	// Progress and MirrorProgress take the events of building a built-in recipe. Both are required.
	Progress       func(install.Event)
	MirrorProgress func(bundle.Event)
}

// Install builds the built-in recipes among the targets, and then installs one target after another.
// The targets come from [Named], [Implied] or [Declared], and there is at least one.
func (in *Installer) Install(ctx context.Context, targets []*Target) *Report {
	report := new(Report)
	if err := in.install(reach.Remember(ctx), watcherLast(targets), report); err != nil {
		report.Add(nil, err)
	}
	return report
}

// watcherLast keeps the targets' order, but for the watcher. That knows only the installed bundles,
// and would take the start-up taint off a node whose cards are a later one's.
// The other bundles without devices keep their place, since they may bring what a later one needs.
func watcherLast(targets []*Target) []*Target {
	i := slices.IndexFunc(targets, func(t *Target) bool { return t.recipe != nil && t.recipe.Name == watcherRecipe })
	if i < 0 {
		return targets
	}
	return slices.Concat(targets[:i], targets[i+1:], targets[i:i+1])
}

// install returns an error that stops all targets. The results of single targets go into report.
func (in *Installer) install(ctx context.Context, targets []*Target, report *Report) error {
	if targets[0].declared != nil {
		return in.installFleet(ctx, targets, report)
	}
	opts, implied := &in.Options, targets[0].implied
	if len(targets) > 1 && len(opts.Args)+len(opts.Resources)+len(opts.Patches) > 0 {
		return argumentErrorf("--arg, --resources and --patch apply to the workloads of one bundle: name the bundles, " +
			"and install them one at a time")
	}
	late, err := shareValues(targets, opts.Values)
	if err != nil {
		return err
	}
	hasPath := strings.Contains(strings.TrimPrefix(opts.Repository, "oci://"), "/")
	if len(targets) > 1 && hasPath && !strings.HasSuffix(opts.Repository, "/") {
		in.inform(fmt.Sprintf("all bundles go into the one repository %s; to give each its own, write --registry %[1]s/", opts.Repository))
	}
	builtins := slices.DeleteFunc(slices.Clone(targets), func(t *Target) bool { return t.builtin == nil })
	switch {
	case len(builtins) > 0:
		if err := in.checkUnsignedAllowed(ctx, builtins); err != nil {
			return err
		}
		if !opts.ResetValues {
			if err := recallBuildValues(ctx, in.Client, builtins); err != nil {
				return err
			}
		}
		dir, err := scratchDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := in.buildAll(ctx, builtins, dir); err != nil {
			return err
		}
	case !implied && in.Inputs != "":
		return argumentErrorf("--inputs is for building a built-in recipe (%s), and a bundle is built already",
			strings.Join(build.Builtins(), ", "))
	case late || in.Inputs != "":
		// This is no error, because running the first command again must finish an interrupted install.
		if err := checkBuiltWith(targets, opts.Values); err != nil {
			return err
		}
		in.warn("with no argument, install keeps the installed bundles as they were built, so --inputs and build values are not used; " +
			"to build and install a bundle again, name it: kubectl accel install NAME")
	}

	in.installEach(ctx, targets, report)
	rescoped := opts.AllNodes || opts.Selector != nil || opts.Inventory != nil
	if rescoped && implied {
		if warning := unsoughtCards(targets, report.Bundles); warning != "" {
			in.warn(warning)
		}
	}
	return nil
}

// installEach goes on after a target has failed, but not after the user has interrupted or declined one.
func (in *Installer) installEach(ctx context.Context, targets []*Target, report *Report) {
	for _, t := range targets {
		opts := in.optionsFor(t)
		if opts.DryRun {
			opts.After = report.Bundles
		}
		var result *install.Result
		var err error
		switch {
		case t.from != nil:
			result, err = in.Client.Install(ctx, *t.from, opts)
		case t.builtin == nil:
			result, err = in.Client.Reconcile(ctx, t.recipe.Name, opts)
		default:
			continue // a recipe whose cards were not found
		}
		if t.declared != nil {
			err = fleet.Reword(err)
		}
		report.Add(result, err)
		if ctx.Err() != nil || errors.Is(err, install.ErrDeclined) {
			return
		}
	}
}

func (in *Installer) optionsFor(t *Target) install.Options {
	opts := in.Options
	if t.declared != nil {
		opts = t.declared.opts
	}
	opts.Values = t.installValues
	if t.builtin != nil {
		opts.BuildValues = t.buildValues
	}
	return opts
}

func (in *Installer) inform(message string) { in.Progress(install.Event{Message: message}) }
func (in *Installer) warn(message string) {
	in.Progress(install.Event{Message: message, Warning: true})
}

// unsoughtCards returns a warning for a run that took the installed bundles to more nodes and found no card on some.
// Those nodes may have the cards of a built-in recipe that is not installed, which the run did not look for.
func unsoughtCards(targets []*Target, results []*install.Result) string {
	vendors := slices.DeleteFunc(build.Builtins(), func(name string) bool {
		source, err := build.LoadBuiltin(name)
		return err != nil || len(source.Recipe.Devices) == 0
	})
	unsought := slices.DeleteFunc(slices.Clone(vendors), func(name string) bool {
		return slices.ContainsFunc(targets, func(t *Target) bool { return t.recipe.Name == name })
	})
	if len(unsought) == 0 || len(unsought) == len(vendors) {
		return ""
	}
	var empty []string
	without := map[string]int{}
	for _, result := range results {
		for _, node := range result.Nodes {
			if node.State == install.StateNoDevice {
				without[node.Name]++
				if without[node.Name] == len(results) {
					empty = append(empty, node.Name)
				}
			}
		}
	}
	if len(empty) == 0 {
		return ""
	}
	return fmt.Sprintf("install adds a vendor only if you name it, so the cards of %s were not looked for on %s. "+
		"'kubectl accel discover %s' looks for them, and 'kubectl accel install %[3]s' sets them up",
		strings.Join(unsought, " or "), text.SomeOf(empty), unsought[0])
}
