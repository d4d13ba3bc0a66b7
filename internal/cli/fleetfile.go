package cli

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/spf13/pflag"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// declaredTargets returns the targets of the Fleet file, and the options of the flags.
// It reads the cluster only if the file refers to it.
func (f *installFlags) declaredTargets(ctx context.Context, run *nodeRun, args []string) ([]*targets.Target, install.Options, error) {
	if err := f.checkBesideFile(args); err != nil {
		return nil, install.Options{}, err
	}
	file, err := fleet.Read(f.files[0], run.streams.In)
	if err != nil {
		return nil, install.Options{}, err
	}
	if f.inputs != "" && file.HasInputs() {
		return nil, install.Options{}, usagef("--inputs cannot be given with a file that has the key inputs; remove the flag or the key")
	}
	opts, err := f.source.options()
	if err != nil {
		return nil, install.Options{}, err
	}
	histories := sync.OnceValues(func() (map[string]record.History, error) {
		access, err := run.cluster.connect(ctx)
		if err != nil {
			return nil, err
		}
		return access.Revisions().All(ctx)
	})
	list, err := targets.Declared(ctx, file, opts, func(name string) (*record.Revision, error) {
		all, err := histories()
		return all[name].Latest(), err
	})
	return list, opts, err
}

// checkBesideFile refuses the arguments and flags that would make the cluster differ from the file.
func (f *installFlags) checkBesideFile(args []string) error {
	switch {
	case len(f.files) > 1:
		return usagef("-f is given %d times; list all the bundles in one file", len(f.files))
	case f.files[0] == "":
		return usagef("-f is empty; give a Fleet file, or - for standard input")
	case len(args) > 0:
		return usagef("unexpected argument %q: with -f, the file lists the bundles", args[0])
	}
	var errs []error
	f.source.flags.Visit(func(flag *pflag.Flag) {
		if key, isKey := fleet.KeyOf(flag.Name); isKey {
			errs = append(errs, usagef("--%s cannot be given with -f; use the key %s in the file", flag.Name, key))
		} else if slices.Contains([]string{"all-nodes", "reset-values", "reset-overrides"}, flag.Name) {
			errs = append(errs, usagef("--%s is not needed with -f, because a setting that is not in the file gets its default; "+
				"remove the flag", flag.Name))
		}
	})
	return errors.Join(errs...)
}
