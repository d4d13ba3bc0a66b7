package plan

import (
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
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
		// The rest of a served node's record speaks of the bundle that it runs, which may be another.
		if installed || rec.Revision == 0 {
			rec.Cards, rec.Units, rec.Report, rec.Drift = d.rec.Cards, d.rec.Units, d.rec.Report, d.rec.Drift
		}
		if rec.Revision == 0 && rec.Move == nil && rec.State != record.Failed {
			rec.Outcome = d.rec.Outcome
		}
		nodes[i] = &Node{Name: d.Node.Name, Old: d.Record, Record: rec, Done: d.rec}
	}
	return nodes, nil
}
