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
		Short: "Show the state of each node",
		Long: `Show each node's cards, its allocatable and used devices, its driver and its
revision. If the setup of a node has stopped, show at which step.

The command compares the records of the last run with the current nodes and
pods. With more than 30 nodes, it groups similar nodes and lists only the
exceptions; -o wide lists every node. It needs no registry.

It also lists the cluster-wide workloads, and each object of the bundle that was
deleted or edited or that you may not read.

The exit status is 0 if nothing needs attention. It is 3 if something needs
attention but at least one node offers devices. It is 1 if no node offers
devices, or if NAME is not installed. For a bundle that has no devices, a
working workload counts like a node that offers devices.`,
		Example: `  # Show every bundle
  kubectl accel status

  # Survey the hosts again first, to find a changed driver or an outdated file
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
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print the status again whenever it changes, until you stop the command")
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
		fmt.Fprintf(f.streams.ErrOut, "Warning: %v\n", found.problems)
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
