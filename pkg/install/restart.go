package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rollout"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// finishAction words the end of a change that an earlier run began.
const finishAction = "finish an earlier change of its container runtime, and remove the taint " + record.RestartTaint

// runtimeRound is the first of a run's two rounds. It changes container runtimes, one node at a time.
type runtimeRound struct {
	*env
	restarter *rollout.Restarter
	// reports holds, by node, what was done.
	reports map[string]Node
	// failed names the node that has stopped the round, if one has.
	failed string
}

func newRuntimeRound(e *env, mover rollout.Mover) *runtimeRound {
	restarter := &rollout.Restarter{Mover: mover, Taints: e.cluster, Attempt: rand.String(10)}
	return &runtimeRound{env: e, restarter: restarter, reports: map[string]Node{}}
}

// unfinished lists the nodes, in scope or not, that have the bundle's taint from an earlier run and can run the agent.
func (e *env) unfinished() []plan.Snapshot {
	return slices.DeleteFunc(e.snapshots(), func(s plan.Snapshot) bool {
		return record.RestartedBy(s.Node) != e.name || !health.IsReady(s.Node) || s.Node.Labels[record.SkipLabel] == "true"
	})
}

// restarts lists the nodes whose runtime the plan changes.
func (p *checked) restarts() []*plan.Node {
	return slices.DeleteFunc(slices.Clone(p.plan.Nodes), func(n *plan.Node) bool { return n.Restart == nil })
}

// outlineRestarts adds the first round to an outline, or else names the nodes that lack consent for it.
func (p *checked) outlineRestarts(result *Result) {
	actions := map[string][]string{}
	for _, s := range p.unfinished {
		actions[s.Node.Name] = []string{finishAction}
	}
	for _, n := range p.plan.Nodes {
		if n.Restart != nil {
			actions[n.Name] = slices.Concat(actions[n.Name], n.Restart.Actions, []string{"restart the bundle's device plugin, if it runs"})
		} else if n.Done.State != record.Unknown && n.Done.Reason != status.ReasonSkipLabel && len(n.Done.Restarts) > 0 {
			result.NeedRuntimeRestart = append(result.NeedRuntimeRestart, n.Name)
		}
	}
	for i := range result.Nodes {
		if node := &result.Nodes[i]; actions[node.Name] != nil && node.State != StateUnknown {
			node.State, node.Actions, result.Changed = StatePending, slices.Concat(actions[node.Name], node.Actions), true
			delete(actions, node.Name)
		}
	}
	if len(actions) > 0 {
		result.also("on " + text.SomeOf(slices.Sorted(maps.Keys(actions))) + ", " + finishAction)
	}
	if len(p.restarts()) > 0 {
		result.Notes = append(result.Notes, "The container runtimes change first, one node at a time, "+
			"while a taint keeps new pods off that node. The nodes are then surveyed and planned again, "+
			"so they may get other DaemonSets than these.")
	}
}

// inTwoRounds carries out a plan that changes container runtimes. That changes the facts which the rest of it was made from.
func inTwoRounds(ctx context.Context, e *env, tasks *nodetask.Runner, a attempt, first *checked) (*Result, error) {
	round := newRuntimeRound(e, newMover(e, tasks, a.in.Revision, first.fences, newDiscreet(e.cluster, first)))
	history := e.history()
	planned := first.outline(history, e.view.Nodes())
	restarts := first.restarts()
	if err := round.finish(ctx, first.unfinished, len(restarts) > 0); err != nil {
		return nil, err
	}
	if len(restarts) > 0 {
		// Only a revision in the cluster lets a purge undo what follows.
		if err := recordIntent(ctx, e, first); err != nil {
			return nil, err
		}
	}
	err := round.run(ctx, restarts)
	if err != nil || round.failed != "" {
		result := round.stopped(first, planned)
		if rev := a.in.Revision; err == nil && rev.State != record.RevisionDeployed && !e.run.named {
			rev.State = record.RevisionFailed
			err = e.ledger.save(ctx, rev)
		}
		return result, errors.Join(err, round.verdict())
	}

	second, err := round.planAfresh(ctx, tasks, a)
	if err != nil {
		return round.stopped(first, planned), fmt.Errorf("the container runtimes were changed, but the run then stopped: %w", err)
	}
	second.dropped = first.dropped
	result, err := execute(ctx, e, tasks, second, second.outline(history, e.view.Nodes()))
	round.addTo(result)
	if err == nil {
		err = result.verdict()
	}
	return result, err
}

