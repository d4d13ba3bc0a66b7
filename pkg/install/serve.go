package install

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// ErrYielded is returned by a [Client.Serve] that stopped because another run asked for the cluster's lease.
var ErrYielded = cluster.ErrYielded

// ServeOptions configures [Client.Serve]. DryRun and Confirm must not be set.
type ServeOptions struct {
	RunOptions
	// Nodes names the nodes to serve.
	Nodes []string
	// Lookouts leaves a pod on each node whose cards cannot be served yet. It ends when the host changes, as when it gains a driver.
	Lookouts bool
}

// Serve takes the named nodes to schedulable devices from a bundle's recorded revisions, and is safe with nobody looking on.
// It remembers nothing, makes no revision, prunes nothing, mends no object, and gives way to any other kind of run.
//
// A node keeps the revision that it has, and a new one gets the newest whose rollout has come to its end. One call serves
// one revision, that of the first node. The result leaves out the nodes that need another, or that only [Client.Install] may change.
func (c *Client) Serve(ctx context.Context, name string, opts ServeOptions) (*Result, error) {
	if opts.DryRun || opts.Confirm != nil {
		return nil, errors.New("a run for named nodes shows no plan: leave DryRun and Confirm out, or call Reconcile")
	}
	// Taking the lease would make our namespace in a cluster that has nothing of ours.
	if _, err := c.history(ctx, name); err != nil {
		return nil, err
	}
	// A client that serves may live for months.
	c.cluster.ForgetKinds()
	opts.named = true
	return c.withEnv(ctx, name, opts.RunOptions, nil, func(ctx context.Context, e *env) (*Result, error) {
		if e.history().Latest() == nil {
			return nil, notInstalled(name, e.others)
		}
		return serve(ctx, e, &opts)
	})
}

// serve runs the phases of an install that concern single nodes.
func serve(ctx context.Context, e *env, opts *ServeOptions) (*Result, error) {
	rev, nodes := chooseNodes(e, opts.Nodes)
	if len(nodes) == 0 {
		return &Result{Name: e.name, Nodes: []Node{}}, nil
	}
	in, err := planInput(ctx, e, rev)
	if err != nil {
		return nil, err
	}
	// A default that follows the cluster changes with a person's run, for all nodes at once.
	if rev.Cluster != nil {
		in.Cluster = rev.Cluster
		if in.Values, err = plan.Values(rev, rev.Cluster); err != nil {
			return nil, err
		}
	}
	in.Nodes = nodes
	d := delivery{rev: rev}
	if d.login, err = e.supplier.Login(ctx, e.history(), rev, source.Request{}); err != nil {
		return nil, err
	}
	tasks, err := launch(ctx, e, nil, d)
	if err != nil {
		return nil, err
	}
	if err := connectToStore(ctx, e, tasks, in); err != nil {
		return nil, err
	}
	if in.Nodes, err = survey(ctx, e, tasks, in); err != nil {
		return nil, err
	}
	result, err := carryOut(ctx, e, tasks, attempt{in: in, login: d.login})
	if result != nil && opts.Lookouts && ctx.Err() == nil {
		postLookouts(ctx, e, tasks, in, result)
	}
	return result, err
}

// chooseNodes returns the revision of the first node that may be served, and all the named nodes that have the same.
func chooseNodes(e *env, names []string) (rev *record.Revision, chosen []plan.Snapshot) {
	all, running := e.snapshots(), map[int]bool{}
	for i := range all {
		running[plan.Runs(e.name, all[i].Node, &all[i].Record)] = true
	}
	for _, node := range all {
		if !slices.Contains(names, node.Node.Name) {
			continue
		}
		choice := plan.Choose(e.history(), running, node.Node, &node.Record)
		if choice.Revision != nil && !choice.Revision.Content.ClusterOnly() && (rev == nil || rev == choice.Revision) {
			// A change of pool is an upgrade.
			node.KeepsPool = plan.Runs(e.name, node.Node, &node.Record) > 0
			rev, chosen = choice.Revision, append(chosen, node)
		}
	}
	return rev, chosen
}

// connectToStore starts the nodes' forwarders, if the revision is in the store. Each node's tasks wait for its own.
func connectToStore(ctx context.Context, e *env, tasks *nodetask.Runner, in plan.Input) error {
	if !in.Revision.Settings.Source.InCluster {
		return nil
	}
	store, err := e.supplier.Store(ctx)
	if err != nil {
		return err
	}
	var nodes []*corev1.Node
	for _, node := range surveyable(in.Nodes, &in.Revision.Content) {
		nodes = append(nodes, node.Node)
	}
	await, err := store.Connect(ctx, nodes)
	if errors.Is(err, clusterstore.ErrLost) {
		// A node that returns may have its images still.
		e.warn("%v", err)
		return nil
	}
	if err == nil {
		tasks.Launcher = connected{tasks.Launcher, await}
	}
	return err
}

// connected starts a node's tasks once it reaches the store.
type connected struct {
	nodetask.Launcher
	await func(node string) error
}

func (l connected) Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	if err := l.await(node.Name); err != nil {
		return corev1.PodSpec{}, err
	}
	return l.Launcher.Launch(node, task)
}

// postLookouts replaces the lookouts of the run's nodes. A node is no worse off for the lack of one, so a failure is only a warning.
func postLookouts(ctx context.Context, e *env, tasks *nodetask.Runner, in plan.Input, result *Result) {
	// The run's own pull secret goes when it ends.
	tasks.Launcher = nodetask.ImageLauncher{Revision: in.Revision, PullSecret: render.PullSecret(in.Revision)}
	task := plan.NewTask(&in.Revision.Content.Recipe, protocol.Lookout)
	for i := range in.Nodes {
		node := &in.Nodes[i]
		var errs []error
		for _, pod := range e.view.State(node.Node.Name).Pods {
			if nodetask.IsLookout(pod, e.name) {
				errs = append(errs, e.cluster.DeletePod(ctx, pod))
			}
		}
		waits := slices.ContainsFunc(result.Nodes, func(n Node) bool {
			return n.Name == node.Node.Name && n.State == StateSkipped && len(n.Cards) > 0
		})
		if waits && surveyed(node) && !node.Node.Spec.Unschedulable {
			errs = append(errs, tasks.PostLookout(ctx, node.Node, task, node.Survey.Summary.Facts))
		}
		if err := errors.Join(errs...); err != nil {
			e.warn("%v", err)
		}
	}
}
