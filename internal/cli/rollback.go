package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

func newRollbackCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var run nodeRun
	var key keyFlag
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Return a bundle to an earlier revision",
		Long: `Return a bundle's workloads, labels and settings to an earlier revision. The
default is the revision before the last change. The nodes are changed in the
same way as in an install.

The hosts do not change, so no package is downgraded. If the nodes still have
the images, a rollback works even when the registry is down. Revision 0 holds
the DaemonSets that 'install --adopt' took over.`,
		Example: `  # Undo the last upgrade
  kubectl accel rollback ascend

  # Give the nodes back to the vendor's own DaemonSets
  kubectl accel rollback ascend 0`,
		Args:              positional(1, "NAME"),
		ValidArgsFunction: completeEach(run.cluster.completeInstalled, run.cluster.completeRevisions),
		RunE: func(cmd *cobra.Command, args []string) error {
			var revision countFlag
			if len(args) > 1 {
				if err := revision.Set(args[1]); err != nil {
					return usagef("revision %q: %w", args[1], err)
				}
			}
			publicKey, err := key.read()
			if err != nil {
				return err
			}
			client, runOpts, err := run.start(cmd.Context())
			if err != nil {
				return err
			}
			opts := install.RollbackOptions{RunOptions: runOpts, Revision: revision.count, PublicKey: publicKey}
			return run.finishOne(client.Rollback(cmd.Context(), args[0], opts))
		},
	}
	run.register(cmd, streams)
	run.registerRollout(cmd)
	key.registerInstalled(cmd)
	return cmd
}
