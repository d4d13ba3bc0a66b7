package cli

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

type installCommand struct {
	run       nodeRun
	source    sourceFlags
	overrides overrideFlags
}

func newInstallCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var c installCommand
	cmd := &cobra.Command{
		Use:   "install BUNDLE...",
		Short: "Install or upgrade bundles, and wait for the devices",
		Long: `Install or upgrade bundles, and wait until their devices are allocatable.

It surveys the nodes, labels them, prepares their hosts and places the
workloads: on one canary node of each kind first, then in batches. A node that
fails is moved back. Running it again finishes an interrupted install, serves
nodes that have joined and mends drift.

The registry, the pull secret, the key, the node scope, values and overrides are
remembered, and need not be given again.`,
		Example: `  # Copy a bundle to the cluster's registry and install it
  kubectl accel install ascend.tar --registry registry.example/accel/ascend

  # See what an upgrade would change
  kubectl accel install registry.example/accel/ascend:26.1.0 --dry-run

  # Try it on one rack, and then everywhere
  kubectl accel install registry.example/accel/ascend:26.1.0 -l rack=a1
  kubectl accel install registry.example/accel/ascend:26.1.0 --all-nodes

  # Take over from the vendor's own installer
  kubectl accel install ascend.tar --adopt --inventory inventory_file`,
		Args: positional(maxBundles-1, "BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.execute(cmd.Context(), args) },
	}
	c.run.register(cmd, streams)
	c.run.registerRollout(cmd)
	c.source.register(cmd)
	c.overrides.register(cmd)
	flags, opts := cmd.Flags(), &c.source.opts
	flags.BoolVar(&opts.ResetValues, "reset-values", false, "Forget the values that earlier installs set")
	flags.BoolVar(&opts.Adopt, "adopt", false, "Take over from another installer's DaemonSets, saving them as revision 0")
	flags.BoolVar(&opts.OverwriteLabels, "overwrite-labels", false, "Replace node labels that someone set to another value")
	flags.BoolVar(&opts.Atomic, "atomic", false, "Roll back if a node fails")
	return cmd
}

// maxBundles is how many bundles one command takes.
const maxBundles = 16

func (c *installCommand) execute(ctx context.Context, args []string) error {
	opts, err := c.source.options()
	if err == nil {
		err = c.overrides.addTo(&opts)
	}
	if err != nil {
		return err
	}
	if len(args) > 1 && c.overrides.namesWorkloads() {
		return usagef("--arg, --resources and --patch speak of one bundle's workloads: install the bundles one at a time")
	}
	client, run, err := c.run.start()
	if err != nil {
		return err
	}
	opts.RunOptions = run
	jobs, err := installJobs(ctx, args, opts)
	if err != nil {
		return err
	}
	var rep report
	for _, job := range jobs {
		result, err := client.Install(ctx, job.from, job.opts)
		if rep.add(result, err); ctx.Err() != nil || errors.Is(err, install.ErrDeclined) {
			break
		}
	}
	return c.run.finish(&rep)
}

// installJob is one bundle with its share of the options.
type installJob struct {
	from bundle.Location
	opts install.Options
}

// installJobs gives each bundle the values that it declares. Several bundles are all checked before any is installed.
func installJobs(ctx context.Context, args []string, opts install.Options) ([]installJob, error) {
	jobs := make([]installJob, len(args))
	for i, arg := range args {
		from, err := parseLocation(arg)
		if err != nil {
			return nil, err
		}
		jobs[i] = installJob{from, opts}
	}
	if len(jobs) == 1 {
		return jobs, nil
	}
	unclaimed := maps.Clone(opts.Values)
	var names []string
	for i := range jobs {
		b, err := bundle.Open(ctx, jobs[i].from, bundle.OpenOptions{Registry: opts.Registry, PublicKey: opts.PublicKey})
		if err != nil {
			return nil, err
		}
		if err := b.Close(); err != nil {
			return nil, err
		}
		if slices.Contains(names, b.Recipe.Name) {
			return nil, usagef("two of the bundles are called %s, and a cluster has one of a name", b.Recipe.Name)
		}
		names, jobs[i].from, jobs[i].opts.Values = append(names, b.Recipe.Name), b.Location, map[string]string{}
		for _, value := range b.Recipe.Values {
			if setting, ok := opts.Values[value.Name]; ok && value.Stage == recipe.StageInstall {
				jobs[i].opts.Values[value.Name] = setting
				delete(unclaimed, value.Name)
			}
		}
		if _, err := b.Recipe.Resolve(recipe.StageInstall, jobs[i].opts.Values, nil); err != nil {
			return nil, err
		}
	}
	if len(unclaimed) > 0 {
		return nil, usagef("none of the bundles has an install value %q; 'kubectl accel inspect' lists a bundle's values", slices.Min(slices.Collect(maps.Keys(unclaimed))))
	}
	return jobs, nil
}
