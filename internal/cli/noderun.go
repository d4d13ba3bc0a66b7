package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// nodeRun is what the commands that work on nodes share: their flags, the live view, the question and the report.
type nodeRun struct {
	streams     genericiooptions.IOStreams
	cluster     clusterFlags
	output      outputFlag
	opts        install.RunOptions
	yes         bool
	maxFailures countFlag
	progress    *display.NodeProgress
}

// register adds the flags of a run that only reads the nodes.
func (r *nodeRun) register(cmd *cobra.Command, streams genericiooptions.IOStreams) {
	r.streams = streams
	r.cluster.register(cmd)
	r.output.register(cmd)
	cmd.Flags().DurationVar(&r.opts.Timeout, "timeout", install.DefaultTimeout, "Time limit for each step on each node or workload")
}

// registerChanges adds the flags of a run that changes nodes.
func (r *nodeRun) registerChanges(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var((*dryRunFlag)(&r.opts.DryRun), "dry-run", "Print the plan and change nothing; the plan uses the facts from the last survey")
	flags.Lookup("dry-run").NoOptDefVal = "true"
	flags.BoolVarP(&r.yes, "yes", "y", false, "Do not ask before changing nodes or workloads that are in service")
	flags.IntVar(&r.opts.MaxParallel, "max-parallel", 0, "Work on at most `N` nodes at the same time (default: a tenth of the nodes, "+
		"but at least 5)")
	flags.BoolVar(&r.opts.AllowRuntimeRestart, "allow-runtime-restart", false,
		"Change and restart the container runtime if the bundle needs it, one node at a time. Running pods keep running")
}

// registerRollout adds the flags of a run that goes canary first.
func (r *nodeRun) registerRollout(cmd *cobra.Command) {
	r.registerChanges(cmd)
	cmd.Flags().Var(&r.maxFailures, "max-failures",
		"Stop when more than `N` nodes have failed (default: stop when the first node in service fails)")
}

// check refuses flags that are out of range.
func (r *nodeRun) check() error {
	if r.opts.Timeout <= 0 {
		return usagef("--timeout must be above zero, such as 10m")
	}
	if r.opts.MaxParallel < 0 {
		return usagef("--max-parallel must not be negative")
	}
	return nil
}

// start returns the client and the options of the run.
func (r *nodeRun) start(ctx context.Context) (*install.Client, install.RunOptions, error) {
	opts := r.opts
	if err := r.check(); err != nil {
		return nil, opts, err
	}
	opts.MaxFailures = r.maxFailures.count
	if in, ok := r.streams.In.(*os.File); ok && !r.yes && term.IsTerminal(int(in.Fd())) {
		opts.Confirm = r.confirm
	}
	// On Ctrl-C, a program that reads our output, such as tee, exits before we do. SIGPIPE must not kill
	// a run that still has to move its nodes back.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	r.progress = display.NewNodeProgress(steptime.Output(ctx, r.streams.ErrOut))
	client, err := r.cluster.client(r.progress)
	return client, opts, err
}

func (r *nodeRun) confirm(ctx context.Context, planned *install.Result) (bool, error) {
	r.progress.Close()
	out := r.streams.ErrOut
	if err := display.Aligned(out, func(w io.Writer) { display.Plan(w, planned, false) }); err != nil {
		return false, err
	}
	what := "nodes that are in service"
	if len(planned.Nodes) == 0 {
		what = "running workloads"
	}
	if len(planned.Nodes)+len(planned.Workloads)+len(planned.Objects) == 0 && len(planned.Also) > 0 {
		what = "the items listed above"
	}
	fmt.Fprintf(out, "\nThis changes %s in %s.\nContinue? [y/N] ", what, r.cluster.describe())
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(r.streams.In).ReadString('\n') // the end of input counts as no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(out)
		return false, nil
	case answer := <-answers:
		return answer == "y" || answer == "yes", nil
	}
}

// finish prints the report, and returns the command's error.
func (r *nodeRun) finish(report *targets.Report) error {
	r.progress.Close()
	err := report.Err()
	if len(report.Bundles) > 0 {
		err = errors.Join(err, printResult(r.streams.Out, r.output, report, func(w io.Writer) { display.Results(w, report.Bundles) }))
	}
	if report.Partial() {
		return partialError{err}
	}
	return err
}

// finishOne is finish for a command that works on one bundle.
func (r *nodeRun) finishOne(result *install.Result, err error) error {
	var report targets.Report
	report.Add(result, err)
	return r.finish(&report)
}

// installer returns what runs the targets with this client, and shows their progress.
func (r *nodeRun) installer(client *install.Client, opts install.Options) *targets.Installer {
	return &targets.Installer{Client: client, Options: opts, Progress: r.progress.Update, MirrorProgress: r.progress.UpdateBlobs}
}
