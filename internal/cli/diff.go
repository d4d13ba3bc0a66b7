package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// diffResult is the report of a dry run, with the answer that the exit status gives.
type diffResult struct {
	// Changed is also true if some bundle could not be compared.
	Changed bool `json:"changed"`
	*targets.Report
	Error *failure `json:"error,omitempty"`
}

type diffCommand struct {
	run   nodeRun
	flags installFlags
}

func newDiffCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var c diffCommand
	cmd := &cobra.Command{
		Use:        "diff [BUNDLE...]",
		Short:      "Show what install would change",
		SuggestFor: []string{"plan"},
		Long: `Show what install would change if you gave it the same arguments.

The command prints a diff of the objects, and the actions on each node. It hides
the data of Secrets. It changes nothing in the cluster or in a registry. For
hosts, it uses the facts from the last survey.

The exit status is 0 if nothing would change, 1 if something would change, and 2
for any error. Drift (an edited or deleted object) counts as a change. A node or
a workload also counts if it needs work or if its state is not known.

The command works with the role in deploy/rbac-read-only.yaml. With that role,
it lists what it could not check.`,
		Example: `  # Check a pull request
  kubectl accel diff -f fleet.yaml

  # See what an upgrade would change
  kubectl accel diff registry.example/accel/ascend:26.1.0

  # Look for drift and for new nodes
  kubectl accel diff`,
		Args: positional(fleet.MaxBundles),
		RunE: func(cmd *cobra.Command, args []string) error { return c.execute(cmd.Context(), args) },
	}
	c.run.register(cmd, streams)
	c.flags.register(cmd)
	cmd.Flags().BoolVar(&c.run.opts.AllowRuntimeRestart, "allow-runtime-restart", false, "Show the plan for an install that is given "+
		"this flag")
	_ = cmd.Flags().MarkHidden("timeout") // No step is waited for. It fails only for a flag that does not exist.
	return cmd
}

func (c *diffCommand) execute(ctx context.Context, args []string) error {
	c.run.opts.DryRun, c.run.yes = true, true
	installer, list, err := c.flags.prepare(ctx, &c.run, args)
	if err != nil {
		return err
	}
	report := installer.Install(ctx, list)
	c.run.progress.Close()
	// An interrupt between two bundles leaves the second out, with no error.
	err = cmp.Or(report.Err(), context.Cause(ctx))
	if err != nil && len(report.Bundles) == 0 {
		return err
	}
	result := diffResult{Report: report, Changed: err != nil || slices.ContainsFunc(report.Bundles, (*install.Result).NeedsWork)}
	if err != nil {
		result.Error = &failure{Message: err.Error(), ExitStatus: exitDiffFailed}
	}
	err = errors.Join(err, printResult(c.run.streams.Out, c.run.output, result, func(w io.Writer) { display.Results(w, report.Bundles) }))
	if err == nil && result.Changed {
		return errDiffers
	}
	return err
}
