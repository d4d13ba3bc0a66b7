package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// installFleet builds and checks all the targets of a file, and only then installs the first.
func (in *Installer) installFleet(ctx context.Context, targets []*Target, report *Report) error {
	installed, err := in.Client.Installed(ctx)
	if err != nil {
		return err
	}
	var dir string
	if slices.ContainsFunc(targets, func(t *Target) bool { return t.builtin != nil }) {
		if dir, err = scratchDir(); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	} else if in.Inputs != "" {
		return argumentErrorf("--inputs is for building a built-in recipe, and the file names none")
	}
	if err := in.prepareFleet(ctx, targets, dir); err != nil {
		return err
	}
	report.Unnamed = slices.DeleteFunc(installed, func(name string) bool {
		return slices.ContainsFunc(targets, func(t *Target) bool { return t.recipe.Name == name })
	})
	in.installEach(ctx, targets, report)
	for _, name := range report.Unnamed {
		in.warn(fmt.Sprintf("%s is installed, but is not in the file, and was left as it is; 'kubectl accel uninstall %[1]s' removes it", name))
	}
	return nil
}

// prepareFleet builds the built-in recipes into dir, and holds every target against the cluster. It changes nothing there.
func (in *Installer) prepareFleet(ctx context.Context, targets []*Target, dir string) error {
	file := targets[0].declared.file
	var intended []install.Intended
	for _, t := range targets {
		t.declared.opts.RunOptions = in.Options.RunOptions
		if t.builtin != nil {
			t.declared.at("source", in.buildDeclared(ctx, t, dir))
		}
		if ctx.Err() != nil {
			return errors.New("interrupted; nothing was installed")
		}
		intended = append(intended, install.Intended{From: t.from, Name: t.recipe.Name, Options: in.optionsFor(t)})
	}
	if !file.None() {
		return file.Err()
	}
	for i, err := range in.Client.Check(ctx, intended) {
		targets[i].declared.report("", err)
	}
	if !file.None() && len(targets) > 1 && !in.Options.DryRun {
		return fmt.Errorf("%w\nNo bundle of the file was changed", file.Err())
	}
	return file.Err()
}

func (in *Installer) buildDeclared(ctx context.Context, t *Target, dir string) error {
	d, own := t.declared, *in
	own.Options, own.Inputs = d.opts, cmp.Or(d.entry.Inputs, in.Inputs)
	if own.needsSignature(ctx, t) {
		return fmt.Errorf("%s was installed with a key, and this builds a new bundle, which has no signature; give a signed bundle, "+
			"or add --drop-key to stop checking signatures", t.recipe.Name)
	}
	if err := own.buildAll(ctx, []*Target{t}, dir); err != nil {
		return err
	}
	b, err := bundle.Open(ctx, *t.from, bundle.OpenOptions{})
	if err != nil {
		return err
	}
	d.validate(b)
	return b.Close()
}
