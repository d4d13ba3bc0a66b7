package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

type installCommand struct {
	run   nodeRun
	flags installFlags
	watch watchFlags
}

func newInstallCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var c installCommand
	cmd := &cobra.Command{
		Use:        "install [BUNDLE...]",
		Short:      "Install or upgrade bundles, and wait for the devices",
		SuggestFor: []string{"upgrade", "update", "apply"},
		Long: `Install or upgrade bundles, and wait until their devices are allocatable.

It surveys the nodes, labels them, prepares their hosts and places the
workloads: on one canary node of each kind first, then in batches. A node that
fails is moved back. Running it again finishes an interrupted install, serves
nodes that have joined and mends drift.

A BUNDLE may be the name of a built-in recipe (` + strings.Join(build.Builtins(), ", ") + `),
which is then built for the nodes that have its cards, from --inputs or by
download. With no BUNDLE, it does so for every recipe whose cards it finds; on
a cluster that has bundles, it installs those again as they were recorded, and
neither upgrades nor adds one.

Nodes pull from --registry, or from the registry that the bundle is in. With
neither, a registry is started inside the cluster and filled through the API
server.

The registry, the pull secret, the key, the node scope, values and overrides are
remembered, and need not be given again.

With --watch it installs nothing new. It keeps running, and serves each node
that joins, returns or gains a driver from the recorded revisions.

With -f, a Fleet file lists the bundles and all their settings. It is checked as
a whole before the first change, and what it leaves out is the default, not
what was remembered. It starts like this, and 'export' prints one:

  apiVersion: kubectl-accel.dev/v1
  kind: Fleet
  bundles:
    - {source: ./ascend.tar, values: {volcano: true}}`,
		Example: `  # Find the cards, build what they need, and install it
  kubectl accel install

  # Make the cluster as a file in git says
  kubectl accel install -f fleet.yaml

  # Offline, with no registry
  kubectl accel install ascend.tar

  # Copy a bundle to the cluster's registry and install it
  kubectl accel install ascend.tar --registry registry.example/accel/ascend

  # See what an upgrade would change
  kubectl accel install registry.example/accel/ascend:26.1.0 --dry-run

  # Try it on one rack, and then everywhere
  kubectl accel install registry.example/accel/ascend:26.1.0 -l rack=a1
  kubectl accel install registry.example/accel/ascend:26.1.0 --all-nodes

  # Serve new nodes as they come, and then let pods onto them
  kubectl accel install --watch --startup-taint example.com/accel-not-ready

  # Take over from the vendor's own installer
  kubectl accel install ascend.tar --adopt --inventory inventory_file`,
		Args: positional(maxBundles),
		RunE: func(cmd *cobra.Command, args []string) error { return c.execute(cmd.Context(), args) },
	}
	c.run.register(cmd, streams)
	c.run.registerRollout(cmd)
	c.flags.register(cmd)
	c.watch.register(cmd)
	cmd.Flags().BoolVar(&c.flags.source.opts.Atomic, "atomic", false, "Roll back if a node or a workload fails")
	return cmd
}

func (c *installCommand) execute(ctx context.Context, args []string) error {
	if err := c.watch.check(args); err != nil {
		return err
	}
	if c.watch.on {
		return c.watch.run(ctx, &c.run)
	}
	installer, list, err := c.flags.prepare(ctx, &c.run, args)
	if err != nil {
		return err
	}
	return c.run.finish(installer.Install(ctx, list))
}