// finish takes off the taints that earlier runs left. If more nodes are to change, one that keeps its taint
// is an error, whichever bundle's that is: a bad change must not go on to a second node in another run either.
func (r *runtimeRound) finish(ctx context.Context, unfinished []plan.Snapshot, moreToCome bool) error {
	if len(unfinished) > 0 {
		r.begin(StepRestart, len(unfinished))
	}
	failures := map[string]error{}
	for _, s := range unfinished {
		name := s.Node.Name
		changes, err := r.restarter.Finish(ctx, name, s.Record)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failures[name] = err
			r.warn("%s: %v", name, err)
		} else {
			r.reports[name] = Node{Actions: []string{finishAction}, Changes: changes}
		}
	}
	// The view may lag behind the writes above.
	nodes, err := r.cluster.Nodes(ctx)
	for _, node := range nodes {
		switch bundle := record.RestartedBy(node); {
		case bundle == "" || node.Labels[record.SkipLabel] == "true":
		case !moreToCome && failures[node.Name] != nil:
			var report Node
			report.fail(failures[node.Name])
			r.reports[node.Name] = report
		case moreToCome:
			return fmt.Errorf("no container runtime was changed, because the last change, of %s on node %s, "+
				"is not known to have succeeded. Repair that node and install %[1]s again, or go on without it: "+
				"kubectl label node %[2]s %s=true", bundle, node.Name, record.SkipLabel)
		}
	}
	return err
}

// run changes the nodes' runtimes, up to the first that fails.
func (r *runtimeRound) run(ctx context.Context, nodes []*plan.Node) error {
	defer steptime.Begin(ctx, "change the runtimes")()
	if len(nodes) == 0 {
		return nil
	}
	// A user who may not read the store's record cannot have started it, and the order is only a precaution.
	var storeNode string
	if store, err := r.supplier.Store(ctx); err == nil {
		storeNode = store.Node()
	} else if !apierrors.IsForbidden(err) {
		return err
	}
	r.begin(StepRestart, len(nodes))
	for _, n := range rollout.RestartOrder(nodes, r.view, storeNode) {
		// The labels and the outcome in the plan's record are for the second round.
		rec := n.Old
		rec.Facts, rec.Steps, rec.SurveyedAt, rec.Cards = n.Done.Facts, n.Done.Steps, n.Done.SurveyedAt, n.Done.Cards
		rec.RuntimeSteps, rec.Restarts, rec.Host = n.Done.RuntimeSteps, n.Done.Restarts, n.Done.Host
		outcome := r.restarter.Restart(ctx, n.Name, rec, n.Restart)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		report := r.reports[n.Name]
		report.Actions, report.Changes = slices.Concat(report.Actions, n.Restart.Actions), slices.Concat(report.Changes, outcome.Changes)
		report.Notes = outcome.Record.Notes
		for _, change := range outcome.Changes {
			r.emit(Event{Bundle: r.name, Node: n.Name, Message: change})
		}
		if rec := outcome.Record; rec.State == record.Failed && rec.Step == record.StepRestart {
			r.failed, report.State, report.Reason, report.Message = n.Name, StateFailed, rec.Reason, rec.Message
		}
		r.reports[n.Name] = report
		if r.failed != "" {
			r.emit(Event{Bundle: r.name, Node: n.Name, State: StateFailed, Message: report.Message})
			return nil
		}
		r.emit(Event{Bundle: r.name, Node: n.Name, State: StatePending, Message: "its container runtime was changed"})
	}
	return nil
}

