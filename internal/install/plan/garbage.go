package plan

import (
	"maps"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// KeptRevisions is how many revisions stay in the history, beside revision 0 and those that nodes run.
const KeptRevisions = 10

// Stock is what a bundle has in the cluster.
type Stock struct {
	// History ends with the current revision.
	History record.History
	// Plan is the current plan, and Planned lists its objects.
	Plan    *Plan
	Planned []record.ObjectRef
	// Nodes are all the nodes, in scope or not.
	Nodes []*corev1.Node
	// DaemonSets are the bundle's, and Predecessors the other installers'.
	DaemonSets, Predecessors []appsv1.DaemonSet
	// Unfinished says that some workload has not become healthy, so what the earlier revisions made may still do its work.
	Unfinished bool
}

// Garbage is what no node's revision uses.
type Garbage struct {
	// Objects are removed in the order of a [Teardown].
	Objects []record.ObjectRef
	// Predecessors are the adopted DaemonSets that every node has left.
	Predecessors []record.ObjectRef
	Revisions    []*record.Revision
	// Kept holds the objects that stay listed in the current revision.
	Kept []record.ObjectRef
}

// usage is what the nodes run, or would go back to.
type usage struct {
	hashes    map[string]bool
	revisions map[int]bool
	// since is the earliest revision of a node that may have pods of any later one.
	since  int
	moving bool
	// unplanned says that some node runs something else than the plan says, or is not covered by the plan.
	unplanned bool
}

func (u *usage) runs(rev *record.Revision) bool {
	return u.revisions[rev.Number] || rev.Number >= u.since
}

// settles reports whether the plan says what the node is to run. A node that is left as it is gets no Kind.
func (n *Node) settles() bool { return n.Kind != "" }

// byName indexes the nodes of a plan, which may be nil.
func (p *Plan) byName() map[string]*Node {
	nodes := map[string]*Node{}
	if p != nil {
		for _, n := range p.Nodes {
			nodes[n.Name] = n
		}
	}
	return nodes
}

func usageOf(bundle string, nodes []*corev1.Node, p *Plan) usage {
	use := usage{hashes: map[string]bool{}, revisions: map[int]bool{}, since: math.MaxInt}
	planned := p.byName()
	for _, node := range nodes {
		rec, unreadable := record.ReadNode(node, bundle)
		placed := record.PlacementOf(bundle, node.Labels)
		keys := placed.Keys(bundle, nil)
		if rec.Move != nil {
			keys, use.moving = append(keys, rec.Move.From.Keys(bundle, nil)...), true
		}
		for _, key := range keys {
			use.hashes[key] = true
		}
		// A workload need have no DaemonSet, so a node with cards takes part even with no label to show for it.
		carded := len(rec.Cards) > 0 && rec.Revision > 0 && node.Labels[record.SkipLabel] != "true"
		if len(keys) == 0 && !carded && unreadable == nil {
			continue
		}
		use.revisions[rec.Revision] = true
		if rec.Move != nil || rec.Revision == 0 {
			use.since = min(use.since, rec.Revision)
		}
		if n := planned[node.Name]; n == nil || !n.settles() || rec.Move != nil || !maps.Equal(placed, n.To) {
			use.unplanned = true
		}
	}
	return use
}

// InUse returns a bundle's latest revision, and the earlier ones that some node may run.
func InUse(history record.History, nodes []*corev1.Node) []*record.Revision {
	latest := history.Latest()
	if latest == nil {
		return nil
	}
	if len(history) == 1 {
		return history
	}
	use := usageOf(latest.Content.Name(), nodes, nil)
	return slices.DeleteFunc(slices.Clone(history), func(rev *record.Revision) bool { return rev != latest && !use.runs(rev) })
}

// Collect finds the garbage.
func Collect(stock Stock) Garbage {
	current := stock.History.Latest()
	bundle := current.Content.Name()
	use := usageOf(bundle, stock.Nodes, stock.Plan)

	var garbage Garbage
	var kept []record.ObjectRef
	for i := range stock.DaemonSets {
		if ref := DaemonSetRef(&stock.DaemonSets[i]); use.hashes[stock.DaemonSets[i].Labels[record.PlacementLabel]] {
			kept = append(kept, ref)
		} else if !slices.ContainsFunc(stock.Planned, ref.Same) {
			garbage.Objects = append(garbage.Objects, ref)
		}
	}

	// A node that the plan does not cover may need any of the revision's objects, so they all stay.
	garbage.Kept = slices.DeleteFunc(slices.Clone(stock.Planned), record.ObjectRef.IsPlaced)
	for _, ref := range current.Objects {
		if (stock.Unfinished || use.unplanned && mayServeNodes(current, ref)) && !slices.ContainsFunc(garbage.Kept, ref.Same) {
			garbage.Kept = append(garbage.Kept, ref)
		}
	}
	kept = append(kept, garbage.Kept...)
	for i, rev := range stock.History[:len(stock.History)-1] {
		switch {
		case stock.Unfinished:
			kept = append(kept, rev.Objects...)
		case use.runs(rev):
			kept = append(kept, slices.DeleteFunc(slices.Clone(rev.Objects), func(ref record.ObjectRef) bool { return !mayServeNodes(rev, ref) })...)
		case rev.Number > 0 && i < len(stock.History)-KeptRevisions:
			garbage.Revisions = append(garbage.Revisions, rev)
		}
	}
	garbage.Objects = append(garbage.Objects, Unused(stock.History, kept)...)

	for i := range stock.Predecessors {
		ds := &stock.Predecessors[i]
		fits := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: ds.Spec.Template.Spec})
		if adopt.IsNarrowed(bundle, ds) && !adopt.HoldsName(ds) && !use.moving && !current.Withdrawn() &&
			!slices.ContainsFunc(stock.Nodes, func(node *corev1.Node) bool { ok, err := fits.Match(node); return ok || err != nil }) {
			garbage.Predecessors = append(garbage.Predecessors, DaemonSetRef(ds))
		}
	}
	return garbage
}

