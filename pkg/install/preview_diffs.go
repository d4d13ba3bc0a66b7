package install

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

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
