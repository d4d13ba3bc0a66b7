package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func newCompletionCommand(streams genericiooptions.IOStreams) *cobra.Command {
	return &cobra.Command{
		Use:   "completion [DIR]",
		Short: "Turn on tab completion for kubectl accel",
		Long: `Turn on tab completion for kubectl accel.

To complete commands, flags and arguments, kubectl 1.26 and later run a program
on PATH called kubectl_complete-accel. This command creates that program as a
link to kubectl-accel. The link goes in DIR, or by default beside kubectl-accel.
You must also set up kubectl's own completion: see "kubectl completion --help".`,
		Example: `  # Create the link beside kubectl-accel
  kubectl accel completion

  # Create the link in another folder on PATH
  kubectl accel completion ~/.local/bin`,
		Args:              positional(1),
		ValidArgsFunction: completeEach(completeFolders),
		RunE: func(_ *cobra.Command, args []string) error {
			// os.Executable would not do: an upgrade by krew keeps its link on PATH, but moves the file behind it.
			plugin, err := exec.LookPath("kubectl-accel")
			if err != nil {
				return errors.New("kubectl-accel is not on PATH, so kubectl cannot find it: move it to a folder on PATH first")
			}
			dir := filepath.Dir(plugin)
			if len(args) > 0 {
				dir = args[0]
			}
			link, err := linkCompleter(plugin, dir)
			if err != nil {
				return err
			}
			fmt.Fprintf(streams.Out, "%s is a link to %s\n", link, plugin)
			return nil
		},
	}
}

func linkCompleter(plugin, dir string) (string, error) {
	link := filepath.Join(dir, "kubectl_complete-accel")
	if runtime.GOOS == "windows" {
		link += ".exe"
	}
	if target, err := os.Readlink(link); err == nil && target == plugin {
		return link, nil
	}
	err := os.Symlink(plugin, link)
	if errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s exists and is not a link to %s: remove it and try again", link, plugin)
	}
	if err != nil {
		return "", fmt.Errorf("%w: give a folder on PATH that you can write to", err)
	}
	return link, nil
}
