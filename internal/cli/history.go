package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

type historyResult struct {
	Name      string             `json:"name"`
	Revisions []install.Revision `json:"revisions"`
}

func newHistoryCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var cluster clusterFlags
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List a bundle's revisions",
		Long: `List a bundle's revisions, oldest first. The last ten are kept, and any older
one that a node still runs.`,
		Example: `  # See what 'rollback' can return to
  kubectl accel history ascend`,
		Args: positional(0, "NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := cluster.client(nil)
			if err != nil {
				return err
			}
			revisions, err := client.History(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printResult(streams.Out, output, historyResult{args[0], revisions}, func(w io.Writer) {
				fmt.Fprintln(w, "REVISION\tTIME\tSTATE\tVERSION\tDIGEST\tDETAIL")
				for i := range revisions {
					rev := &revisions[i]
					_, hex, _ := strings.Cut(rev.Digest.String(), ":")
					fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%.12s\t%s\n", rev.Number, rev.Time.Format(time.RFC3339), rev.State,
						cmp.Or(rev.Version, "-"), cmp.Or(hex, "-"), cmp.Or(describeRevision(rev), "-"))
				}
			})
		},
	}
	cluster.register(cmd)
	output.register(cmd)
	return cmd
}

func describeRevision(rev *install.Revision) string {
	var parts []string
	if len(rev.Adopted) > 0 {
		parts = append(parts, "adopted "+strings.Join(rev.Adopted, ", "))
	}
	if rev.RollbackTo != nil {
		parts = append(parts, fmt.Sprint("rollback to ", *rev.RollbackTo))
	}
	if rev.Selector != "" {
		parts = append(parts, "-l "+rev.Selector)
	}
	if rev.Inventory {
		parts = append(parts, "an inventory")
	}
	for _, name := range slices.Sorted(maps.Keys(rev.Values)) {
		parts = append(parts, name+"="+rev.Values[name])
	}
	return printable(strings.Join(append(parts, describeOverrides(rev)...), "; "))
}

// describeOverrides words a revision's overrides like the flags that gave them.
func describeOverrides(rev *install.Revision) []string {
	var parts []string
	for _, workload := range slices.Sorted(maps.Keys(rev.Args)) {
		for _, arg := range rev.Args[workload] {
			parts = append(parts, "--arg "+workload+"="+arg)
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(rev.Resources)) {
		var settings []string
		for side, list := range map[string]corev1.ResourceList{"requests": rev.Resources[workload].Requests, "limits": rev.Resources[workload].Limits} {
			for name, amount := range list {
				settings = append(settings, fmt.Sprintf("%s.%s=%s", side, name, &amount))
			}
		}
		slices.Sort(settings)
		parts = append(parts, "--resources "+workload+"="+strings.Join(settings, ","))
	}
	for _, t := range rev.Tolerations {
		parts = append(parts, "--toleration "+strings.TrimSuffix(strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+string(t.Effect), ":"))
	}
	for _, origin := range rev.Patches {
		parts = append(parts, "patch "+origin)
	}
	return parts
}
