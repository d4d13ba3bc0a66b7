package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// completionTimeout keeps a cluster or registry that is down from hanging the shell.
const completionTimeout = 3 * time.Second

// addCompletions completes what a command has not seen to itself. It goes by
// the placeholders in the usage line, so a new command needs nothing of its own.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
	// Registering fails, as it should, if the command lacks the flag or completes it already.
	_ = cmd.RegisterFlagCompletionFunc("set", completeSet)
	_ = cmd.RegisterFlagCompletionFunc("context", completeContexts)
}

// placeholder returns the word in the usage line for the argument at index i, or "".
func placeholder(use string, i int) string {
	arguments, _, _ := strings.Cut(use, " --")
	words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(arguments))[1:]
	if last := len(words) - 1; last >= 0 && i >= last && strings.HasSuffix(words[last], "...") {
		return strings.TrimSuffix(words[last], "...")
	}
	if i < len(words) {
		return words[i]
	}
	return ""
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	var candidates []string
	var err error
	switch placeholder(cmd.Use, len(args)) {
	case "":
	case "NAME":
		candidates, err = installedBundles(ctx, cmd)
	case "REVISION":
		candidates, err = revisionsOf(ctx, cmd, args[0])
	default:
		return nil, cobra.ShellCompDirectiveDefault
	}
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return withPrefix(candidates, typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func installedBundles(ctx context.Context, cmd *cobra.Command) ([]string, error) {
	var cluster clusterFlags
	copyFlags(cmd, cluster.register)
	client, err := cluster.client(nil)
	if err != nil {
		return nil, err
	}
	return client.Installed(ctx)
}

// revisionsOf lists a bundle's revisions, newest first.
func revisionsOf(ctx context.Context, cmd *cobra.Command, name string) ([]string, error) {
	var cluster clusterFlags
	copyFlags(cmd, cluster.register)
	client, err := cluster.client(nil)
	if err != nil {
		return nil, err
	}
	revisions, err := client.History(ctx, name)
	var candidates []string
	for _, revision := range slices.Backward(revisions) {
		candidates = append(candidates, fmt.Sprintf("%d\t%s", revision.Number, printable(strings.TrimSpace(revision.Version+" "+string(revision.State)))))
	}
	return candidates, err
}

func completeContexts(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var cluster clusterFlags
	copyFlags(cmd, cluster.register)
	config, err := cluster.config.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return withPrefix(slices.Sorted(maps.Keys(config.Contexts)), typed), cobra.ShellCompDirectiveNoFileComp
}

// completeSet offers the values of the recipe or the bundles that are named so far.
func completeSet(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	var registry registryFlags
	copyFlags(cmd, registry.register)
	stage := recipe.StageInstall
	if placeholder(cmd.Use, 0) == "RECIPE" {
		stage = recipe.StageBuild
	}
	var candidates []string
	for _, arg := range args {
		values, err := valuesOf(ctx, arg, stage, registry.options())
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		for _, value := range values {
			if value.Stage == stage {
				candidates = append(candidates, settingsOf(value, typed)...)
			}
		}
	}
	directive := cobra.ShellCompDirectiveNoFileComp
	if !strings.Contains(typed, "=") {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	return withPrefix(candidates, typed), directive
}

// settingsOf offers a value's name or, once the = is typed, its choices.
func settingsOf(value recipe.Value, typed string) []string {
	if !strings.Contains(typed, "=") {
		return []string{cobra.CompletionWithDesc(printable(value.Name)+"=", printable(value.Description))}
	}
	if value.Type == recipe.TypeBool {
		value.Choices = []string{"true", "false"}
	}
	var settings []string
	for _, choice := range value.Choices {
		settings = append(settings, printable(value.Name+"="+choice))
	}
	return settings
}

func valuesOf(ctx context.Context, arg string, stage recipe.Stage, registry bundle.RegistryOptions) ([]recipe.Value, error) {
	location, err := bundle.ParseLocation(arg)
	if stage == recipe.StageBuild || errors.Is(err, bundle.ErrBareName) {
		source, err := build.Load(arg)
		if err != nil {
			return nil, err
		}
		return source.Recipe.Values, nil
	}
	if err != nil {
		return nil, err
	}
	b, err := bundle.Open(ctx, location, bundle.OpenOptions{Registry: registry})
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.Recipe.Values, nil
}

// copyFlags registers a group of flags afresh, and gives it the settings that were typed for cmd.
func copyFlags(cmd *cobra.Command, register func(*cobra.Command)) {
	var scratch cobra.Command
	register(&scratch)
	scratch.Flags().VisitAll(func(own *pflag.Flag) {
		typed := cmd.Flags().Lookup(own.Name)
		if typed == nil || !typed.Changed {
			return
		}
		// A flag of the same type has already accepted these settings.
		if list, ok := typed.Value.(pflag.SliceValue); ok {
			_ = own.Value.(pflag.SliceValue).Replace(list.GetSlice())
		} else {
			_ = own.Value.Set(typed.Value.String())
		}
	})
}
