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
		Short:      "Print the Fleet file of the installed bundles",
		SuggestFor: []string{"get", "dump"},
		Long: `Print the Fleet file of all installed bundles, or of the bundles that you name.

The file is complete: it contains the keys, patches, objects and inventories,
and it pins each bundle by its digest. If you run 'install -f' with this file,
nothing changes.

The file holds no registry login. Where a value, a flag, a patch or an object
may be confidential, the file says <kept>. This means: keep what the cluster
has.`,
		Example: `  # Save an install that was made with flags as a file, to keep in git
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
				fmt.Fprintln(streams.ErrOut, "Warning:", warning)
			}
			return printFleet(streams.Out, output, exported.Text)
		},
	}
	cluster.register(cmd)
	output.register(cmd)
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "Print the data that may be confidential, instead of <kept>")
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
