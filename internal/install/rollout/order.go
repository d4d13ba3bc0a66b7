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

// MoveFunc does a node's work, and reports whether that went well. A canary that other nodes wait for gets proven,
// which it may call once, when only its kubelet's report is missing. For all other nodes proven is nil.
type MoveFunc func(node *plan.Node, proven func()) (ok bool)

// Run calls move for the nodes: first for one of each kind, then for the rest.
// It returns, by name, why each node that it did not start was held back.
func Run(ctx context.Context, nodes []*plan.Node, policy Policy, move MoveFunc) map[string]string {
	r := &run{
		policy: policy, move: move, outcomes: make(chan outcome), held: map[string]string{},
		canaries: map[*plan.Node]bool{}, proven: map[string]bool{}, tried: map[string]int{},
	}
	waiting := slices.Clone(nodes)
	if policy.Proven {
		waiting = slices.DeleteFunc(waiting, func(n *plan.Node) bool { return !n.Disturbs() })
		if policy.MaxParallel <= 0 {
			r.policy.MaxParallel = len(nodes)
		}
		r.window(ctx, slices.DeleteFunc(slices.Clone(nodes), (*plan.Node).Disturbs))
	}
	r.policy.MaxParallel = policy.Width(len(nodes))
	// A canary that has passed can still fail. The nodes of its kind that have not started then need another.
	for before := -1; before != len(waiting); {
		before = len(waiting)
		waiting = r.follow(ctx, r.prove(ctx, waiting))
	}

	// Nodes that were short of a device go last, when every kind has been seen to work.
	r.window(ctx, nil)
	waiting = slices.DeleteFunc(waiting, func(n *plan.Node) bool {
		givenUp := r.halt == "" && r.tried[n.Kind] >= maxCanaries
		if givenUp {
			r.held[n.Name] = fmt.Sprintf("the first %d nodes of its kind all failed", maxCanaries)
		}
		return givenUp
	})
	// They had no canary of their kind, so they go one at a time.
	r.policy.MaxParallel = 1
	r.window(ctx, waiting)
	return r.held
}

type run struct {
	policy   Policy
	move     MoveFunc
	outcomes chan outcome
	// active counts the nodes that are being moved.
	active int
	// canaries holds whether each canary has been judged. proven and tried are by kind.
	canaries map[*plan.Node]bool
	proven   map[string]bool
	tried    map[string]int
	failures int
	// halt says why no more nodes are started.
	halt string
	held map[string]string
}

// outcome is how a node's move has ended or, if it goes on, that its canary has passed.
type outcome struct {
	node       *plan.Node
	ok, goesOn bool
}

// window moves nodes, a bounded number at a time, and waits until no node is being moved.
func (r *run) window(ctx context.Context, nodes []*plan.Node) {
	for _, n := range nodes {
		r.start(ctx, n, nil)
	}
	for r.active > 0 {
		r.collect()
	}
}

// prove moves canaries until each kind has one that passed, or is given up. It returns the nodes that still wait.
func (r *run) prove(ctx context.Context, waiting []*plan.Node) []*plan.Node {
	for ctx.Err() == nil && r.halt == "" {
		var canaries []*plan.Node
		chosen := map[string]bool{}
		waiting = slices.DeleteFunc(waiting, func(n *plan.Node) bool {
			if r.proven[n.Kind] || chosen[n.Kind] || n.Short || r.tried[n.Kind] >= maxCanaries {
				return false
			}
			chosen[n.Kind], canaries = true, append(canaries, n)
			return true
		})
		if len(canaries) == 0 {
			break
		}
		r.try(ctx, canaries, len(waiting) > 0 && r.policy.MaxParallel > 1)
	}
	return waiting
}

// try moves canaries until each is judged. If others wait for them, it does not wait
// for the kubelets' reports. A canary keeps its place among the active nodes until its report has come.
func (r *run) try(ctx context.Context, canaries []*plan.Node, othersWait bool) {
	var started []*plan.Node
	for _, n := range canaries {
		var proven func()
		if othersWait {
			proven = func() { r.outcomes <- outcome{node: n, ok: true, goesOn: true} }
		}
		if r.start(ctx, n, proven) {
			started, r.canaries[n] = append(started, n), false
			r.tried[n.Kind]++
		}
	}
	for slices.ContainsFunc(started, func(n *plan.Node) bool { return !r.canaries[n] }) {
		r.collect()
	}
}

// follow starts each node whose kind is proven when its turn comes. It returns the other nodes.
func (r *run) follow(ctx context.Context, waiting []*plan.Node) (left []*plan.Node) {
	for _, n := range waiting {
		r.awaitRoom()
		if r.proven[n.Kind] {
			r.start(ctx, n, nil)
		} else {
			left = append(left, n)
		}
	}
	return left
}

func (r *run) awaitRoom() {
	for r.active >= r.policy.MaxParallel {
		r.collect()
	}
}

// start begins a node's move once there is room, and reports whether it did.
func (r *run) start(ctx context.Context, n *plan.Node, proven func()) bool {
	r.awaitRoom()
	switch {
	case ctx.Err() != nil:
		r.held[n.Name] = "the run was interrupted"
	case r.halt != "":
		r.held[n.Name] = r.halt
	default:
		r.active++
		go func() { r.outcomes <- outcome{node: n, ok: r.move(n, proven)} }()
		return true
	}
	return false
}

func (r *run) collect() {
	o := <-r.outcomes
	if _, isCanary := r.canaries[o.node]; isCanary {
		r.canaries[o.node], r.proven[o.node.Kind] = true, o.ok
	}
	if !o.goesOn {
		r.active--
	}
	if !o.ok {
		r.count(o.node)
	}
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
		r.halt = fmt.Sprintf("the rollout stopped when %s failed; to continue after failures, give --max-failures", failed.Name)
	}
}
