package recipe

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// WorkloadScope says what a [Workload] serves.
type WorkloadScope string

// The scopes of a workload. A parsed recipe has the empty one in place of ScopeNode.
const (
	// ScopeNode serves each node that has a device.
	ScopeNode WorkloadScope = "node"
	// ScopeCluster is applied once, whichever nodes have devices.
	ScopeCluster WorkloadScope = "cluster"
)

// ServesCluster reports whether the workload has [ScopeCluster].
func (w *Workload) ServesCluster() bool { return w.Scope == ScopeCluster }

// limit hides node facts from a workload that is the same for all nodes.
func (w *Workload) limit(s scope, _ field) scope {
	s.nodeless = w.ServesCluster()
	return s
}

func (w *Workload) checkScope() error {
	const noNodes = "a workload with scope: cluster takes over no node; 'install --adopt' takes over its objects by name"
	switch {
	case w.Scope == "" || w.Scope == ScopeNode:
		w.Scope = "" // The default needs no newer format.
		return nil
	case w.ServesCluster() && len(w.Replaces) > 0:
		return atKey("replaces", errors.New(noNodes))
	case w.ServesCluster() && len(w.Operators) > 0:
		return atKey("operators", errors.New(noNodes))
	case w.ServesCluster() && w.StartsEarly:
		return atKey("startsEarly", errors.New("only a workload with scope: node waits for a node's host steps; remove this key"))
	}
	return atKey("scope", oneOf(w.Scope, ScopeNode, ScopeCluster))
}

// checkAfter refuses an order that an install cannot follow.
func (r *Recipe) checkAfter(w *Workload) error {
	names := namesOf(r.Workloads, func(other Workload) string { return other.Name })
	noCircle, noNodes := map[string]bool{}, map[string]bool{}
	return each("after", w.After, func(name *string) error {
		if !slices.Contains(names, *name) {
			return fmt.Errorf("there is no workload %q; %s", *name, suggest.Hint(*name, names))
		}
		if chain := r.chain(*name, func(other *Workload) bool { return other.Name == w.Name }, noCircle); chain != nil {
			return fmt.Errorf("%s would wait for itself, through %s; remove one of these after keys", w.Name, strings.Join(chain, ", "))
		}
		chain := r.chain(*name, func(other *Workload) bool { return !other.ServesCluster() }, noNodes)
		if chain != nil && !w.ServesCluster() {
			return fmt.Errorf("%s and %s both run on nodes, and a node gets all its pods in one move; remove this key",
				w.Name, chain[len(chain)-1])
		}
		return nil
	})
}

// chain follows after from the named workload, and returns the names on the way to one that matches, or nil.
// It passes over those in seen, and adds to them.
func (r *Recipe) chain(name string, match func(*Workload) bool, seen map[string]bool) []string {
	if seen[name] {
		return nil
	}
	seen[name] = true
	for i := range r.Workloads {
		w := &r.Workloads[i]
		if w.Name != name {
			continue
		}
		if match(w) {
			return []string{name}
		}
		for _, earlier := range w.After {
			if rest := r.chain(earlier, match, seen); rest != nil {
				return append([]string{name}, rest...)
			}
		}
	}
	return nil
}

// stillAfter returns the names without the workloads that are not kept. What those came after takes their place.
func (r *Recipe) stillAfter(names Strings, kept []Workload) Strings {
	var after Strings
	seen := map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		switch {
		case seen[name]:
		case slices.ContainsFunc(kept, func(w Workload) bool { return w.Name == name }):
			after = append(after, name)
		default:
			for _, gone := range r.Workloads {
				if gone.Name == name {
					queue = append(queue, gone.After...)
				}
			}
		}
		seen[name] = true
	}
	return after
}
