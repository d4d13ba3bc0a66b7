package install

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rollout"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// writeWindow is how many nodes are patched at once.
const writeWindow = 32

// move moves the nodes that have work. It takes their outline and what [labelNodes] returned, and returns how each ended.
func move(ctx context.Context, e *env, tasks *nodetask.Runner, p *checked, outline []Node, unlabelled map[string]error) ([]Node, error) {
	if tasks != nil {
		tasks.EndSurvey(ctx)
	}
	nodes := slices.Clone(outline)
	reports := make(map[string]*Node, len(nodes))
	for i := range nodes {
		reports[nodes[i].Name] = &nodes[i]
	}
	var work []*plan.Node
	for _, n := range p.plan.Nodes {
		if err := unlabelled[n.Name]; err != nil {
			reports[n.Name].fail(err)
		} else if n.Work {
			work = append(work, n)
		}
	}
	if e.run.named && ctx.Err() == nil {
		announceSettled(e, nodes, work)
	}
	if len(work) == 0 || ctx.Err() != nil {
		return nodes, context.Cause(ctx)
	}

	rev := p.in.Revision
	policy := rollout.Policy{MaxParallel: e.run.MaxParallel, MaxFailures: e.run.MaxFailures, Proven: e.run.named}
	mover := newMover(e, tasks, rev, p.fences, newDiscreet(e.cluster, p))
	mover.Pulls = rollout.NewPulls(tasks, work, policy.Width(len(work)))
	defer mover.Pulls.Close()
	e.begin(StepPlace, len(work))
	defer steptime.Begin(ctx, "move the nodes")()
	resources := rev.Content.Resources()
	held := rollout.Run(ctx, work, policy, func(n *plan.Node, proven func()) bool {
		outcome := mover.Move(ctx, n, proven)
		done := newNode(n.Name, &outcome.Record, e.view.State(n.Name).Node, resources)
		done.Actions, done.Changes = reports[n.Name].Actions, outcome.Changes
		*reports[n.Name] = done
		for _, change := range outcome.Changes {
			e.emit(Event{Bundle: e.name, Node: n.Name, Message: change})
		}
		e.emit(Event{Bundle: e.name, Node: n.Name, State: done.State, Message: done.Message})
		return done.State != StateFailed
	})
	owners := p.podOwners(e.name)
	for _, n := range work {
		if why, ok := held[n.Name]; ok {
			report := reports[n.Name]
			report.Reason, report.Message, report.Actions = ReasonHeldBack, "not moved: "+why, labelActions(n, owners)
		}
	}
	return nodes, context.Cause(ctx)
}

func newMover(e *env, tasks *nodetask.Runner, rev *record.Revision, fences *fence.Map, records rollout.Cluster) rollout.Mover {
	return rollout.Mover{
		Cluster: records, View: e.view, Tasks: tasks, Fences: fences, Bundle: e.name, Timeout: e.run.timeout(),
		HostTask: plan.NewTask(&rev.Content.Recipe, protocol.Apply), Diagnoses: rev.Content.Recipe.Diagnoses,
		// The way back to revision 0 checks no signature, and so runs nothing of the bundle.
		NoAgent:  rev.Withdrawn(),
		Progress: func(node string, step record.Step) { e.emit(Event{Bundle: e.name, Node: node, Step: Step(step)}) },
	}
}

// labelNodes writes the labels and records that differ, and returns the errors by node.
func labelNodes(ctx context.Context, e *env, p *checked) map[string]error {
	writes := slices.DeleteFunc(slices.Clone(p.plan.Nodes), func(n *plan.Node) bool {
		return len(n.Labels) == 0 && n.Record.SameAs(n.Old) && !notesBoot(e, n)
	})
	for _, node := range p.newlyListed() {
		rec := node.Record
		rec.Inventory, rec.Roles = p.in.Revision.Settings.Scope.Inventory, node.Roles
		writes = append(writes, &plan.Node{Name: node.Node.Name, Record: rec})
	}
	if len(writes) > 0 {
		e.begin(StepLabel, len(writes))
		defer steptime.Begin(ctx, "label the nodes")()
	}
	return writeNodes(ctx, e, writes)
}

// writeNodes sets the nodes' labels and records, and returns the errors by node.
func writeNodes(ctx context.Context, e *env, nodes []*plan.Node) map[string]error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(writeWindow)
	for i, n := range nodes {
		group.Go(func() error {
			errs[i] = e.cluster.WriteRecord(ctx, n.Name, e.name, n.Record, n.Labels)
			return nil
		})
	}
	_ = group.Wait() // Each error stays with its node.
	failed := map[string]error{}
	for i, err := range errs {
		if err != nil {
			failed[nodes[i].Name] = err
		}
	}
	return failed
}
