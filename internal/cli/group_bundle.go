package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func bundleCommands(streams genericiooptions.IOStreams) []*cobra.Command {
	return []*cobra.Command{
		newMirrorCommand(streams),
		newInspectCommand(streams),
		newVerifyCommand(streams),
		newSignCommand(streams),
		newRegistryCommand(streams),
	}
}
