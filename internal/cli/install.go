package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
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
		Short:      "Install or upgrade bundles, and wait for their devices",
		SuggestFor: []string{"upgrade", "update", "apply"},
		Long: `Install or upgrade bundles, and wait until their devices are allocatable.

The command surveys the nodes, labels them, prepares their hosts and starts the
workloads. It begins with one canary node of each kind, and then works in
batches. A node that fails is moved back to what it ran before.

You can run the command again at any time. It then finishes an interrupted
install, sets up new nodes, and restores what was edited or deleted.

BUNDLE can be the name of a built-in recipe (` + strings.Join(build.Builtins(), ", ") + `).
The command then builds the recipe for the nodes that have its cards. It takes
the inputs from --inputs, or downloads them.

Without BUNDLE, the command builds and installs each built-in recipe whose cards
it finds. But if the cluster already has bundles, it installs only those again,
as they were recorded. It does not upgrade or add a bundle.

Nodes pull images from --registry, or from the registry that holds the bundle.
If there is no such registry, the command starts the store (a registry inside
the cluster) and fills it through the API server.

The cluster remembers the registry, the pull secret, the key, the node scope,
the values and the overrides. You do not need to give them again.

With --watch, the command installs nothing new and keeps running. When a node
joins, returns or gets a driver, it sets up that node from the recorded
revisions.

With -f, a Fleet file lists the bundles and all their settings. The whole file
is checked before the first change. A setting that is not in the file gets its
default, not its remembered value. 'export' prints a Fleet file. A small one
looks like this:

  apiVersion: kubectl-accel.dev/v1
  kind: Fleet
  bundles:
    - {source: ./ascend.tar, values: {volcano: true}}`,
		Example: `  # Find the cards, then build and install the bundles that they need
  kubectl accel install

  # Make the cluster match a Fleet file
  kubectl accel install -f fleet.yaml

  # Install offline, with no registry
  kubectl accel install ascend.tar

  # Copy a bundle to the cluster's registry and install it
  kubectl accel install ascend.tar --registry registry.example/accel/ascend

  # See what an upgrade would change
  kubectl accel install registry.example/accel/ascend:26.1.0 --dry-run

  # Upgrade one rack first, and then all nodes
  kubectl accel install registry.example/accel/ascend:26.1.0 -l rack=a1
  kubectl accel install registry.example/accel/ascend:26.1.0 --all-nodes

  # Set up each new node when it joins, and then remove its startup taint
  kubectl accel install --watch --startup-taint example.com/accel-not-ready

  # Take over from the vendor's own installer
  kubectl accel install ascend.tar --adopt --inventory inventory_file`,
		Args: positional(fleet.MaxBundles),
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
