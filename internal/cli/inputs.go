package cli

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

type inputsFlags struct {
	recipeFlags
	fetch bool
}

func newInputsCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var f inputsFlags
	cmd := &cobra.Command{
		Use:   "inputs RECIPE",
		Short: "List or fetch the inputs that a build needs",
		Long: `List every file, image and host package that a build needs, and show which of
them you already have. Without --fetch, this uses no network. Give the same
--set and --platform as you will give to build.

With --fetch, the missing inputs are downloaded into the folder of --inputs.
A build or an install with that folder needs no network, and gives the same
digest as a build with a network. Your own files are never replaced. You can
run the command again, and it continues where it stopped.

RECIPE is a folder, a bundle.yaml, or the name of a built-in recipe:
` + strings.Join(build.Builtins(), ", ") + `.

The exit status is 0 if every input is present, 3 if some are missing, and 1 if
the list could not be made.`,
		Example: `  # On a machine with a network: fetch everything that the AMD recipe needs
  kubectl accel inputs amd --fetch --inputs ./inputs

  # On the offline machine: check the folder, and build from it
  kubectl accel inputs amd --inputs ./inputs
  kubectl accel build amd --inputs ./inputs --to amd.tar`,
		Args:              positional(0, "RECIPE"),
		ValidArgsFunction: completeEach(completeRecipes),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), streams, args[0])
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&f.fetch, "fetch", false, "Download the missing inputs into the folder of --inputs")
	return cmd
}

func (f *inputsFlags) run(ctx context.Context, streams genericiooptions.IOStreams, name string) error {
	if f.fetch && f.inputs == "" {
		return usagef("--fetch needs a folder to put the inputs in; give one with --inputs DIR")
	}
	src, opts, err := f.load(streams, name)
	if err != nil {
		return err
	}
	list := build.Inputs
	if f.fetch {
		list = build.Fetch
	}
	found, err := list(ctx, src, opts)
	if found == nil {
		return err
	}
	if err != nil {
		err = partialError{err}
	}
	return errors.Join(err, printResult(streams.Out, f.output, found, func(w io.Writer) { display.Inputs(w, found) }))
}
