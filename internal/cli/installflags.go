package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// installFlags say what the cluster should have. install and diff share them.
type installFlags struct {
	source    sourceFlags
	overrides overrideFlags
	inputs    folderFlag
	files     []string
}

func (f *installFlags) register(cmd *cobra.Command) {
	f.source.register(cmd)
	f.overrides.register(cmd)
	flags, opts := cmd.Flags(), &f.source.opts
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "Read the bundles and all their settings from this Fleet `FILE` (- means "+
		"standard input)")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // fails only for a flag that does not exist
	flags.Var(&f.inputs, "inputs", "Look for the inputs of built-in recipes under `DIR`, at any depth")
	_ = cmd.MarkFlagDirname("inputs") // fails only for a flag that does not exist
	flags.BoolVar(&opts.ResetValues, "reset-values", false, "Forget the values that earlier installs set")
	flags.BoolVar(&opts.Adopt, "adopt", false, "Take over from another installer's DaemonSets, and save them as revision 0")
	flags.BoolVar(&opts.OverwriteLabels, "overwrite-labels", false, "Replace node labels that someone set to another value")
}

// prepare starts the run, and returns what the flags and the arguments ask for, with the installer that takes it.
func (f *installFlags) prepare(ctx context.Context, run *nodeRun, args []string) (*targets.Installer, []*targets.Target, error) {
	read := f.namedTargets
	if len(f.files) > 0 {
		read = f.declaredTargets
	}
	list, opts, err := read(ctx, run, args)
	if err != nil {
		return nil, nil, err
	}
	client, runOpts, err := run.start(ctx)
	if err != nil {
		return nil, nil, err
	}
	opts.RunOptions = runOpts
	if len(list) == 0 && len(f.files) == 0 {
		access, err := run.cluster.connect(ctx)
		if err != nil {
			return nil, nil, err
		}
		if list, err = targets.Implied(ctx, access, client); err != nil {
			return nil, nil, err
		}
	}
	installer := run.installer(client, opts)
	installer.Inputs = string(f.inputs)
	return installer, list, nil
}

// namedTargets returns the targets that the arguments name, and the options that the flags give.
func (f *installFlags) namedTargets(ctx context.Context, run *nodeRun, args []string) ([]*targets.Target, install.Options, error) {
	opts, err := f.source.options()
	if err == nil {
		err = f.overrides.addTo(&opts)
	}
	if err != nil {
		return nil, opts, err
	}
	if opts.Registry.InsecureHost, err = insecureHost(ctx, &run.cluster, &opts, args); err != nil {
		return nil, opts, err
	}
	list, err := targets.Named(ctx, args, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
	return list, opts, err
}
