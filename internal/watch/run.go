package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// run is one call of [install.Client.Serve].
type run struct {
	bundle   string
	revision int
	duties   []*duty
	// open holds the turns that have yet to end, by node.
	open map[string]turn
	stop context.CancelFunc
	// cut says that the watcher has stopped it for holding others up.
	cut bool

	// ended is closed once result and err are set.
	ended  chan struct{}
	result *install.Result
	err    error
}

// turn is a duty's part in one run, with what was true of it when the run began.
type turn struct {
	*duty
	returnsBefore int
	since         time.Time
}

// cutShort has the run leave its slow nodes for a later one. Their Jobs and pulls go on meanwhile.
func (r *run) cutShort() {
	r.cut = true
	r.stop()
}

func (w *Watcher) start(ctx context.Context, due []*duty) {
	ctx, stop := context.WithCancel(ctx)
	r := &run{
		bundle: due[0].bundle, revision: due[0].choice.Revision.Number, duties: due,
		open: map[string]turn{}, stop: stop, ended: make(chan struct{}),
	}
	for _, d := range due {
		d.inRun, r.open[d.member.node.Name] = true, turn{d, d.returns, d.dueSince}
	}
	names := slices.Sorted(maps.Keys(r.open))
	w.opts.Log.Info("serving", "bundle", r.bundle, "revision", r.revision, "nodes", text.SomeOf(names))
	opts := install.ServeOptions{RunOptions: w.opts.Run, Nodes: names, Lookouts: true}
	opts.AllowRuntimeRestart = opts.AllowRuntimeRestart && w.badRuntimes[r.bundle] != r.revision
	w.progress.reset()
	w.run = r
	go func() {
		defer close(r.ended)
		defer stop()
		r.result, r.err = w.client.Serve(ctx, r.bundle, opts)
	}()
}

// hear is told the events of the runs, from their goroutines.
func (w *Watcher) hear(e install.Event) {
	w.progress.add(e)
	switch {
	case e.Warning:
		w.opts.Log.Warn(e.Message, "bundle", e.Bundle)
	case e.Node != "" && e.State == "" && e.Message != "":
		w.opts.Log.Info(e.Message, "bundle", e.Bundle, "node", e.Node)
	}
}

// follow handles the nodes that the run has finished, and the end of the run.
func (w *Watcher) follow(ctx context.Context) {
	r, over := w.run, false
	select {
	case <-r.ended:
		over = true
	default:
	}
	var notices []notice
	for _, e := range w.progress.takeEnds() {
		notices = append(notices, w.endTurn(e.Node, e.State, e.Message)...)
	}
	if over {
		notices = append(notices, w.endRun()...)
		w.run = nil
		// A run reads every node and pod of the cluster, and the next may be days away.
		if len(w.roster.members) > largestRun {
			debug.FreeOSMemory()
		}
	}
	send(ctx, w.telling(notices))
}

// endTurn takes in how a node has ended, and returns what to tell of it.
func (w *Watcher) endTurn(node string, state install.State, message string) []notice {
	r, now := w.run, time.Now()
	t, open := r.open[node]
	if !open {
		return nil
	}
	delete(r.open, node)
	pause := t.pause(now)
	n := notice{node: t.member.node, bundle: r.bundle}
	switch state {
	case install.StateReady:
		n.reason, n.message = reasonServed, fmt.Sprintf("the node runs revision %d, and is verified", r.revision)
		w.gauges.serving.WithLabelValues(r.bundle).Observe(now.Sub(t.since).Seconds())
	case install.StateNoDevice:
		n.reason, n.message = reasonNoDevice, "the node has none of the bundle's cards"
	case install.StateSkipped:
		n.reason, n.message = reasonSkipped, cmp.Or(message, "the node is skipped; 'kubectl accel status' says why")
	default:
		n.reason, n.message = reasonFailed, fmt.Sprintf("%s\nThe watcher tries again in %s.", message, pause)
	}
	w.gauges.turns.WithLabelValues(r.bundle, n.reason).Inc()
	t.suspect, t.company = n.reason == reasonFailed, 0
	if !t.suspect {
		t.answered = t.returnsBefore
	}
	return []notice{n}
}

// endRun deals with the nodes whose turn has had no end.
func (w *Watcher) endRun() (notices []notice) {
	r, outcome := w.run, "done"
	for _, d := range r.duties {
		d.inRun = false
	}
	if w.progress.hasBrokenRuntime() {
		w.badRuntimes[r.bundle] = r.revision
		w.opts.Log.Warn("a change of the container runtime has failed, so the watcher changes no more runtimes until there is a new "+
			"revision or the watcher restarts",
			"bundle", r.bundle)
	}
	switch {
	case r.cut:
		outcome = "cut"
		for node, t := range r.open {
			t.suspect = w.progress.isBusy(node)
		}
		w.opts.Log.Info("slow nodes are left for a later run, because other nodes are waiting", "bundle", r.bundle)
	case isNobodysFault(r.err):
		outcome, w.restUntil = "deferred", time.Now().Add(aside)
		w.opts.Log.Info("the nodes must wait", "bundle", r.bundle, "cause", r.err)
	case r.result == nil:
		outcome, notices = "failed", w.failRest(r.err)
	default:
		for _, node := range r.result.Nodes {
			// A node that is pending with no message was stopped by the run's error.
			if node.State != install.StatePending || node.Message != "" {
				notices = append(notices, w.endTurn(node.Name, node.State, node.Message)...)
			}
		}
		notices = append(notices, w.failRest(r.err)...)
	}
	w.gauges.runs.WithLabelValues(r.bundle, outcome).Inc()
	return notices
}

// failRest fails the open turns with the run's error. If there is no error, the run left those nodes out because it chose another
// revision for them than the roster did, so the roster chooses again.
func (w *Watcher) failRest(err error) (notices []notice) {
	r := w.run
	// One of the nodes may be at fault, so each next run takes half as many.
	company := (len(r.open) + 1) / 2
	for node, t := range maps.Clone(r.open) {
		if err == nil {
			t.pause(time.Now())
			t.choice = plan.Choice{}
			continue
		}
		notices = append(notices, w.endTurn(node, install.StateFailed, err.Error())...)
		t.company = company
	}
	return notices
}

// isNobodysFault reports whether a run has ended for a cause that says nothing about its nodes.
func isNobodysFault(err error) bool {
	return slices.ContainsFunc([]error{
		install.ErrBusy, install.ErrYielded, install.ErrNotInstalled, context.Canceled,
		cluster.ErrLeaseLost, cluster.ErrLeaseUnrenewed, cluster.ErrUnreachable,
	}, func(cause error) bool { return errors.Is(err, cause) })
}
