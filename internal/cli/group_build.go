package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func buildCommands(streams genericiooptions.IOStreams) []*cobra.Command {
	return []*cobra.Command{newBuildCommand(streams), newInitCommand(streams)}
}
