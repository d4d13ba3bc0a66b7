package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Observe is the plan of a survey alone: it changes nothing but each node's
// record, and there nothing but the facts and what follows from them. Done says
// what an install would make of the node.
func Observe(in Input, installed bool) ([]*Node, error) {
	in.LeaveHosts = true
	p, err := newPlanner(in)
	if err != nil {
		return nil, err
	}
	nodes := make([]*Node, len(in.Nodes))
	for i := range in.Nodes {
		d := p.newDraft(&in.Nodes[i])
		if err := p.assess(d); err != nil {
			return nil, fmt.Errorf("node %s: %w", d.Node.Name, err)
		}
		if d.rec.State == record.Ready {
			d.rec.State = record.Discovered
		}
		rec := d.Record
		rec.Facts, rec.Steps, rec.SurveyedAt = d.rec.Facts, d.rec.Steps, d.rec.SurveyedAt
		rec.RuntimeSteps, rec.Host = d.rec.RuntimeSteps, d.rec.Host
		// The rest of a served node's record speaks of the bundle that it runs, which may be another.
		if installed || rec.Revision == 0 {
			rec.Cards, rec.Units, rec.Report, rec.Drift = d.rec.Cards, d.rec.Units, d.rec.Report, d.rec.Drift
			rec.Restarts = d.rec.Restarts
		}
		if rec.Revision == 0 && rec.Move == nil && rec.State != record.Failed {
			rec.Outcome = d.rec.Outcome
		}
		nodes[i] = &Node{Name: d.Node.Name, Old: d.Record, Record: rec, Done: d.rec}
	}
	return nodes, nil
}

// Unusable returns why a recipe would skip a node that has its cards, whatever the run's values and flags, or else "".
func Unusable(r *recipe.Recipe, node *corev1.Node, facts *protocol.Facts) string {
	values, err := r.Resolve(recipe.StageInstall, nil, nil)
	if err != nil {
		return "" // The install reports values that do not resolve.
	}
	certain := *r
	certain.Checks = slices.DeleteFunc(slices.Clone(r.Checks), func(check recipe.Check) bool {
		return len(check.CuredBy) > 0 || slices.ContainsFunc(check.When, func(clause recipe.Clause) bool {
			return slices.ContainsFunc(r.Values, func(v recipe.Value) bool { _, tested := clause[v.Name]; return tested })
		})
	})
	d := &draft{Snapshot: &Snapshot{Node: node}, rec: record.Node{Facts: facts}}
	d.vars = nodeVars(values, node, &d.rec, Match(r.Devices, facts.Cards))
	p := &planner{recipe: &certain, stops: map[string][]string{}}
	if err := p.check(d); err != nil || len(p.stops) > 0 {
		return ""
	}
	return d.rec.Message
}
