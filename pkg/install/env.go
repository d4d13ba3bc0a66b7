package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// env is what the phases of one run on one bundle share. No phase changes it: what a phase learns, it returns.
// Unless the run is a dry run, it holds the cluster's lease.
type env struct {
	// name is the bundle's, and version the cluster's.
	name, version string
	run           RunOptions
	emit          func(Event)

	cluster  *cluster.Cluster
	view     *cluster.View
	objects  objects.Manager
	supplier *source.Supplier
	// ledger holds the bundle's history, and others those of the other bundles.
	ledger *ledger
	others map[string]record.History
	ending *ending
}

// work is what a command does with its env.
type work func(context.Context, *env) (*Result, error)

// withEnv calls do with the cluster checked, locked and watched. rights are those on the bundle's objects, if do changes any.
func (c *Client) withEnv(ctx context.Context, name string, run RunOptions, rights []cluster.Right, do work) (result *Result, err error) {
	e := &env{name: name, run: run, emit: c.emit, cluster: c.cluster, ledger: new(ledger), ending: new(ending)}
	e.supplier = &source.Supplier{
		Cluster: c.cluster, Name: name, DryRun: run.DryRun, Timeout: run.timeout(), Progress: c.opts.MirrorProgress,
		LocalUser: localUser(),
		Note:      func(message string) { e.say("%s", message) },
		Warn:      func(message string) { e.warn("%s", message) },
	}
	// The watches outlive a cancelled run, which still needs them to tidy up.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	locked := ctx
	defer func() { err = e.ending.finish(ctx, whyStopped(ctx, locked, withWayOut(ctx, e, err))) }()

	started := steptime.Begin(ctx, "lock and watch the cluster")
	if e.version, err = c.cluster.Version(ctx); err != nil {
		return nil, err
	}
	if !run.DryRun {
		if err := c.cluster.Require(ctx, append(run.baseRights(), rights...)); err != nil {
			return nil, err
		}
		held, err := lock(ctx, e, c.opts.Holder)
		if err != nil {
			return nil, err
		}
		locked = held
	}
	var reading sync.WaitGroup
	var unread error
	reading.Go(func() { e.others, e.ledger.editor, unread = c.cluster.Revisions().Edit(locked) })
	if e.view, err = c.cluster.Watch(watching); err == nil {
		err = e.view.WatchPods(watching, cluster.PodQuery{LabelSelector: record.Selector(name)})
	}
	reading.Wait()
	if err := cmp.Or(unread, err); err != nil {
		return nil, err
	}
	e.ledger.name, e.ledger.history, e.ledger.warn = name, e.others[name], e.warnOfViews
	delete(e.others, name)
	e.objects = objects.Manager{Cluster: c.cluster, Bundle: name, Timeout: run.timeout()}
	for _, rev := range e.othersInUse() {
		e.objects.Others = append(e.objects.Others, rev.Objects...)
	}
	if err := fitToRights(locked, e, rights); err != nil {
		return nil, err
	}
	// A run that applies or removes objects also prunes those of earlier revisions.
	if rights != nil && !run.DryRun {
		if err := requirePruning(locked, e); err != nil {
			return nil, err
		}
	}
	started()
	return do(locked, e)
}

// withInstalled is withEnv for a bundle that must be installed, and whose history accept passes before anything is written.
func (c *Client) withInstalled(ctx context.Context, name string, run RunOptions, accept func(record.History) error,
	do work,
) (*Result, error) {
	history, err := c.history(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := accept(history); err != nil {
		return nil, err
	}
	accepted := history.Latest()
	rights, err := workloadRights(c.cluster, &accepted.Content)
	if err != nil {
		return nil, err
	}
	return c.withEnv(ctx, name, run, rights, func(ctx context.Context, e *env) (*Result, error) {
		// Another run may have ended while this one waited for the lease.
		switch latest := e.history().Latest(); {
		case latest == nil:
			return nil, notInstalled(name, e.others)
		case latest.Number != accepted.Number || !latest.Repeats(accepted):
			if err := accept(e.history()); err != nil {
				return nil, err
			}
		}
		return do(ctx, e)
	})
}

// lock takes the cluster's lease until the run ends. The context that it returns ends if the lease is lost.
func lock(ctx context.Context, e *env, holder string) (context.Context, error) {
	made, err := e.cluster.EnsureNamespace(ctx, metav1.ObjectMeta{Name: record.Namespace})
	if err != nil {
		return nil, err
	}
	take := e.cluster.Lock
	if e.run.named {
		take = e.cluster.LockUntilWanted
	}
	locked, lease, err := take(ctx, fmt.Sprintf("%s, on %s", holder, e.name), func(other string) {
		e.say("the cluster's lease is held by %s; waiting to see whether that run is alive", other)
	})
	if err != nil {
		return nil, err
	}
	e.ending.leavesHome = made
	e.ending.add(func(ctx context.Context) error {
		defer lease.Unlock(ctx)
		if !e.ending.leavesHome || len(e.history()) > 0 {
			return nil
		}
		// A namespace that came and went within the run is no change to report.
		if made || e.ending.report == nil {
			return leaveHome(ctx, e, new(Result))
		}
		return leaveHome(ctx, e, e.ending.report)
	})
	return locked, nil
}

// history returns the bundle's revisions as they are in the cluster.
func (e *env) history() record.History { return e.ledger.history }

// remembered returns the settings of the latest revision.
func (e *env) remembered() record.Settings {
	if latest := e.history().Latest(); latest != nil {
		return latest.Settings
	}
	return record.Settings{}
}

// othersInUse lists the other bundles' latest revisions, and the earlier ones that nodes still run.
func (e *env) othersInUse() []*record.Revision {
	var revisions []*record.Revision
	for _, history := range e.others {
		revisions = append(revisions, plan.InUse(history, e.view.Nodes())...)
	}
	return revisions
}

func (e *env) daemonSets(ctx context.Context) ([]appsv1.DaemonSet, error) {
	list, err := e.cluster.Client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{LabelSelector: record.Selector(e.name)})
	if err != nil {
		return nil, fmt.Errorf("listing the DaemonSets of %s: %w", e.name, err)
	}
	// The revisions list those of the workloads that serve the cluster, and no label places them.
	listed := plan.Unused(e.history(), nil)
	shared := func(ds appsv1.DaemonSet) bool { return slices.ContainsFunc(listed, plan.DaemonSetRef(&ds).Same) }
	return slices.DeleteFunc(list.Items, shared), nil
}

func (e *env) daemonSetRefs(ctx context.Context) ([]record.ObjectRef, error) {
	sets, err := e.daemonSets(ctx)
	refs := make([]record.ObjectRef, len(sets))
	for i := range sets {
		refs[i] = plan.DaemonSetRef(&sets[i])
	}
	return refs, err
}