// mayServeNodes reports whether a node that still runs a revision may need one of its objects.
// A node that is down is no reason to keep a program for the whole cluster running.
func mayServeNodes(rev *record.Revision, ref record.ObjectRef) bool {
	return !rev.Content.ServesCluster(ref.Workload) || !render.MakesPods(ref) && !ref.IsHook() && !IsCustom(ref)
}

// Unused lists the objects of the revisions that are not among those kept, nor a namespace that holds one.
func Unused(history record.History, kept []record.ObjectRef) []record.ObjectRef {
	var objects, namespaces []record.ObjectRef
	for _, rev := range history {
		for _, ref := range rev.Objects {
			switch {
			case slices.ContainsFunc(kept, ref.Same), slices.ContainsFunc(objects, ref.Same), slices.ContainsFunc(namespaces, ref.Same):
			case !ref.IsNamespace():
				objects = append(objects, ref)
			case !slices.ContainsFunc(kept, func(k record.ObjectRef) bool { return k.Namespace == ref.Name }):
				namespaces = append(namespaces, ref)
			}
		}
	}
	return append(objects, namespaces...)
}

// DaemonSetRef names a DaemonSet.
func DaemonSetRef(ds *appsv1.DaemonSet) record.ObjectRef {
	return record.ObjectRef{
		APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: ds.Namespace, Name: ds.Name, Workload: ds.Labels[record.WorkloadLabel],
	}
}

// Arrived returns the nodes as they will be if every one of them follows the plan.
func (p *Plan) Arrived(bundle string, nodes []*corev1.Node) []*corev1.Node {
	planned := p.byName()
	after := slices.Clone(nodes)
	for i, node := range nodes {
		if n := planned[node.Name]; n != nil {
			after[i] = &corev1.Node{ObjectMeta: node.ObjectMeta}
			after[i].Labels = WithLabels(WithLabels(node.Labels, n.Labels), n.From.Changes(n.To))
			brief := record.Node{Revision: n.Done.Revision, Move: n.Done.Move, Cards: n.Done.Cards}
			after[i].Annotations = map[string]string{record.NodeAnnotation(bundle): brief.Encode()}
		}
	}
	return after
}
