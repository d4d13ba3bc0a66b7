// Package cli is the command line: a file for each command, and the flags that they share.
// Package display writes what they print, and package targets works out what install acts on.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Run executes the command line in argv and returns the exit status.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	args := argv[1:]
	result := newResultWriter(streams.Out, args)
	if result != nil {
		streams.Out = result
	}
	root := newRootCommand(streams)
	// kubectl completes a plugin's words by running a program of this name.
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(withVerbosityLevel(root, args))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errDiffers) {
		return exitDiffers
	}
	fmt.Fprintf(streams.ErrOut, "error: %v\n", err)
	status := exitStatus(err)
	if status == exitUsage {
		fmt.Fprintf(streams.ErrOut, "See '%s --help' for usage.\n", cmd.CommandPath())
	}
	if cmd.Name() == "diff" {
		status = exitDiffFailed
	}
	result.fail(err, status)
	return status
}

func newRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-accel",
		Short: "Set up NPUs and GPUs on Kubernetes nodes, also offline",
		Long: `Set up NPUs and GPUs on Kubernetes nodes so that pods can use them, also
offline.

First you build a bundle from a recipe. The bundle holds every image, manifest
and host package. Then you mirror the bundle to a registry that the cluster can
reach, and install it from there. Recipes for Huawei Ascend, AMD and NVIDIA are
built in.

A BUNDLE is a registry reference that includes its host, an archive (a .tar
file) or a folder.`,
		Example: `  # Build the AMD bundle on a machine with internet access
  kubectl accel build amd --to amd.tar

  # Copy it into the cluster's registry and install it
  kubectl accel install amd.tar --registry registry.example/accel/amd

  # See what each node offers
  kubectl accel status`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl accel"},
		SilenceErrors: true,
		SilenceUsage:  true,
		// The scripts that cobra writes would complete a program called kubectl-accel, not kubectl.
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetHelpFunc(printHelp)
	addVerbosityFlag(root)

	addGroup(root, "Build Commands:", newBuildCommand(streams), newInputsCommand(streams), newInitCommand(streams))
	addGroup(root, "Bundle Commands:",
		newMirrorCommand(streams), newInspectCommand(streams), newVerifyCommand(streams), newSignCommand(streams),
		newSBOMCommand(streams), newRegistryCommand(streams))
	addGroup(root, "Cluster Commands:",
		newDiscoverCommand(streams), newInstallCommand(streams), newDiffCommand(streams),
		newStatusCommand(streams), newHistoryCommand(streams),
		newExportCommand(streams), newRollbackCommand(streams), newUninstallCommand(streams), newDoctorCommand(streams))
	help := newHelpCommand()
	addGroup(root, "Other Commands:", newCompletionCommand(streams), newVersionCommand(streams), help)
	root.SetHelpCommand(help)
	walk(root, requireSubcommand)
	walk(root, checkFlagsAsUsage)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// walk visits cmd and every command below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}
