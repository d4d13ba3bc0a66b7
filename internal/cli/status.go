package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
)

func newStatusCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var flags reportFlags
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how each node stands",
		Long: `Show each node's cards, the devices allocatable and in use, its driver, its
revision and the step that it is stuck at.

What the last run recorded is checked against the nodes and pods as they are
now. Above 30 nodes, those that are alike are summed up and only the exceptions
are listed; -o wide lists them all. No registry is needed.

Workloads that serve the whole cluster are listed too, and so is any object of
the bundle that was deleted or edited, or that you may not read.

The exit status is 0 if nothing needs attention, 3 if something does while any
node serves devices, and 1 if none serves or NAME is not installed. In a bundle
with no devices, any workload that works counts as serving.`,
		Example: `  # Show every bundle
  kubectl accel status

  # Survey the hosts again first, to find a changed driver or a stale file
  kubectl accel status amd --refresh

  # Follow an install from another terminal
  kubectl accel status ascend --watch`,
		Args:              positional(1),
		ValidArgsFunction: completeEach(flags.cluster.completeInstalled),
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch {
				return flags.watch(cmd.Context(), args)
			}
			found, err := flags.take(cmd.Context(), args)
			if err != nil {
				return err
			}
			if err := flags.print(streams.Out, found.report); err != nil {
				return err
			}
			if found.report.Store.Ailing() {
				found.problems = errors.Join(found.problems, errors.New("the store needs attention"))
			}
			for i := range found.report.Bundles {
				if bundle := &found.report.Bundles[i]; bundle.UnsoundObjects() > 0 {
					found.problems = errors.Join(found.problems, fmt.Errorf("%s: %s", bundle.Name, status.Attention(bundle.UnsoundObjects(), "object")))
				}
			}
			return found.verdict(found.report.Unsound(), "node")
		},
	}
	flags.register(cmd, streams, "wide")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print the status again whenever it changes, until interrupted")
	return cmd
}

func (f *reportFlags) print(w io.Writer, report status.Report) error {
	if f.output.format == "" || f.output.format == "wide" {
		defer display.Unchecked(w, report.Unchecked)
		return display.Status{Wide: f.output.format == "wide", Now: time.Now()}.Write(w, report)
	}
	return printResult(w, f.output, report, nil)
}

// watch redraws a terminal. Elsewhere it prints each report after the last, as a stream of documents.
func (f *reportFlags) watch(ctx context.Context, args []string) error {
	found, err := f.connect(ctx, args)
	if err != nil {
		return err
	}
	if found.problems != nil {
		fmt.Fprintf(f.streams.ErrOut, "warning: %v\n", found.problems)
	}
	err = status.Watch(ctx, found.cluster, func(snapshot *status.Snapshot) error {
		report := status.Report{Bundles: []status.Bundle{}}
		// A bundle that is not there may be about to be installed.
		if found.name == "" || slices.Contains(snapshot.Names(), found.name) {
			if report, err = snapshot.Report(found.name); err != nil {
				return err
			}
		}
		if reflect.DeepEqual(report, found.report) {
			return nil
		}
		var out bytes.Buffer
		switch {
		case f.output.format == "yaml":
			out.WriteString("---\n")
		case f.output.format == "json":
		case display.IsTerminal(f.streams.Out):
			out.WriteString("\x1b[H\x1b[2J")
		default:
			if found.report.Bundles != nil {
				out.WriteString("\n")
			}
			fmt.Fprintln(&out, "---", time.Now().UTC().Format(time.RFC3339))
		}
		found.report = report
		if err := f.print(&out, report); err != nil {
			return err
		}
		_, err := out.WriteTo(f.streams.Out)
		return err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how a watch ends.
	}
	return err
}
