package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// KeptRevisions is how many revisions stay in the history, beside revision 0 and those that nodes run.
const KeptRevisions = 10

// Stock is what a bundle has in the cluster.
type Stock struct {
	// History ends with the current revision.
	History record.History
	// Planned lists the objects of the current plan.
	Planned []record.ObjectRef
	// Nodes are all the nodes, in scope or not.
	Nodes []*corev1.Node
	// DaemonSets are the bundle's, and Predecessors the other installers'.
	DaemonSets, Predecessors []appsv1.DaemonSet
}

// Garbage is what no node's revision uses.
type Garbage struct {
	// Objects is in the order of removal: DaemonSets first, namespaces last.
	Objects []record.ObjectRef
	// Predecessors are the adopted DaemonSets that every node has left.
	Predecessors []record.ObjectRef
	Revisions    []*record.Revision
	// Kept lists the objects that the current revision goes on answering for.
	Kept []record.ObjectRef
}

// usage is what the nodes run, or would go back to.
type usage struct {
	hashes    map[string]bool
	revisions map[int]bool
	moving    bool
}

func usageOf(bundle string, nodes []*corev1.Node) usage {
	use := usage{hashes: map[string]bool{}, revisions: map[int]bool{}}
	for _, node := range nodes {
		rec, _ := record.ReadNode(node, bundle) // the labels say what runs even where the record cannot
		keys := record.PlacementOf(bundle, node.Labels).Keys(bundle, nil)
		if rec.Move != nil {
			keys, use.moving = append(keys, rec.Move.From.Keys(bundle, nil)...), true
		}
		for _, key := range keys {
			use.hashes[key], use.revisions[rec.Revision] = true, true
		}
	}
	return use
}

// Collect finds the garbage.
func Collect(stock Stock) Garbage {
	current := stock.History.Latest()
	bundle := current.Content.Name()
	use := usageOf(bundle, stock.Nodes)

	var garbage Garbage
	running := map[string]bool{}
	var kept []record.ObjectRef
	for i := range stock.DaemonSets {
		if ref := DaemonSetRef(&stock.DaemonSets[i]); use.hashes[stock.DaemonSets[i].Labels[record.PlacementLabel]] {
			running[ref.Workload], kept = true, append(kept, ref)
		} else if !slices.ContainsFunc(stock.Planned, ref.Same) {
			garbage.Objects = append(garbage.Objects, ref)
		}
	}

	// A workload that this run could not plan, because its nodes did not answer, still needs its objects.
	garbage.Kept = slices.DeleteFunc(slices.Clone(stock.Planned), record.ObjectRef.IsDaemonSet)
	for _, ref := range current.Objects {
		unplanned := !slices.ContainsFunc(stock.Planned, func(p record.ObjectRef) bool { return p.Workload == ref.Workload || p.Same(ref) })
		if unplanned && running[ref.Workload] {
			garbage.Kept = append(garbage.Kept, ref)
		}
	}
	kept = append(kept, garbage.Kept...)
	for i, rev := range stock.History[:len(stock.History)-1] {
		if use.revisions[rev.Number] {
			kept = append(kept, rev.Objects...)
		} else if rev.Number > 0 && i < len(stock.History)-KeptRevisions {
			garbage.Revisions = append(garbage.Revisions, rev)
		}
	}
	garbage.Objects = append(garbage.Objects, Unused(stock.History, kept)...)

	for i := range stock.Predecessors {
		ds := &stock.Predecessors[i]
		fits := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: ds.Spec.Template.Spec})
		if adopt.IsNarrowed(bundle, ds) && !use.moving && !current.Withdrawn() &&
			!slices.ContainsFunc(stock.Nodes, func(node *corev1.Node) bool { ok, err := fits.Match(node); return ok || err != nil }) {
			garbage.Predecessors = append(garbage.Predecessors, DaemonSetRef(ds))
		}
	}
	return garbage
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
	return record.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: ds.Namespace, Name: ds.Name, Workload: ds.Labels[record.WorkloadLabel]}
}

// Arrived returns the nodes as they will be if every one of them follows the plan.
func (p *Plan) Arrived(bundle string, nodes []*corev1.Node) []*corev1.Node {
	planned := make(map[string]*Node, len(p.Nodes))
	for _, n := range p.Nodes {
		planned[n.Name] = n
	}
	after := slices.Clone(nodes)
	for i, node := range nodes {
		if n := planned[node.Name]; n != nil {
			after[i] = &corev1.Node{ObjectMeta: node.ObjectMeta}
			after[i].Labels = WithLabels(WithLabels(node.Labels, n.Labels), n.From.Changes(n.To))
			brief := record.Node{Revision: n.Done.Revision, Move: n.Done.Move}
			after[i].Annotations = map[string]string{record.NodeAnnotation(bundle): brief.Encode()}
		}
	}
	return after
}
