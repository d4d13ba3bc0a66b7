package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

type buildFlags struct {
	recipeFlags
	to string
}

// buildResult is what build -o json prints.
type buildResult struct {
	Name        string   `json:"name"`
	Version     string   `json:"version"`
	Platforms   []string `json:"platforms"`
	Destination string   `json:"destination"`
	*mirror.Result
}

func newBuildCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var f buildFlags
	cmd := &cobra.Command{
		Use:   "build RECIPE --to BUNDLE",
		Short: "Build a bundle from a recipe",
		Long: `Build a bundle from a recipe. The bundle holds the recipe's images, manifests
and host packages, and the node agent. A build does not need Docker or root. The
same inputs always give the same digest.

RECIPE is a folder, a bundle.yaml, or the name of a built-in recipe:
` + strings.Join(build.Builtins(), ", ") + `.

The build looks for each input under --inputs (at any depth), then beside the
recipe. It downloads the inputs that it does not find. It keeps downloads and
layers in your cache folder, or in $` + cache.DirEnv + `.`,
		Example: `  # Build offline, from the vendor's zip files and base image tar files
  kubectl accel build ascend --inputs ./resources --to ascend.tar

  # Build one version for one architecture, and write it to a registry
  kubectl accel build ascend --set version=7.3.0 --platform linux/arm64 --to registry.example/accel/ascend

  # Build your own recipe
  kubectl accel build ./my-recipe --to ./bundle`,
		Args:              positional(0, "RECIPE"),
		ValidArgsFunction: completeEach(completeRecipes),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.run(cmd.Context(), streams, args[0])
		},
	}
	cmd.Flags().StringVar(&f.to, "to", "",
		"Write the bundle to `BUNDLE`: HOST/REPOSITORY[:TAG], HOST/PROJECT/ for HOST/PROJECT/NAME, a .tar file or a folder")
	f.register(cmd)
	return cmd
}

func (f *buildFlags) run(ctx context.Context, streams genericiooptions.IOStreams, name string) error {
	if f.to == "" {
		return usagef("missing --to BUNDLE: a registry reference, a .tar file or a folder")
	}
	to, err := targets.ParseDestination(f.to)
	if err != nil {
		return err
	}
	src, opts, err := f.load(streams, name)
	if err != nil {
		return err
	}
	opts.Registry.InsecureHost = to.Registry
	b, err := build.Bundle(ctx, src, opts)
	if err != nil {
		return err
	}
	defer b.Close()
	view := display.NewBlobProgress(streams.ErrOut, "Copying")
	to = targets.NameDestination(to, b.Lock.Name)
	result, err := mirror.Copy(ctx, b, to, mirror.Options{Registry: opts.Registry, Progress: view.Update})
	view.Close()
	if err != nil {
		return err
	}
	if result.Warning != "" {
		fmt.Fprintln(streams.ErrOut, "Warning:", result.Warning)
	}
	printed := buildResult{b.Lock.Name, b.Lock.Version, b.Lock.Platforms, result.Location.String(), result}
	return printResult(streams.Out, f.output, printed, printed.text)
}

func (r buildResult) text(w io.Writer) {
	place := r.Location
	place.Digest = ""
	fmt.Fprintf(w, "Built %s %s for %s\n", r.Name, r.Version, strings.Join(r.Platforms, ", "))
	fmt.Fprintf(w, "Bundle: %s\nDigest: %s\n", place, r.Digest)
}
