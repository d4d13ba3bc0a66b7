package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// lookFlags is what status and doctor share.
type lookFlags struct {
	streams genericiooptions.IOStreams
	cluster clusterFlags
	output  outputFlag
	key     keyFlag
	refresh bool
	timeout time.Duration
}

func (f *lookFlags) register(cmd *cobra.Command, streams genericiooptions.IOStreams, formats ...string) {
	f.streams = streams
	f.cluster.register(cmd)
	f.output.register(cmd, formats...)
	f.key.registerInstalled(cmd)
	cmd.Flags().BoolVar(&f.refresh, "refresh", false, "Survey the nodes first, and record what is found")
	cmd.Flags().DurationVar(&f.timeout, "timeout", install.DefaultTimeout, "How long a pod that is started may take on each node")
}

// sight is one look at a cluster.
type sight struct {
	cluster *cluster.Cluster
	// name is the bundle that was asked for, if one was.
	name     string
	snapshot *status.Snapshot
	report   status.Report
	// stale says on which nodes a refresh failed, and what else is wrong beside the nodes.
	stale error
}

// connect reaches the cluster, and refreshes its records if that was asked for.
func (f *lookFlags) connect(ctx context.Context, args []string) (*sight, error) {
	if f.timeout <= 0 {
		return nil, usagef("--timeout must be above zero, such as 10m")
	}
	key, err := f.key.read()
	if err != nil {
		return nil, err
	}
	config, err := f.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	seen := new(sight)
	if len(args) > 0 {
		seen.name = args[0]
	}
	if seen.cluster, err = cluster.New(config); err != nil {
		return nil, err
	}
	if _, err := seen.cluster.Version(ctx); err != nil {
		return nil, err
	}
	if err := seen.checkKey(ctx, key); err != nil || !f.refresh {
		return seen, err
	}

	progress := newNodeProgress(f.streams.ErrOut)
	defer progress.close()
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
		seen.stale = errors.Join(seen.stale, err)
	}
	return seen, nil
}

// checkKey refuses, before any of them is run, the bundles that were not verified with the key.
func (s *sight) checkKey(ctx context.Context, key []byte) error {
	if key == nil {
		return nil
	}
	histories, err := s.cluster.Revisions().All(ctx)
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if latest := histories[name].Latest(); latest != nil && (s.name == "" || s.name == name) {
			err = errors.Join(err, latest.CheckKey(key))
		}
	}
	return err
}

func (f *lookFlags) take(ctx context.Context, args []string) (*sight, error) {
	seen, err := f.connect(ctx, args)
	if err != nil {
		return nil, err
	}
	if seen.snapshot, err = status.Take(ctx, seen.cluster); err != nil {
		return nil, err
	}
	seen.report, err = seen.snapshot.Report(seen.name)
	return seen, err
}

// verdict is the command's error when this many things need attention.
func (s *sight) verdict(count int, thing string) error {
	err := s.stale
	switch {
	case count == 1:
		err = errors.Join(err, fmt.Errorf("1 %s needs attention", thing))
	case count > 1:
		err = errors.Join(err, fmt.Errorf("%d %ss need attention", count, thing))
	}
	if err != nil && slices.ContainsFunc(s.report.Bundles, func(b status.Bundle) bool { return b.Serves() }) {
		return partialError{err}
	}
	return err
}
