package install

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// confirm shows the user a plan, if anyone is there to ask, and returns [ErrDeclined] if the answer is no.
func confirm(ctx context.Context, e *env, preview func() (*Result, error)) error {
	if e.run.Confirm == nil {
		return nil
	}
	planned, err := preview()
	if err != nil {
		return err
	}
	ok, err := e.run.Confirm(ctx, planned)
	if err == nil && !ok {
		return ErrDeclined
	}
	return err
}

// askConsent has a plan confirmed if it disturbs what runs, or drops an object.
func askConsent(ctx context.Context, e *env, p *checked) error {
	if e.run.Confirm == nil {
		return nil
	}
	if !p.disturbs() {
		if drops, err := dropsObjects(ctx, e, p); err != nil || !drops {
			return err
		}
	}
	return confirm(ctx, e, func() (*Result, error) { return preview(ctx, e, p) })
}

// disturbs reports whether the plan changes a serving node, an object that its pods may depend on, or any other program that runs.
// So does one that changes a container runtime, or ends by upgrading the store.
func (p *checked) disturbs() bool {
	serving := slices.ContainsFunc(p.plan.Nodes, func(n *plan.Node) bool { return n.Serving })
	alters := slices.ContainsFunc(p.changes, func(c objects.Change) bool { return c.Before != nil && c.Action != "" && !c.Ref.IsSecret() })
	restarts := slices.ContainsFunc(p.changes, func(c objects.Change) bool { return c.Before != nil && c.Action != "" && c.Ref.RunsPods() })
	upgrades := slices.ContainsFunc(p.also, clusterstore.IsIrreversible)
	return len(p.restarts()) > 0 || upgrades || restarts || serving && alters || slices.ContainsFunc(p.plan.Nodes, (*plan.Node).Disturbs)
}

// dropsObjects reports whether the plan would prune an object that a manifest has made.
// A DaemonSet that no node runs, a copy of settings and a pull secret are only our own means, and a namespace goes only if it is empty.
func dropsObjects(ctx context.Context, e *env, p *checked) (bool, error) {
	garbage := plan.Collect(p.foreseenStock(e))
	unused, err := withoutAliases(e, garbage.Objects, garbage.Kept)
	if err != nil {
		return false, err
	}
	all, err := removals(ctx, e, slices.DeleteFunc(unused, func(ref record.ObjectRef) bool {
		return ref.IsPlaced() || ref.IsNamespace() || ref.Workload == ""
	}))
	return slices.ContainsFunc(all, func(c objects.Change) bool {
		return c.Action != "" && c.Live.GetAnnotations()[record.CopyAnnotation] == ""
	}), err
}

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

// foresee turns an outline into a plan, which must allow for what only the run finds out.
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

// doubtHosts counts, in a dry run, each node as having work whose system is not the one that was surveyed.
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

// addDiffs compares each object that changes with what it is now, and each DaemonSet with those that its nodes leave.
func addDiffs(ctx context.Context, e *env, p *checked, result *Result) error {
	moves, reports := p.moves(p.podOwners(e.name)), result.Objects[len(p.plan.Hold):]
	for _, change := range p.changes {
		first := ""
		for _, m := range moves {
			if !m.to.Same(change.Ref) {
				continue
			}
			diff, err := e.objects.DiffFrom(ctx, m.from, change)
			if err != nil {
				return err
			}
			first = cmp.Or(first, diff)
			result.Moves = append(result.Moves, Move{Nodes: m.nodes, From: m.from.Name, To: m.to.Name, Diff: diff})
		}
		if change.Action == "" {
			continue
		}
		reports[0].Diff = first
		if first == "" || change.Before != nil {
			var err error
			if reports[0].Diff, err = change.Diff(); err != nil {
				return err
			}
		}
		reports = reports[1:]
	}
	return nil
}

// shift is a change of DaemonSet that some nodes make.
type shift struct {
	// from has only a name, which is its hash, if it has been deleted.
	from, to record.ObjectRef
	nodes    []string
}

// moves groups the plan's nodes by the DaemonSet that they leave and the one that they join.
func (p *checked) moves(owners map[string]record.ObjectRef) []shift {
	var all []shift
	for _, set := range p.plan.DaemonSets {
		leaving := map[record.ObjectRef][]string{}
		for _, n := range p.plan.Nodes {
			if n.To[set.Label] != set.Hash || n.From[set.Label] == set.Hash {
				continue
			}
			if from, ok := p.forerunner(n, set, owners); ok {
				leaving[from] = append(leaving[from], n.Name)
			}
		}
		byName := func(a, b record.ObjectRef) int { return cmp.Compare(a.String(), b.String()) }
		for _, from := range slices.SortedFunc(maps.Keys(leaving), byName) {
			all = append(all, shift{from: from, to: plan.DaemonSetRef(set.Object), nodes: leaving[from]})
		}
	}
	return all
}

// forerunner returns the DaemonSet that does the job of set on a node now, if any.
func (p *checked) forerunner(n *plan.Node, set *render.DaemonSet, owners map[string]record.ObjectRef) (record.ObjectRef, bool) {
	runs := n.From.Runs()
	if n.Old.Move != nil && runs[set.Label] == "" {
		runs = n.Old.Move.From.Runs()
	}
	if hash := runs[set.Label]; hash != "" {
		return cmp.Or(owners[hash], record.ObjectRef{Name: hash}), hash != set.Hash
	}
	// A release may give its DaemonSet another name.
	for _, label := range slices.Sorted(maps.Keys(runs)) {
		if old := owners[runs[label]]; old.Workload == set.Workload && n.To[label] == "" {
			return old, true
		}
	}
	r := &p.in.Revision.Content.Recipe
	workload := &r.Workloads[slices.IndexFunc(r.Workloads, func(w recipe.Workload) bool { return w.Name == set.Workload })]
	for _, ds := range p.in.Predecessors {
		if slices.Contains(n.Done.AdoptedFrom, adopt.Name(&ds)) && adopt.Rule(workload, &ds) != nil {
			return plan.DaemonSetRef(&ds), true
		}
	}
	return record.ObjectRef{}, false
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
