package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"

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
	progress    *nodeProgress
}

// register adds the flags of a run that only reads the nodes.
func (r *nodeRun) register(cmd *cobra.Command, streams genericiooptions.IOStreams) {
	r.streams = streams
	r.cluster.register(cmd)
	r.output.register(cmd)
	cmd.Flags().DurationVar(&r.opts.Timeout, "timeout", install.DefaultTimeout, "How long each step may take on each node")
}

// registerChanges adds the flags of a run that changes them.
func (r *nodeRun) registerChanges(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.VarPF((*dryRunFlag)(&r.opts.DryRun), "dry-run", "", "Print the plan, from the facts last recorded, and write nothing").NoOptDefVal = "true"
	flags.BoolVarP(&r.yes, "yes", "y", false, "Do not ask before changing serving nodes")
	flags.IntVar(&r.opts.MaxParallel, "max-parallel", 0, "Work on at most `N` nodes at once (default: a tenth of them, at least 5)")
}

// registerRollout adds the flag of a run that goes canary first.
func (r *nodeRun) registerRollout(cmd *cobra.Command) {
	r.registerChanges(cmd)
	cmd.Flags().Var(&r.maxFailures, "max-failures", "Stop when more than `N` nodes have failed (default: at the first serving node that fails)")
}

// start returns the client and the options of the run.
func (r *nodeRun) start() (*install.Client, install.RunOptions, error) {
	opts := r.opts
	if opts.Timeout <= 0 {
		return nil, opts, usagef("--timeout must be above zero, such as 10m")
	}
	if opts.MaxParallel < 0 {
		return nil, opts, usagef("--max-parallel must not be negative")
	}
	opts.MaxFailures = r.maxFailures.count
	if in, ok := r.streams.In.(*os.File); ok && !r.yes && term.IsTerminal(int(in.Fd())) {
		opts.Confirm = r.confirm
	}
	r.progress = newNodeProgress(r.streams.ErrOut)
	client, err := r.cluster.client(r.progress)
	return client, opts, err
}

func (r *nodeRun) confirm(ctx context.Context, planned *install.Result) (bool, error) {
	r.progress.close()
	out := r.streams.ErrOut
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	printPlan(table, planned, false)
	if err := table.Flush(); err != nil {
		return false, err
	}
	fmt.Fprintf(out, "\nThis changes serving nodes in %s.\nGo on? [y/N] ", r.cluster.describe())
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(r.streams.In).ReadString('\n') // no answer is a no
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

// report is the result of a command that works on nodes.
type report struct {
	Bundles []*install.Result `json:"bundles"`

	errs      []error
	succeeded bool
}

// add takes what a run on one bundle returned.
func (rep *report) add(result *install.Result, err error) {
	if result != nil {
		rep.Bundles = append(rep.Bundles, result)
	}
	// What is wrong with the cluster is wrong for every bundle, and is said once.
	if err != nil && !slices.ContainsFunc(rep.errs, func(said error) bool { return said.Error() == err.Error() }) {
		rep.errs = append(rep.errs, err)
	}
	rep.succeeded = rep.succeeded || err == nil || errors.Is(err, install.ErrPartial)
}

// finish prints the report, and returns the command's error.
func (r *nodeRun) finish(rep *report) error {
	r.progress.close()
	err := errors.Join(rep.errs...)
	if len(rep.Bundles) > 0 {
		err = errors.Join(err, printResult(r.streams.Out, r.output, rep, func(w io.Writer) {
			for i, result := range rep.Bundles {
				if i > 0 {
					fmt.Fprintln(w)
				}
				if result.Planned {
					printPlan(w, result, true)
				} else {
					printOutcome(w, result)
				}
			}
		}))
	}
	if err != nil && rep.succeeded && len(rep.errs) > 0 {
		return partialError{err}
	}
	return err
}

// finishOne is finish for a command that works on one bundle.
func (r *nodeRun) finishOne(result *install.Result, err error) error {
	var rep report
	rep.add(result, err)
	return r.finish(&rep)
}

// countFlag is a number from zero up that may also be left out.
type countFlag struct{ count *int }

func (c *countFlag) String() string { return "" }
func (c *countFlag) Type() string   { return "int" }

func (c *countFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("give a whole number from 0 up")
	}
	c.count = &n
	return nil
}

// dryRunFlag is a switch that also takes kubectl's words. There is one kind of dry run, which asks the server.
type dryRunFlag bool

func (d *dryRunFlag) String() string   { return strconv.FormatBool(bool(*d)) }
func (d *dryRunFlag) Type() string     { return "bool" }
func (d *dryRunFlag) IsBoolFlag() bool { return true }

func (d *dryRunFlag) Set(text string) error {
	switch text {
	case "true", "client", "server":
		*d = true
	case "false", "none":
		*d = false
	default:
		return errors.New("give it with no value, or with client, server or none")
	}
	return nil
}
