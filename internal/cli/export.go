package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
)

func newExportCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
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
			return printFleet(streams.Out, output, exported.Text)
		},
	}
	cluster.register(cmd)
	output.register(cmd)
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "Write out what may be confidential, in place of <kept>")
	return cmd
}

// printFleet writes the file as it is, with its comments, unless JSON was asked for.
func printFleet(w io.Writer, output outputFlag, text []byte) error {
	if output.format != "json" {
		_, err := w.Write(text)
		return err
	}
	data, err := yaml.YAMLToJSON(text)
	if err != nil {
		return err
	}
	return printResult(w, output, json.RawMessage(data), nil)
}
