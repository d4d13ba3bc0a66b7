package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// reportFlags are the flags that status and doctor share.
type reportFlags struct {
	streams genericiooptions.IOStreams
	cluster clusterFlags
	output  outputFlag
	key     keyFlag
	refresh bool
	timeout time.Duration
}

func (f *reportFlags) register(cmd *cobra.Command, streams genericiooptions.IOStreams, formats ...string) {
	f.streams = streams
	f.cluster.register(cmd)
	f.output.register(cmd, formats...)
	f.key.registerInstalled(cmd)
	cmd.Flags().BoolVar(&f.refresh, "refresh", false, "Survey the nodes first, and record the facts")
	cmd.Flags().DurationVar(&f.timeout, "timeout", install.DefaultTimeout, "Time limit for each pod that this command starts on a node")
}

// clusterReport is what status and doctor have read from a cluster.
type clusterReport struct {
	cluster *cluster.Cluster
	// name is the bundle that was asked for, if one was.
	name     string
	snapshot *status.Snapshot
	report   status.Report
	// problems are faults that the report does not count, such as a refresh that failed on some nodes.
	problems error
}

// connect reaches the cluster, and refreshes its records if that was asked for.
func (f *reportFlags) connect(ctx context.Context, args []string) (*clusterReport, error) {
	if f.timeout <= 0 {
		return nil, usagef("--timeout must be above zero, such as 10m")
	}
	key, err := f.key.read()
	if err != nil {
		return nil, err
	}
	found := new(clusterReport)
	if len(args) > 0 {
		found.name = args[0]
	}
	if found.cluster, err = f.cluster.connect(ctx); err != nil {
		return nil, err
	}
	if err := found.checkKey(ctx, key); err != nil || !f.refresh {
		return found, err
	}

	progress := display.NewNodeProgress(f.streams.ErrOut)
	defer progress.Close()
	client, err := f.cluster.client(progress)
	if err == nil && len(args) == 0 {
		args, err = client.Installed(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range args {
		result, err := client.Refresh(ctx, name, install.RefreshOptions{Timeout: f.timeout, PublicKey: key})
		if result == nil {
			return nil, err
		}
		found.problems = errors.Join(found.problems, err)
	}
	return found, nil
}

// checkKey refuses, before any of them is run, the bundles that were not verified with the key.
func (r *clusterReport) checkKey(ctx context.Context, key []byte) error {
	if key == nil {
		return nil
	}
	histories, err := r.cluster.Revisions().All(ctx)
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil && (r.name == "" || r.name == name) {
			err = errors.Join(err, latest.CheckKey(key))
		}
	}
	return err
}

// take connects, and judges the named bundle or else all of them.
func (f *reportFlags) take(ctx context.Context, args []string) (*clusterReport, error) {
	found, err := f.connect(ctx, args)
	if err != nil {
		return nil, err
	}
	if found.snapshot, err = status.Take(ctx, found.cluster); err != nil {
		return nil, err
	}
	found.report, err = found.snapshot.Report(found.name)
	return found, err
}

// verdict returns the command's error when count things need attention. It is a partial one if some node still serves.
func (r *clusterReport) verdict(count int, thing string) error {
	err := r.problems
	if count > 0 {
		err = errors.Join(err, errors.New(status.Attention(count, thing)))
	}
	if err != nil && slices.ContainsFunc(r.report.Bundles, func(b status.Bundle) bool { return b.Serves() }) {
		return partialError{err}
	}
	return err
}
