package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

func newDiscoverCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var run nodeRun
	var source sourceFlags
	cmd := &cobra.Command{
		Use:   "discover BUNDLE",
		Short: "Find out which nodes have a bundle's cards",
		Long: `Survey the nodes for a bundle's cards, drivers and container runtimes.

A short-lived pod on each node reads the host and changes nothing there. The
facts are recorded on the Node objects, where 'status' and 'install --dry-run'
read them. 'uninstall' removes these records.

BUNDLE can also be a recipe: a folder, a bundle.yaml or a built-in name
(` + strings.Join(build.Builtins(), ", ") + `). A survey does not need the recipe's inputs.`,
		Example: `  # See what the nodes have, before you download anything
  kubectl accel discover ascend

  # See which nodes have cards, and whether they can pull from the registry
  kubectl accel discover registry.example/accel/ascend:26.1.0`,
		Args:              positional(0, "BUNDLE"),
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, recipe, err := targets.ParseBundleOrRecipe(args[0])
			if err != nil {
				return err
			}
			opts, err := source.options()
			if err != nil {
				return err
			}
			if opts.Registry.InsecureHost, err = insecureHost(cmd.Context(), &run.cluster, &opts, args); err != nil {
				return err
			}
			client, runOpts, err := run.start(cmd.Context())
			if err != nil {
				return err
			}
			opts.RunOptions = runOpts
			if recipe != nil {
				return run.finishOne(run.installer(client, opts).Discover(cmd.Context(), recipe))
			}
			return run.finishOne(client.Discover(cmd.Context(), from, opts))
		},
	}
	run.register(cmd, streams)
	source.register(cmd)
	return cmd
}
