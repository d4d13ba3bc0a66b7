package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// recipeFlags decide what a build reads. build and inputs share them.
type recipeFlags struct {
	inputs    folderFlag
	set       setFlag
	platforms []string
	registry  registryFlags
	output    outputFlag
}

func (f *recipeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.inputs, "inputs", "Look for the recipe's inputs under `DIR`, at any depth")
	flags.StringSliceVar(&f.platforms, "platform", nil, "Build only for this `OS/ARCH`")
	f.set.register(cmd, recipe.StageBuild, &f.registry, "Set a build value of the recipe; repeat the flag for each value")
	f.output.register(cmd)
	f.registry.register(cmd)
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagDirname("inputs")
	_ = cmd.RegisterFlagCompletionFunc("platform", cobra.FixedCompletions(recipe.Platforms(), cobra.ShellCompDirectiveNoFileComp))
}

// load reads a recipe, and checks the values against it.
func (f *recipeFlags) load(streams genericiooptions.IOStreams, name string) (*build.Source, build.Options, error) {
	opts := build.Options{
		Inputs: string(f.inputs), Values: f.set.values, Platforms: f.platforms, Registry: f.registry.options(),
		Progress: func(message string) { fmt.Fprintln(streams.ErrOut, text.Line(message)) },
		Warn:     func(message string) { fmt.Fprintln(streams.ErrOut, "Warning:", text.Line(message)) },
	}
	for _, platform := range f.platforms {
		if _, err := recipe.ParsePlatform(platform); err != nil {
			return nil, opts, usagef("--platform: %w", err)
		}
	}
	src, err := build.Load(name)
	if err != nil {
		return nil, opts, err
	}
	if _, err := src.Recipe.Resolve(recipe.StageBuild, f.set.values, nil); err != nil {
		if _, own := src.Recipe.Resolve(recipe.StageBuild, nil, nil); own != nil && own.Error() == err.Error() {
			return nil, opts, fmt.Errorf("%s: %w", name, err) // the recipe's defaults are at fault, and not the flag
		}
		return nil, opts, usagef("--set: %w", err)
	}
	return src, opts, nil
}

// completeRecipes offers the built-in names, and leaves the shell to offer files if none fits.
func completeRecipes(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	names, _ := offer(build.Builtins(), typed, nil)
	return names, cobra.ShellCompDirectiveDefault
}
