package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func clusterCommands(streams genericiooptions.IOStreams) []*cobra.Command {
	return []*cobra.Command{
		newDiscoverCommand(streams),
		newInstallCommand(streams),
		newStatusCommand(streams),
		newHistoryCommand(streams),
		newRollbackCommand(streams),
		newUninstallCommand(streams),
		newDoctorCommand(streams),
	}
}