// verdict is the error of a round that a node has stopped.
func (r *runtimeRound) verdict() error {
	if r.failed == "" {
		return nil
	}
	return fmt.Errorf("%s failed to change the container runtime of %s, so the rollout stopped there", r.name, r.failed)
}

// planAfresh surveys and checks again, with no consent to change a runtime.
func (r *runtimeRound) planAfresh(ctx context.Context, tasks *nodetask.Runner, a attempt) (_ *checked, err error) {
	// The view may lag behind the round's own writes.
	live, err := r.cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	records := map[string]record.Node{}
	for _, node := range live {
		if rec, err := record.ReadNode(node, r.name); err == nil {
			records[node.Name] = rec
		}
	}
	a.in.Nodes = r.refresh(a.in.Nodes)
	for i := range a.in.Nodes {
		if rec, ok := records[a.in.Nodes[i].Node.Name]; ok {
			a.in.Nodes[i].Record = rec
		}
	}
	// The way back to revision 0 runs nothing of the bundle.
	if !a.in.Revision.Withdrawn() {
		if a.in.Nodes, err = survey(ctx, r.env, tasks, a.in); err != nil {
			return nil, err
		}
	}
	a.secondRound = true
	return check(ctx, r.env, a)
}

// stopped makes an outline the report of a run that ended with this round.
func (r *runtimeRound) stopped(p *checked, result *Result) *Result {
	p.cutShort(result, 0, r.history())
	result.Notes = slices.Clone(p.notes)
	why := "the run stopped after it had changed container runtimes"
	if r.failed != "" {
		why = "the rollout stopped when the container runtime of " + r.failed + " failed"
	}
	for i := range result.Nodes {
		if node := &result.Nodes[i]; node.State == StatePending {
			node.Reason, node.Message = ReasonHeldBack, "not moved: "+why
		}
	}
	for i := range result.Workloads {
		if w := &result.Workloads[i]; w.State != StateSkipped {
			w.State, w.Reason, w.Message = StatePending, ReasonHeldBack, "not finished: "+why
		}
	}
	r.addTo(result)
	return result
}

// addTo puts what the round did into a run's report.
func (r *runtimeRound) addTo(result *Result) {
	others := maps.Clone(r.reports)
	for i := range result.Nodes {
		node := &result.Nodes[i]
		report, ok := r.reports[node.Name]
		if !ok {
			continue
		}
		delete(others, node.Name)
		node.Actions, node.Changes = slices.Concat(report.Actions, node.Actions), slices.Concat(report.Changes, node.Changes)
		if len(report.Notes) > 0 {
			// The node had consent, and has said why that is not enough.
			node.Notes = append(slices.DeleteFunc(slices.Clone(node.Notes), plan.AsksForConsent), report.Notes...)
			result.NeedRuntimeRestart = slices.DeleteFunc(result.NeedRuntimeRestart, func(name string) bool { return name == node.Name })
		}
		if report.State == StateFailed {
			node.State, node.Reason, node.Message = StateFailed, report.Reason, report.Message
		}
		result.Changed = true
	}
	maps.DeleteFunc(others, func(_ string, report Node) bool { return report.State == StateFailed })
	if len(others) > 0 {
		result.also("on " + text.SomeOf(slices.Sorted(maps.Keys(others))) + ", " + finishAction)
	}
}

// changesRuntimes reports whether the recipe of one of the revisions has a runtime step.
func changesRuntimes(revisions ...*record.Revision) bool {
	return slices.ContainsFunc(revisions, func(rev *record.Revision) bool { return len(rev.Content.Recipe.RuntimeSteps()) > 0 })
}

// runtimesOnRollback says what a rollback to rev does about container runtimes.
func runtimesOnRollback(e *env, rev *record.Revision) string {
	switch {
	case rev.Withdrawn():
		return "The container runtimes stay as they are; 'uninstall --purge --allow-runtime-restart' restores them."
	case e.run.AllowRuntimeRestart:
		return "The container runtimes return to that revision too, where they differ from it."
	}
	return "The container runtimes stay as they are; with --allow-runtime-restart they return to that revision too."
}
