package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// maxBundles is how many bundles one command takes.
const maxBundles = fleet.MaxBundles

// installFlags say what the cluster should have. install and diff share them.
type installFlags struct {
	source    sourceFlags
	overrides overrideFlags
	inputs    string
	files     []string
}

func (f *installFlags) register(cmd *cobra.Command) {
	f.source.register(cmd)
	f.overrides.register(cmd)
	flags, opts := cmd.Flags(), &f.source.opts
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "Read the bundles and all their settings from this Fleet `FILE` (- means "+
		"standard input)")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json") // fails only for a flag that does not exist
	flags.StringVar(&f.inputs, "inputs", "", "Look for the inputs of built-in recipes under `DIR`, at any depth")
	_ = cmd.MarkFlagDirname("inputs") // fails only for a flag that does not exist
	flags.BoolVar(&opts.ResetValues, "reset-values", false, "Forget the values that earlier installs set")
	flags.BoolVar(&opts.Adopt, "adopt", false, "Take over from another installer's DaemonSets, and save them as revision 0")
	flags.BoolVar(&opts.OverwriteLabels, "overwrite-labels", false, "Replace node labels that someone set to another value")
}

// prepare starts the run, and returns what the flags and the arguments ask for, with the installer that takes it.
func (f *installFlags) prepare(ctx context.Context, run *nodeRun, args []string) (*targets.Installer, []*targets.Target, error) {
	if f.source.flags.Changed("inputs") && f.inputs == "" {
		return nil, nil, usagef("--inputs is empty; give a folder, or leave the flag out")
	}
	if len(f.files) > 0 {
		return f.prepareFleet(ctx, run, args)
	}
	opts, err := f.source.options()
	if err == nil {
		err = f.overrides.addTo(&opts)
	}
	if err != nil {
		return nil, nil, err
	}
	if opts.Registry.InsecureHost, err = insecureHost(ctx, &run.cluster, &opts, args); err != nil {
		return nil, nil, err
	}
	list, err := targets.Named(ctx, args, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
	if err != nil {
		return nil, nil, err
	}
	client, runOpts, err := run.start(ctx)
	if err != nil {
		return nil, nil, err
	}
	opts.RunOptions = runOpts
	if len(list) == 0 {
		access, err := run.cluster.connect(ctx)
		if err != nil {
			return nil, nil, err
		}
		if list, err = targets.Implied(ctx, access, client); err != nil {
			return nil, nil, err
		}
	}
	installer := run.installer(client, opts)
	installer.Inputs = f.inputs
	return installer, list, nil
}
