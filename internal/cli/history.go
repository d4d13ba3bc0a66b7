package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

type historyResult struct {
	Name      string             `json:"name"`
	Revisions []install.Revision `json:"revisions"`
	// Unchecked words what the user lacks the rights to read.
	Unchecked []string `json:"unchecked,omitempty"`
}

func newHistoryCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List a bundle's revisions",
		Long: `List a bundle's revisions, oldest first.

The cluster keeps the last ten revisions, and any older revision that a node
still runs.`,
		Example: `  # See which revisions 'rollback' can return to
  kubectl accel history ascend`,
		Args:              positional(0, "NAME"),
		ValidArgsFunction: completeEach(cluster.completeInstalled),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := cluster.client(nil)
			if err != nil {
				return err
			}
			revisions, err := client.History(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			result := historyResult{Name: args[0], Revisions: revisions}
			for i := range revisions {
				if rev := &revisions[i]; len(rev.Hidden) > 0 {
					result.Unchecked = append(result.Unchecked, fmt.Sprintf("revision %d: %s", rev.Number, strings.Join(rev.Hidden, ", ")))
				}
			}
			return printResult(streams.Out, output, result, func(w io.Writer) {
				display.History(w, revisions)
				display.Unchecked(w, result.Unchecked)
			})
		},
	}
	cluster.register(cmd)
	output.register(cmd)
	return cmd
}
