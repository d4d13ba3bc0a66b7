package install

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// outline is the result that the plan aims for, with the nodes that have work still pending.
// It takes the bundle's history as the run found it, and all the nodes, in scope or not.
func (p *checked) outline(history record.History, nodes []*corev1.Node) *Result {
	rev := p.in.Revision
	result := newResult(rev)
	result.Notes, result.Also = slices.Clone(p.notes), slices.Concat(p.supplies, p.also)
	result.Defaults, result.OutOfScope, result.Differs = p.defaults, p.outside, p.differences(result.Name, nodes)
	result.Workloads = p.workloads()
	if scope := rev.Settings.Scope; scope != (record.Scope{}) {
		result.Scope = &Scope{Selector: scope.Selector, Inventory: scope.Inventory != "", Remembered: !p.scopeGiven}
	}
	if latest := history.Latest(); latest != nil && latest.Content.Lock.Version != result.Version {
		result.PreviousVersion = latest.Content.Lock.Version
	}
	if listed := p.newlyListed(); len(listed) > 0 {
		result.Also = append(result.Also, "record on "+text.SomeOf(namesOf(listed))+" that the inventory lists them")
	}
	if history.Find(rev.Number) == nil {
		result.Also = append(result.Also, fmt.Sprintf("record revision %d in namespace %s", rev.Number, record.Namespace))
	}

	live := make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		live[node.Name] = node
	}
	owners, resources := p.podOwners(result.Name), rev.Content.Resources()
	for _, n := range p.plan.Nodes {
		node := newNode(n.Name, &n.Done, live[n.Name], resources)
		served := newNode(n.Name, &n.Old, live[n.Name], n.Old.Resources).Allocatable
		node.Actions = actions(n, result.Name, slices.Sorted(maps.Keys(served)), owners)
		if n.Work {
			node.State = StatePending
		}
		if n.Short && n.Work {
			node.Notes = plan.WithShortage(n.Done, n.Before)
		}
		result.Changed = result.Changed || len(node.Actions) > 0
		result.Nodes = append(result.Nodes, node)
	}
	p.outlineRestarts(result)
	result.addNodes(p.unread)
	for _, ds := range p.plan.Hold {
		action := objects.Adopt
		if rev.Withdrawn() {
			action = objects.Restore
		}
		result.Objects = append(result.Objects, newChange(plan.DaemonSetRef(&ds), action))
	}
	for _, change := range p.changes {
		if change.Action != "" {
			result.Objects = append(result.Objects, newChange(change.Ref, change.Action))
		}
	}
	result.Changed = result.Changed || len(result.Objects)+len(result.Also)+len(result.Defaults) > 0 || p.handover.Pending()
	return result
}

// actions words a node's plan. It is empty only if nothing is written to the node.
// allocatable is what the node advertises, and owners names the DaemonSets by [record.PodKey].
func actions(n *plan.Node, bundle string, allocatable []string, owners map[string]record.ObjectRef) []string {
	before, after := n.From.Keys(bundle, n.Done.AdoptedFrom), n.To.Keys(bundle, n.Done.AdoptedFrom)
	only := func(these, others []string) (only []string) {
		for _, key := range these {
			if !slices.Contains(others, key) {
				only = append(only, cmp.Or(owners[key].Name, key))
			}
		}
		slices.Sort(only)
		return only
	}
	list := append(poolActions(n), labelActions(n, owners)...)
	if len(n.Steps) > 0 {
		list = withAction(list, "prepare", n.Record.Drift)
	}
	list = withAction(list, "stop", only(before, after))
	list = withAction(list, "start", only(after, before))
	if n.Moves() {
		list = withAction(list, "stop advertising", slices.DeleteFunc(slices.Clone(allocatable), func(name string) bool {
			return !protocol.MatchesAny(n.Old.Resources, name) || protocol.MatchesAny(n.Done.Resources, name)
		}))
	}
	switch {
	case len(list) > 0:
	case n.Work:
		list = append(list, "verify")
	case !n.Record.SameAs(n.Old):
		list = append(list, "update its node record")
	}
	return list
}

// labelActions words the part of a node's plan that is done before any node moves.
func labelActions(n *plan.Node, owners map[string]record.ObjectRef) []string {
	var set, unset, barred []string
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		switch value := n.Labels[key]; {
		case value == nil:
			unset = append(unset, key)
		case record.IsEvictLabel(key):
			barred = append(barred, cmp.Or(owners[key].Name, key))
		default:
			set = append(set, key+"="+*value)
		}
	}
	return withAction(withAction(withAction(nil, "label", set), "unlabel", unset), "keep off", barred)
}

func withAction(list []string, verb string, what []string) []string {
	if len(what) == 0 {
		return list
	}
	return append(list, verb+" "+strings.Join(what, ", "))
}

// newlyListed returns the nodes outside the selector whose record does not yet say that the inventory lists them.
func (p *checked) newlyListed() []plan.Snapshot {
	return slices.DeleteFunc(slices.Clone(p.listedOnly), func(node plan.Snapshot) bool {
		return node.Record.Inventory == p.in.Revision.Settings.Scope.Inventory
	})
}
