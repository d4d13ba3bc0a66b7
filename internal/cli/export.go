package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
)

func newExportCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var cluster clusterFlags
	var showSecrets bool
	cmd := &cobra.Command{
		Use:        "export [NAME...]",
		Short:      "Print the Fleet file of what is installed",
		SuggestFor: []string{"get", "dump"},
		Long: `Print the Fleet file of the installed bundles, or of those that are named.

The file needs no other: keys, patches, objects and inventories are written in
it, and each bundle is pinned by its digest. 'install -f' on it changes nothing.

It holds no registry login. Where a value, a flag, a patch or an object may be
confidential, it says <kept>, which stands for what the cluster has.`,
		Example: `  # Move an install that was made with flags into git
  kubectl accel export > fleet.yaml
  kubectl accel diff -f fleet.yaml`,
		Args:              positional(fleet.MaxBundles),
		ValidArgsFunction: completeEach(cluster.completeInstalled),
		RunE: func(cmd *cobra.Command, args []string) error {
			access, err := cluster.connect(cmd.Context())
			if err != nil {
				return err
			}
			exported, err := fleet.Export(cmd.Context(), access, args, showSecrets)
			if err != nil {
				return err
			}
			for _, warning := range exported.Warnings {
				fmt.Fprintln(streams.ErrOut, "warning:", warning)
			}
			_, err = streams.Out.Write(exported.Text)
			return err
		},
	}
	cluster.register(cmd)
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "Write out what may be confidential, in place of <kept>")
	return cmd
}
