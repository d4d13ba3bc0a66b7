// Package cli is the command line: a file for each command, and the flags and
// printing that they share.
package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Run executes the command line in argv and returns the exit status.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	root := newRootCommand(streams)
	root.SetArgs(argv[1:])
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	fmt.Fprintf(streams.ErrOut, "error: %v\n", err)
	status := exitStatus(err)
	if status == exitUsage {
		fmt.Fprintf(streams.ErrOut, "See '%s --help' for usage.\n", cmd.CommandPath())
	}
	return status
}

func newRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-accel",
		Short:         "Take nodes with accelerators from bare to schedulable, offline",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl accel"},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	addGroup(root, "Build Commands:", buildCommands(streams)...)
	addGroup(root, "Bundle Commands:", bundleCommands(streams)...)
	addGroup(root, "Cluster Commands:", clusterCommands(streams)...)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
