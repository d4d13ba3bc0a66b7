package install

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rival"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Discover surveys the nodes for a bundle's cards, and records the facts on
// them, which a dry run then plans from. It changes no host, label or workload.
// Of opts it uses what says where the bundle is, which nodes to survey, and the values.
func (c *Client) Discover(ctx context.Context, from bundle.Location, opts Options) (*Result, error) {
	b, err := openBundle(ctx, from, &opts)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	opts.DryRun = false
	return c.withEnv(ctx, b.Recipe.Name, opts.RunOptions, nil, func(ctx context.Context, e *env) (*Result, error) {
		return discover(ctx, e, b, &opts)
	})
}

// RefreshOptions configures [Client.Refresh]. The zero value works.
type RefreshOptions struct {
	// Timeout bounds the survey of each node. The default is [DefaultTimeout].
	Timeout time.Duration
	// PublicKey, if set, is a PEM key that the installed bundle must have been verified with.
	PublicKey []byte
}

// Refresh is [Client.Discover] for an installed bundle, in its recorded scope.
// It works with the registry down on the nodes that still have the agent.
func (c *Client) Refresh(ctx context.Context, name string, opts RefreshOptions) (*Result, error) {
	trusted := func(history record.History) error { return history.Latest().CheckKey(opts.PublicKey) }
	return c.withInstalled(ctx, name, RunOptions{Timeout: opts.Timeout}, trusted, func(ctx context.Context, e *env) (*Result, error) {
		e.ledger.publish(ctx, e.history())
		return discover(ctx, e, nil, &Options{})
	})
}

// discover runs the phases of an install as far as the survey, and records what that found.
func discover(ctx context.Context, e *env, b *bundle.Bundle, opts *Options) (*Result, error) {
	req, err := resolve(ctx, e, b, opts)
	if err != nil {
		return nil, err
	}
	in, picked, err := gather(ctx, e, req)
	if err != nil {
		return nil, err
	}
	d, err := stage(ctx, e, req, in.Values)
	if err != nil {
		return nil, err
	}
	in.Revision = d.rev
	var tasks *nodetask.Runner
	if d.rev.Settings.Source.InCluster {
		// Starting a store would change a host.
		tasks, err = borrow(ctx, e, req.source, d.rev.Settings.Values, func() bool { return false })
	} else {
		tasks, err = launch(ctx, e, nil, d)
	}
	if err != nil {
		return nil, err
	}
	if in.Nodes, err = survey(ctx, e, tasks, in); err != nil {
		return nil, err
	}
	return recordFacts(ctx, e, in, picked.unread)
}

// recordFacts writes what a survey found on the nodes, and reports it.
func recordFacts(ctx context.Context, e *env, in plan.Input, unread []Node) (*Result, error) {
	content, latest := &in.Revision.Content, e.history().Latest()
	nodes, err := plan.Observe(in, latest != nil && latest.Content.Digest == content.Digest)
	if err != nil {
		return nil, err
	}
	others, err := judgeNodes(ctx, e, &in)
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		found := others[n.Name]
		n.Record.Neighbours = found.Seen
		if len(found.Rivals) > 0 && len(n.Done.Resources) > 0 {
			n.Done.Notes = append(slices.Clone(n.Done.Notes), rival.Cause(found.Rivals))
		}
	}
	// An install is likely to follow, and would have to wait for the namespace to finish going.
	e.ending.leavesHome = false
	failed := writeNodes(ctx, e, nodes)

	result := newResult(in.Revision)
	result.Revision, result.Changed = 0, true
	for _, n := range nodes {
		node := newNode(n.Name, &n.Done, e.view.State(n.Name).Node, content.Resources())
		if len(n.Done.Drift) > 0 {
			node.Notes = append(slices.Clone(node.Notes), "the host needs work: "+strings.Join(n.Done.Drift, ", "))
		}
		result.Nodes = append(result.Nodes, node)
	}
	result.addNodes(unread)
	return result, errors.Join(append(slices.Collect(maps.Values(failed)), result.verdict())...)
}
