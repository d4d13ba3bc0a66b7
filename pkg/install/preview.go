package install

import (
	"context"
	"reflect"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// preview is the outline as a plan to show: with the diffs, and with what would be pruned.
func preview(ctx context.Context, e *env, p *checked) (*Result, error) {
	result := p.outline(e.history(), e.view.Nodes())
	if err := p.foresee(e.history(), result); err != nil {
		return nil, err
	}
	result.Unchecked = unchecked(e, p)
	if err := addDiffs(ctx, e, p, result); err != nil {
		return nil, err
	}
	return result, previewPrune(ctx, e, p, result)
}

// foresee marks an outline as a plan, and adds the changes that only a real run could rule out.
func (p *checked) foresee(history record.History, result *Result) error {
	rev := p.in.Revision
	result.Planned, result.Unjudged = true, p.unjudged
	unknown := false
	for i := range result.Nodes {
		if node := &result.Nodes[i]; node.State == StateUnknown {
			node.Actions, unknown = nil, true
		}
	}
	if !unknown && !result.has(StateFailed) && (rev.State != record.RevisionDeployed || rev.Removing) && history.Find(rev.Number) != nil {
		result.Also = append(result.Also, stateChange(rev.Number, record.RevisionDeployed))
	}
	result.Changed = result.Changed || unknown || len(result.Also) > 0
	if p.in.LeaveHosts || slices.ContainsFunc(p.in.Nodes, func(node plan.Snapshot) bool { return node.Survey != nil }) {
		return nil
	}
	p.doubtHosts(result)
	if !result.Changed {
		result.Notes = append(result.Notes, "This uses the facts from the last survey of the hosts; "+
			"'kubectl accel status --refresh' surveys them again.")
	}
	return p.doubtFacts(result)
}

// doubtHosts marks, in a dry run, each node as pending whose system has changed since its last survey.
func (p *checked) doubtHosts(result *Result) {
	outdated := map[string]bool{}
	for i := range p.in.Nodes {
		outdated[p.in.Nodes[i].Node.Name] = plan.Outdated(&p.in.Nodes[i], &p.in.Revision.Content)
	}
	for i := range result.Nodes {
		if node := &result.Nodes[i]; outdated[node.Name] && node.State != StateUnknown {
			node.State, node.Reason, node.Message = StatePending, status.ReasonHostChanged, status.HostChanged
			node.Actions, result.Changed = append(node.Actions, "survey it again, and prepare it if needed"), true
		}
	}
}

// doubtFacts adds to a dry run the host steps and cards that the last survey did not check, since its bundle or values were different.
func (p *checked) doubtFacts(result *Result) error {
	tasks, err := p.pools.SurveyTasks()
	if err != nil {
		return err
	}
	unsure := map[string][]string{}
	var unsought []string
	for _, o := range p.origins {
		asked, err := o.pools.SurveyTasks()
		if err != nil {
			return err
		}
		otherCards := !reflect.DeepEqual(asked[""].Cards, tasks[""].Cards)
		for _, n := range o.nodes {
			if n.Done.State == record.Ready {
				steps := changedSteps(asked[n.Old.Pool], tasks[n.Done.Pool])
				unsure[n.Name] = slices.DeleteFunc(steps, func(name string) bool {
					return slices.Contains(n.Record.Drift, name) || slices.Contains(n.Record.Restarts, name)
				})
			} else if n.Done.State == record.NoDevice && otherCards {
				unsought = append(unsought, n.Name)
			}
		}
	}
	for i := range result.Nodes {
		node := &result.Nodes[i]
		var plain, runtime []string
		for _, name := range unsure[node.Name] {
			if slices.Contains(p.in.Revision.Content.Recipe.RuntimeSteps(), name) {
				runtime = append(runtime, name)
			} else {
				plain = append(plain, name)
			}
		}
		node.Actions = withAction(node.Actions, "prepare, if the survey finds it needed,", plain)
		node.Actions = withAction(node.Actions,
			"change the container runtime, under --allow-runtime-restart and if the survey finds it needed, for host step", runtime)
	}
	if len(unsought) > 0 {
		result.Notes = append(result.Notes, text.SomeOf(unsought)+": this bundle knows other cards than the installed one, "+
			"so the run may find more cards on these nodes. 'kubectl accel discover' with the bundle looks for them.")
	}
	return nil
}

// changedSteps names the host steps that two surveys both check, against different settings.
func changedSteps(asked, task protocol.Task) (names []string) {
	for _, step := range task.Steps {
		differs := func(old protocol.HostStep) bool { return old.Name == step.Name && !reflect.DeepEqual(old, step) }
		if slices.ContainsFunc(asked.Steps, differs) {
			names = append(names, step.Name)
		}
	}
	return names
}

// foreseenStock is what the bundle would have in the cluster if every node followed the plan.
func (p *checked) foreseenStock(e *env) plan.Stock {
	stock := plan.Stock{
		History: e.history().With(p.in.Revision), Plan: p.plan, Planned: p.refs(), DaemonSets: p.in.DaemonSets,
		Nodes: p.plan.Arrived(e.name, e.view.Nodes()),
	}
	for _, live := range p.in.Predecessors {
		ds := live.DeepCopy()
		if plan.HasDaemonSet(p.plan.Hold, ds) {
			adopt.Narrow(e.name, ds)
		}
		stock.Predecessors = append(stock.Predecessors, *ds)
	}
	return stock
}

// previewPrune adds to a plan what would be pruned and handed back if every node followed it.
func previewPrune(ctx context.Context, e *env, p *checked, result *Result) error {
	if p.in.Revision.Withdrawn() {
		if err := handBack(ctx, e, result); err != nil {
			return err
		}
	}
	garbage, err := collect(ctx, e, p, p.foreseenStock(e), result)
	if err != nil {
		return err
	}
	err = discard(ctx, e, garbage, result)
	// The run also strikes objects that are gone already off the revision's list.
	if rev := p.in.Revision; !result.Changed && len(garbage.Kept) != len(rev.Objects) {
		result.also(stateChange(rev.Number, rev.State))
	}
	return err
}
