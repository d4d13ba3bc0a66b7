package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// conclude turns a draft into the node's plan, by comparing what it should have with what it has.
func (p *planner) conclude(d *draft, plugins []string) *Node {
	n := &Node{
		Name: d.Node.Name, Platform: record.Platform(d.Node), Old: d.Record, Labels: d.labels,
		Steps: d.steps, From: d.from, To: d.to, Plugins: plugins, Restart: d.restart,
	}
	if !d.settles {
		// Whatever the node was in the middle of stays on its record, for the run that can reach it.
		d.rec.Values = d.Record.Values
		n.Record, n.Done = d.rec, d.rec
		return n
	}

	now := d.count(d.rec.Resources)
	switch {
	case d.Record.Move != nil:
		n.Before = d.Record.Move.Allocatable
	case len(d.Record.Resources) > 0: // An upgrade may rename the resources, so count them by their old names.
		n.Before = d.count(d.Record.Resources)
	default:
		n.Before = now
	}
	n.Serving = n.Before > 0 || len(d.from.Runs()) > 0 && d.Record.Revision > 0 || len(d.rec.AdoptedFrom) > 0
	if len(d.rec.Resources) > 0 {
		// A node is judged against its own earlier count. Where chips were shared out, fewer units may be meant.
		n.Required = max(1, min(n.Before, d.rec.Units))
		n.Short = n.Serving && n.Before < d.rec.Units
	}
	missing := slices.ContainsFunc(d.to.Keys(p.name, d.rec.AdoptedFrom), func(key string) bool {
		return !slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool { return record.PodKey(p.name, pod) == key && health.IsUp(pod) })
	})
	doubted := n.Required > 0 && d.doubtsCount(p.name, plugins)
	n.Work = n.Moves() || len(n.Steps) > 0 || missing || now < n.Required || doubted
	if doubted || d.kubelet() == nil || now < n.Required {
		n.Unproven = health.ReportTime(d.Node)
	}
	n.Kind = fmt.Sprint(n.Platform, d.to, d.rec.Drift, cardNames(d.rec.Cards))
	if d.rec.Facts != nil && len(n.Steps) > 0 {
		n.Kind += d.rec.Facts.OS.System + " " + d.pool
	}
	n.Early = p.early(n, d)
	n.Pull = d.imagesToPull(n)

	n.Done = d.rec
	n.Done.Revision, n.Done.Pool, n.Done.Move = p.Revision.Number, d.pool, nil
	n.Done.Prepared = d.rec.Prepared || len(n.Steps) > 0
	if !n.Work {
		n.Done.Notes = WithShortage(n.Done, now)
		n.Record = n.Done
		return n
	}

	n.Record = d.rec
	n.Record.Prepared = n.Done.Prepared
	// Until it is moved, the node is judged by what it runs now.
	n.Record.Values, n.Record.SmokeScheduler = d.Record.Values, d.Record.SmokeScheduler
	if len(d.Record.Resources) > 0 {
		n.Record.Resources = d.Record.Resources
	}
	if !n.Serving || d.Record.State != record.Ready {
		n.Record.Outcome = record.Outcome{State: record.Pending, Step: n.firstStep(), Notes: d.rec.Notes}
	}
	return n
}

func (n *Node) firstStep() record.Step {
	switch {
	case len(n.Steps) > 0:
		return record.StepPrepare
	case n.Moves():
		return record.StepPlace
	default:
		return record.StepVerify
	}
}

// WithShortage returns a record's notes, and one more if the node advertises fewer devices than it has.
func WithShortage(rec record.Node, allocatable int64) []string {
	if len(rec.Resources) == 0 || allocatable >= rec.Units {
		return rec.Notes
	}
	return append(slices.Clone(rec.Notes),
		fmt.Sprintf("only %d of %d devices are allocatable; 'kubectl accel doctor' looks for the cause", allocatable, rec.Units))
}

func cardNames(cards []record.Card) []string {
	names := make([]string, len(cards))
	for i, card := range cards {
		names[i] = card.Name
	}
	return names
}
