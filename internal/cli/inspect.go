package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func newInspectCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		reg    registryFlags
		key    keyFlag
		output outputFlag
	)
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE",
		Short: "Show what is in a bundle",
		Long: `Show a bundle's images, host packages and inputs, each with its source, size and
checksum. Also show the values that --set accepts. The command reads no layers.

-o wide prints the full checksums. You can give the output of -o json to "mirror
--since", instead of the bundle itself.

BUNDLE can also be a recipe: a folder, a bundle.yaml or a built-in name
(` + strings.Join(build.Builtins(), ", ") + `). The command then checks the recipe, and shows
its values.`,
		Example: `  kubectl accel inspect amd
  kubectl accel inspect ascend.tar
  kubectl accel inspect harbor.example/accel/ascend:7.3.0 -o json > site.json`,
		Args:              positional(0, "BUNDLE"),
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			loc, source, err := targets.ParseBundleOrRecipe(args[0])
			if err != nil {
				return err
			}
			opts := bundle.OpenOptions{Registry: reg.options()}
			if opts.PublicKey, err = key.read(); err != nil {
				return err
			}
			if source != nil {
				if opts.PublicKey != nil {
					return usagef("--key checks a bundle's signature, and a recipe has none: build and sign it first")
				}
				view := display.NewRecipe(source.Recipe, slices.Contains(build.Builtins(), args[0]))
				return printResult(streams.Out, output, view, view.Write)
			}
			summary, err := inspectBundle(cmd.Context(), loc, opts)
			if err != nil {
				return err
			}
			view := display.Summary{Summary: summary, Wide: output.format == "wide", Verified: opts.PublicKey != nil}
			return printResult(streams.Out, output, summary, view.Write)
		},
	}
	key.register(cmd)
	output.register(cmd, "wide")
	reg.register(cmd)
	return cmd
}

func inspectBundle(ctx context.Context, loc bundle.Location, opts bundle.OpenOptions) (*bundle.Summary, error) {
	b, err := bundle.Open(ctx, loc, opts)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.Inspect(ctx)
}
