package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

func newInitCommand(streams genericiooptions.IOStreams) *cobra.Command {
	return &cobra.Command{
		Use:   "init [NAME] DIR",
		Short: "Create a blank recipe, or copy a built-in recipe",
		Long: `Write a recipe to DIR, for you to edit. Existing files are never overwritten.

Without NAME, the command writes a blank recipe for a vendor's image and
manifests. With NAME, it copies that built-in recipe and its manifests. The
built-in recipes are: ` + strings.Join(build.Builtins(), ", ") + `.`,
		Example: `  # Start a recipe for another vendor
  kubectl accel init ./acme

  # Copy the Ascend recipe, so that you can edit it and build ./my-ascend
  kubectl accel init ascend ./my-ascend`,
		Args:              positional(1, "DIR"),
		ValidArgsFunction: completeEach(completeRecipes, completeFolders),
		RunE: func(_ *cobra.Command, args []string) error {
			name, dir := "", args[len(args)-1]
			if len(args) == 2 {
				name = args[0]
			}
			switch {
			case dir == "":
				return usagef("DIR is empty; write . for the current folder")
			case len(args) == 2 && name == "":
				return usagef("NAME is empty; leave it out for a blank recipe")
			case name == "" && slices.Contains(build.Builtins(), dir):
				return usagef("missing argument DIR; for a blank recipe in a folder called %s, write ./%[1]s", dir)
			}
			files, err := build.Init(name, dir)
			if err != nil {
				return err
			}
			if name == "" {
				fmt.Fprintf(streams.ErrOut, "Put the vendor's manifests in %s, and edit the recipe. Then run 'kubectl accel build'.\n",
					filepath.Join(dir, "manifests"))
			}
			_, err = fmt.Fprintln(streams.Out, strings.Join(files, "\n"))
			return err
		},
	}
}
