// Package watch keeps running, and serves each node that joins, returns or gains a driver.
//
// It decides only when a node is served. What is done to the node is [install.Client.Serve], one run at a time.
// It keeps nothing outside its memory: after a restart, the nodes' records and the revisions tell it all again.
package watch

import (
	"context"
	"errors"
	"log/slog"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

const (
	// beat is the shortest time between two looks at the view, and idleBeat the longest. A look sends no request.
	beat     = 100 * time.Millisecond
	idleBeat = time.Second
	// beatPerNode spaces the looks at a large cluster, whose view changes all the time, so that they take little of a core.
	beatPerNode = 150 * time.Microsecond
	// longestGathering is how long a run waits while more nodes keep coming.
	longestGathering = 2 * time.Second
	// aside is how long the lease is left alone after another run had it, or asked for it.
	aside = 5 * time.Second
	// parting bounds the requests of a watcher that was told to stop.
	parting = 10 * time.Second
)

// Options configures a [Watcher].
type Options struct {
	// Run is given to each run.
	Run install.RunOptions
	// StartupTaint, if set, is the key of a taint to take off each node that is verified.
	StartupTaint string
	Log          *slog.Logger
}

// Watcher serves the nodes of one cluster.
type Watcher struct {
	opts   Options
	client *install.Client
	// cluster is not the client's, whose writes are tied to the lease of its present run.
	cluster *cluster.Cluster
	gauges  *gauges

	view      *cluster.View
	revisions *cluster.RevisionFeed
	roster    roster
	// run is the one under way, or nil. progress has the events of the client.
	run      *run
	progress progress
	// restUntil holds the next run back.
	restUntil time.Time
	// gathering is when nodes became due, and gathered how many were at the last look.
	gathering time.Time
	gathered  int
	// badRuntimes holds, by bundle, the revision whose change of a container runtime has failed.
	badRuntimes map[string]int
	// trouble is what was last logged as keeping the watcher from its work.
	trouble string
}

// New returns a watcher. It sends no request.
func New(config *rest.Config, opts Options) (*Watcher, error) {
	w := &Watcher{opts: opts, gauges: newGauges(), roster: newRoster(opts.StartupTaint), badRuntimes: map[string]int{}}
	var err error
	if w.cluster, err = cluster.New(config); err != nil {
		return nil, err
	}
	w.client, err = install.New(config, install.ClientOptions{Progress: w.hear})
	return w, err
}

// Run serves nodes until ctx ends, which is no error. It fails only if it cannot begin.
func (w *Watcher) Run(ctx context.Context) error {
	err := w.open(ctx)
	if err == nil {
		w.opts.Log.Info("watching", "nodes", len(w.view.Nodes()))
		for ctx.Err() == nil {
			w.look(ctx)
			w.wait(ctx)
		}
		w.close(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (w *Watcher) open(ctx context.Context) (err error) {
	if _, err := w.cluster.Version(ctx); err != nil {
		return err
	}
	// Each run checks its own rights.
	rights := []cluster.Right{
		{Verbs: []string{"list", "watch", "patch"}, Resource: "nodes"},
		{Verbs: []string{"list", "watch"}, Resource: "secrets", Namespace: record.Namespace},
		{Verbs: []string{"list", "watch", "create", "delete", "deletecollection"}, Resource: "pods", Namespace: record.Namespace},
		{Verbs: []string{"get", "create", "update", "delete"}, Resource: "leases.coordination.k8s.io", Namespace: record.Namespace},
		{Verbs: []string{"create"}, Resource: "events", Namespace: metav1.NamespaceDefault},
	}
	if err := w.cluster.Require(ctx, rights); err != nil {
		return err
	}
	if w.view, err = w.cluster.Watch(ctx); err != nil {
		return err
	}
	lookouts := cluster.PodQuery{Namespace: record.Namespace, LabelSelector: record.TaskLabel + "=" + nodetask.TaskLookout}
	if err := w.view.WatchPods(ctx, lookouts); err != nil {
		return err
	}
	w.revisions, err = w.view.WatchRevisions(ctx)
	return err
}

// close waits for the run to put its nodes in order, and leaves no pod behind.
func (w *Watcher) close(ctx context.Context) {
	w.opts.Log.Info("stopping")
	w.gauges.beat(false)
	bundles := w.roster.withLookouts()
	if w.run != nil {
		<-w.run.ended
		bundles[w.run.bundle] = true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), parting)
	defer cancel()
	for bundle := range bundles {
		if err := nodetask.DismissLookouts(ctx, w.cluster, bundle); err != nil {
			w.opts.Log.Warn(err.Error(), "bundle", bundle)
		}
	}
}

func (w *Watcher) wait(ctx context.Context) {
	pause := max(beat, time.Duration(len(w.roster.members))*beatPerNode)
	if cluster.Sleep(ctx, pause) != nil || w.run != nil || w.gathered > 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-w.view.Changes():
	case <-time.After(idleBeat):
	}
}

// look brings the roster up to the view, and does what follows from it.
func (w *Watcher) look(ctx context.Context) {
	if w.run != nil {
		w.follow(ctx)
	}
	histories, version, unreadable := w.revisions.All()
	stale, broken := w.view.Stale()
	w.gauges.beat(!stale && unreadable == nil)
	// Unknown is not empty: nothing is judged by a view that may be out of date.
	if stale || unreadable != nil {
		w.noteTrouble(errors.Join(broken, unreadable))
		return
	}
	if w.trouble != "" {
		w.trouble = ""
		w.opts.Log.Info("watching again")
	}
	now := time.Now()
	w.roster.update(histories, version, w.view, now)
	w.gauges.count(&w.roster)
	if w.run == nil {
		w.startDue(ctx, now)
	} else if w.progress.holdsUp(now, w.roster.waiting(now)) {
		w.run.cutShort()
	}
	w.attend(ctx, now)
}

// noteTrouble logs each new cause once. A watch that the server has ended in the usual way has none, and is back in a moment.
func (w *Watcher) noteTrouble(cause error) {
	if cause != nil && cause.Error() != w.trouble {
		w.trouble = cause.Error()
		w.opts.Log.Warn("the watcher cannot set up nodes at the moment", "cause", cause)
	}
}

// startDue starts a run once no more nodes become due, so that those which come together are served together.
func (w *Watcher) startDue(ctx context.Context, now time.Time) {
	due := w.roster.nextRun(now)
	if now.Before(w.restUntil) {
		due = nil
	}
	if w.gathered == 0 {
		w.gathering = now
	}
	growing := len(due) > w.gathered && now.Sub(w.gathering) < longestGathering
	w.gathered = len(due)
	if len(due) > 0 && !growing {
		w.gathered = 0
		w.start(ctx, due)
	}
}
