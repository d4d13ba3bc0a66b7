package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

type versionInfo struct {
	Version  string         `json:"version"`
	Go       string         `json:"go"`
	Platform string         `json:"platform"`
	Formats  formatVersions `json:"formats"`
}

// formatVersions are the versions of what the plugin writes for a later one to read.
type formatVersions struct {
	Recipe string `json:"recipe"`
	Bundle int    `json:"bundle"`
	Agent  int    `json:"agent"`
	// Revision and Node are the records that an install keeps in the cluster.
	Revision int `json:"revision"`
	Node     int `json:"node"`
}

func newVersionCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of kubectl accel and of its formats",
		Example: `  # Print the versions for a script
  kubectl accel version -o json`,
		Args:              positional(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			info := versionInfo{
				Version: self.Version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
				Formats: formatVersions{
					Recipe: recipe.APIVersion, Bundle: bundle.FormatVersion, Agent: protocol.Version,
					Revision: record.RevisionFormat, Node: record.NodeFormat,
				},
			}
			return printResult(streams.Out, output, info, func(w io.Writer) {
				fmt.Fprintf(w, "Version:\t%s (%s, %s)\n", info.Version, info.Go, info.Platform)
				fmt.Fprintf(w, "Recipe format:\t%s\n", info.Formats.Recipe)
				fmt.Fprintf(w, "Bundle format:\t%d\n", info.Formats.Bundle)
				fmt.Fprintf(w, "Agent protocol:\t%d\n", info.Formats.Agent)
				fmt.Fprintf(w, "Revision record:\t%d\n", info.Formats.Revision)
				fmt.Fprintf(w, "Node record:\t%d\n", info.Formats.Node)
			})
		},
	}
	output.register(cmd)
	return cmd
}
