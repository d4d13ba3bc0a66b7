package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// declaration is what a Fleet file says of a target.
type declaration struct {
	file  *fleet.File
	entry *fleet.Entry
	opts  install.Options
}

// at records an error at a key of the entry. It keeps only the error's text, so that a mistake in the file is not taken for a usage
// error.
func (d *declaration) at(key string, err error) {
	if err != nil {
		d.file.At(d.entry.Path.Key(key), errors.New(fleet.Reword(err).Error()))
	}
}

// Declared returns the targets of a Fleet file. It opens every bundle, checks its signature, and holds the file's settings
// against it. Its error has a line for each mistake. run holds the options that stay flags.
func Declared(ctx context.Context, file *fleet.File, run install.Options, installed fleet.Installed) ([]*Target, error) {
	var targets []*Target
	for _, entry := range file.Entries {
		d := &declaration{file: file, entry: entry, opts: run}
		d.opts.Registry.InsecureHost = entry.InsecureHost()
		t, err := d.target(ctx, installed)
		switch {
		case err != nil || ctx.Err() != nil:
			return nil, cmp.Or(ctx.Err(), err)
		case t == nil:
		case slices.ContainsFunc(targets, func(other *Target) bool { return other.recipe.Name == t.recipe.Name }):
			d.at("source", fmt.Errorf("an earlier bundle is called %s too, and a cluster can have only one bundle with that name; "+
				"to give some nodes other settings, use pools", t.recipe.Name))
		default:
			targets = append(targets, t)
		}
	}
	return targets, file.Err()
}

// target returns nil if the source is at fault, and an error only if the cluster cannot be read.
func (d *declaration) target(ctx context.Context, installed fleet.Installed) (*Target, error) {
	t := new(Target)
	var b *bundle.Bundle
	var err error
	if name, digest, pinned := d.entry.Pinned(); pinned {
		latest, readErr := installed(name)
		switch {
		case readErr != nil:
			return nil, readErr
		case latest == nil || latest.Withdrawn() || latest.Content.Digest != digest:
			err = fmt.Errorf("this stands for the installed %s, but the cluster has no bundle with that digest; "+
				"give its file or its reference", name)
		default:
			t.recipe = &latest.Content.Recipe
		}
	} else {
		t, b, err = d.open(ctx)
	}
	if err != nil {
		d.at("source", err)
		return nil, nil
	}
	if b != nil {
		defer b.Close()
	}
	t.declared = d
	if d.opts, err = d.entry.Options(d.opts, t.recipe.Name, installed); err != nil {
		return nil, err
	}
	// What follows from a wrong value or workload would only repeat it.
	if fits := d.fit(t); fits && b != nil {
		d.validate(b)
	}
	return t, nil
}

// open returns no bundle for a built-in recipe.
func (d *declaration) open(ctx context.Context) (*Target, *bundle.Bundle, error) {
	t, err := parseTarget(d.entry.Source)
	switch {
	case err != nil:
		return nil, nil, err
	case t.builtin != nil && d.entry.Key() != nil:
		return nil, nil, errors.New("a bundle that install builds has no signature, so key cannot check it; build and sign it first")
	case t.builtin != nil:
		return t, nil, nil
	}
	b, err := bundle.Open(ctx, *t.from, bundle.OpenOptions{Registry: d.opts.Registry, PublicKey: d.entry.Key()})
	if err != nil {
		return nil, nil, err
	}
	// A tag that moves after the check changes nothing.
	t.from, t.recipe = &b.Location, b.Recipe
	return t, b, nil
}

// fit sorts the values by their stage, and reports whether they and the names of the workloads are the recipe's.
func (d *declaration) fit(t *Target) bool {
	fits := true
	check := func(key string, err error) {
		d.at(key, err)
		fits = fits && err == nil
	}
	t.buildValues, t.installValues = map[string]string{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(d.opts.Values)) {
		check("values."+name, t.take(name, d.opts.Values[name]))
	}
	d.opts.Values = t.installValues
	var workloads []string
	for _, workload := range t.recipe.Workloads {
		workloads = append(workloads, workload.Name)
	}
	checkWorkloads := func(key string, names []string) {
		for _, name := range names {
			if !slices.Contains(workloads, name) {
				check(key+"."+name, fmt.Errorf("%s has no such workload; %s", t.recipe.Name, suggest.Hint(name, workloads)))
			}
		}
	}
	checkWorkloads("args", slices.Sorted(maps.Keys(d.opts.Args)))
	checkWorkloads("resources", slices.Sorted(maps.Keys(d.opts.Resources)))
	// The rest of a pool is checked against the built bundle, which for a built-in recipe takes a survey and downloads.
	for i, pool := range d.opts.Pools {
		key := string(strictyaml.Path("pools").Index(i))
		for _, name := range slices.Sorted(maps.Keys(pool.Values)) {
			if !isBuildValue(t.recipe, name) {
				_, err := t.recipe.Resolve(recipe.StageInstall, map[string]string{name: pool.Values[name]}, nil)
				check(key+".values."+name, err)
			}
		}
		checkWorkloads(key+".args", slices.Sorted(maps.Keys(pool.Args)))
		checkWorkloads(key+".resources", slices.Sorted(maps.Keys(pool.Resources)))
	}
	return fits
}

func isBuildValue(r *recipe.Recipe, name string) bool {
	return slices.ContainsFunc(r.Values, func(v recipe.Value) bool { return v.Name == name && v.Stage == recipe.StageBuild })
}

// take gives a target one value of a file. A bundle that is built already takes only the build values that it was built with.
func (t *Target) take(name, setting string) error {
	stage, values := recipe.StageInstall, t.installValues
	if isBuildValue(t.recipe, name) {
		stage, values = recipe.StageBuild, t.buildValues
	}
	if stage == recipe.StageBuild && t.builtin == nil {
		built, same, err := builtWith(t.recipe, name, setting)
		if err == nil && !same {
			err = fmt.Errorf("this is a build value, and the bundle was built with %q; build another bundle, or remove the key", built)
		}
		return err
	}
	values[name] = setting
	_, err := t.recipe.Resolve(stage, map[string]string{name: setting}, nil)
	return err
}

// validate checks the options against the bundle. To find the line of a mistake, it adds one part of them at a time.
func (d *declaration) validate(b *bundle.Bundle) {
	if d.opts.Validate(b) == nil {
		return
	}
	some := d.opts
	some.Args, some.Patches, some.Objects, some.Pools = nil, nil, nil, nil
	fails := func(key strictyaml.Path) bool {
		err := some.Validate(b)
		d.report(string(key), err)
		return err != nil
	}
	if fails("values") {
		return
	}
	for i := range d.opts.Objects {
		some.Objects = d.opts.Objects[:i+1]
		if fails(strictyaml.Path("objects").Index(i)) {
			return
		}
	}
	some.Args = d.opts.Args
	if fails("args") {
		return
	}
	for i := range d.opts.Patches {
		some.Patches = d.opts.Patches[:i+1]
		if fails(strictyaml.Path("patches").Index(i)) {
			return
		}
	}
	d.report("pools", d.opts.Validate(b))
}

// report records an error of the install package. One about a pool goes to that pool's key, and any other to key.
func (d *declaration) report(key string, err error) {
	mistake, inPool := errors.AsType[*install.PoolError](err)
	if !inPool {
		d.at(key, err)
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			d.report(key, one)
		}
		return
	}
	i := slices.IndexFunc(d.opts.Pools, func(pool install.Pool) bool { return pool.Name == mistake.Pool })
	d.at(string(strictyaml.Path("pools").Index(i).Key(mistake.Key)), mistake.Err)
}
