// Package rollout takes nodes to their planned placement: each with [Mover],
// and all of them, canaries first, with [Run].
package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
)

// Policy limits how far a bad change can spread.
type Policy struct {
	// MaxParallel is how many nodes are worked on at once. Zero is a tenth of them, and at least five.
	MaxParallel int
	// MaxFailures is how many nodes may fail before the rest are left alone.
	// If nil, the first failure of a serving node does that, while nodes that
	// serve nothing yet, and so have nothing to lose, do not hold up the others.
	MaxFailures *int
	// Proven says that the revision runs on other nodes already. The nodes that have nothing to lose then need no canary,
	// and go first: by default all at once.
	Proven bool
}

// Width returns how many of so many nodes are worked on at once.
func (p Policy) Width(nodes int) int {
	if p.MaxParallel > 0 {
		return p.MaxParallel
	}
	return max(5, nodes/10)
}

// maxCanaries is how many nodes of a kind may fail in a row before the kind is given up.
const maxCanaries = 3

// Run calls move for the nodes: first for one of each kind, then for the rest.
// It returns, by name, why each node that it did not start was held back.
func Run(ctx context.Context, nodes []*plan.Node, policy Policy, move func(*plan.Node) (ok bool)) map[string]string {
	r := &run{policy: policy, move: move, held: map[string]string{}}
	waiting := slices.Clone(nodes)
	if policy.Proven {
		waiting = slices.DeleteFunc(waiting, func(n *plan.Node) bool { return !n.Disturbs() })
		if policy.MaxParallel <= 0 {
			r.policy.MaxParallel = len(nodes)
		}
		r.window(ctx, slices.DeleteFunc(slices.Clone(nodes), (*plan.Node).Disturbs))
	}
	r.policy.MaxParallel = policy.Width(len(nodes))
	proven, tried := map[string]bool{}, map[string]int{}
	for ctx.Err() == nil && r.halt == "" {
		var canaries []*plan.Node
		chosen := map[string]bool{}
		waiting = slices.DeleteFunc(waiting, func(n *plan.Node) bool {
			if proven[n.Kind] || chosen[n.Kind] || n.Short || tried[n.Kind] >= maxCanaries {
				return false
			}
			chosen[n.Kind], canaries = true, append(canaries, n)
			return true
		})
		if len(canaries) == 0 {
			break
		}
		for n, ok := range r.window(ctx, canaries) {
			proven[n.Kind] = ok
			tried[n.Kind]++
		}
	}

	// Nodes that were short of a device go last, when every kind has been seen to work.
	var sound, short []*plan.Node
	for _, n := range waiting {
		switch {
		case r.halt == "" && !proven[n.Kind] && tried[n.Kind] >= maxCanaries:
			r.held[n.Name] = fmt.Sprintf("the first %d nodes of its kind all failed", maxCanaries)
		case n.Short && !proven[n.Kind]:
			short = append(short, n)
		default:
			sound = append(sound, n)
		}
	}
	r.window(ctx, sound)
	// The short nodes had no canary of their kind, so they go one at a time.
	r.policy.MaxParallel = 1
	r.window(ctx, short)
	return r.held
}

type run struct {
	policy   Policy
	move     func(*plan.Node) bool
	failures int
	// halt says why no more nodes are started.
	halt string
	held map[string]string
}

// window moves nodes, a bounded number at a time, and returns how each that it started fared.
func (r *run) window(ctx context.Context, nodes []*plan.Node) map[*plan.Node]bool {
	type outcome struct {
		node *plan.Node
		ok   bool
	}
	ended := make(chan outcome)
	results := map[*plan.Node]bool{}
	active := 0
	collect := func() {
		o := <-ended
		active--
		results[o.node] = o.ok
		if !o.ok {
			r.count(o.node)
		}
	}
	for _, n := range nodes {
		if active == r.policy.MaxParallel {
			collect()
		}
		switch {
		case ctx.Err() != nil:
			r.held[n.Name] = "the run was interrupted"
		case r.halt != "":
			r.held[n.Name] = r.halt
		default:
			active++
			go func() { ended <- outcome{n, r.move(n)} }()
		}
	}
	for active > 0 {
		collect()
	}
	return results
}

func (r *run) count(failed *plan.Node) {
	limit := 0
	if r.policy.MaxFailures != nil {
		limit = *r.policy.MaxFailures
	} else if !failed.Disturbs() {
		return
	}
	// A node that had no device before says nothing about the change.
	if failed.Short && failed.Before == 0 {
		return
	}
	r.failures++
	if r.failures > limit && r.halt == "" {
		r.halt = fmt.Sprintf("the rollout stopped when %s failed; --max-failures allows more", failed.Name)
	}
}
