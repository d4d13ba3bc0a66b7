package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

func newUninstallCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var run nodeRun
	var key keyFlag
	var opts install.UninstallOptions
	cmd := &cobra.Command{
		Use:        "uninstall NAME",
		Short:      "Remove a bundle from the cluster",
		SuggestFor: []string{"delete", "remove"},
		Long: `Remove a bundle's workloads, labels and records. Restore the labels and objects
that the bundle replaced. Other bundles continue to work.

The command refuses to run while pods use the bundle's devices. It does not
change the hosts unless you give --purge, and it never deletes logs. If the
bundle is not installed, that is not an error.`,
		Example: `  # Remove the workloads and labels
  kubectl accel uninstall amd

  # Also undo the changes to the hosts
  kubectl accel uninstall amd --purge`,
		Args:              positional(0, "NAME"),
		ValidArgsFunction: completeEach(run.cluster.completeInstalled),
		RunE: func(cmd *cobra.Command, args []string) error {
			var err error
			if opts.PublicKey, err = key.read(); err != nil {
				return err
			}
			client, runOpts, err := run.start(cmd.Context())
			if err != nil {
				return err
			}
			opts.RunOptions = runOpts
			return run.finishOne(client.Uninstall(cmd.Context(), args[0], opts))
		},
	}
	run.register(cmd, streams)
	run.registerChanges(cmd)
	key.registerInstalled(cmd)
	cmd.Flags().BoolVar(&opts.Purge, "purge", false, "Also undo the host steps: remove the packages, "+
		"files and accounts that kubectl accel added")
	cmd.Flags().BoolVar(&opts.AllowInUse, "allow-in-use", false, "Continue even if pods use the devices; those pods keep their devices")
	return cmd
}
