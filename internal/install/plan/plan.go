// Package plan decides what an install does. [Make] is a pure function of a
// revision, the nodes' facts and a snapshot of the cluster.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/install/rival"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Input is all that a plan depends on.
type Input struct {
	// Revision is the one to reach.
	Revision *record.Revision
	// Values is what [Values] returned for it, given the facts in Cluster. They are for shared objects, and for nodes in no pool.
	Values, Cluster recipe.Vars
	// Nodes are the nodes in scope.
	Nodes []Snapshot
	// Predecessors are the other installers' DaemonSets that are in the cluster,
	// and Saved those that revision 0 holds.
	Predecessors, Saved []appsv1.DaemonSet
	// DaemonSets are the bundle's that are in the cluster, and Edited the hashes of those that nodes must leave.
	DaemonSets []appsv1.DaemonSet
	Edited     []string
	// Others holds, by node, the device plugins that are not the bundle's.
	Others map[string]rival.Finding
	// Copies says under which names pods read the bundle's settings.
	Copies render.Copies
	// Now is the time of the surveys.
	Now time.Time

	// Adopt allows taking over predecessors that are not yet narrowed.
	Adopt bool
	// OverwriteLabels replaces node labels that someone set to another value.
	OverwriteLabels bool
	// LeaveHosts plans no host Job.
	LeaveHosts bool
	// AllowRestart plans the changes to container runtimes, whatever LeaveHosts says.
	AllowRestart bool
}

// Snapshot is one node as the plan sees it.
type Snapshot struct {
	Node *corev1.Node
	// Pods are the bundle's and the predecessors' pods on it.
	Pods []*corev1.Pod
	// Record is the bundle's record on it.
	Record record.Node
	// Listed says that the revision's inventory lists the node, in the groups Roles.
	Listed bool
	Roles  []string
	// Survey is this run's survey. If it is nil, the recorded facts are used.
	Survey *Survey
	// KeepsPool leaves it in the pool that it has reached, whatever its labels.
	KeepsPool bool
	// RivalLeaving says that another device plugin was on its way out during the survey, so any count may have been its own.
	RivalLeaving bool
}

// Survey is the outcome of surveying a node: a summary with facts, or why there is none.
type Survey struct {
	Summary *protocol.Summary
	// Reason and Message explain a failure.
	Reason, Message string
}

// Plan is what to do.
type Plan struct {
	// Nodes has one for each of the input's, in their order.
	Nodes []*Node
	// DaemonSets are the renderings that some node is to run.
	DaemonSets []*render.DaemonSet
	// Objects are the other objects of the workloads that some node takes, and all those of the workloads that serve the cluster.
	Objects []*unstructured.Unstructured
	// Skipped says, by name, why the recipe leaves out a workload that serves the cluster.
	Skipped map[string]string
	// Hold lists the predecessors that must be in the cluster, narrowed.
	Hold []appsv1.DaemonSet
}

// Node is what to do with one node.
type Node struct {
	Name string
	// Kind is equal for nodes that are alike and get the same change, so that one can be the canary for the others.
	Kind     string
	Platform string

	// Old is the record on the node. Record replaces it when Labels are set, and
	// Done once the node has arrived. For a node with no work the two are one.
	Old, Record, Done record.Node
	// Labels is the change to the node's labels; nil removes one.
	Labels map[string]*string

	// Restart is the change to its container runtime, if there is one and the run allows it.
	Restart *Restart
	// Steps are the host steps to apply; there are none if no step needs work.
	Steps []protocol.HostStep
	// From is the placement once Labels are set, and To the one to reach.
	From, To record.Placement
	// Early is the part of To that need not wait for Steps.
	Early record.Placement
	// Pull lists the images to fetch beside Steps, and before a running pod is stopped.
	Pull []string
	// Plugins holds the [record.PodKey] of each device plugin among the node's pods to be.
	Plugins []string

	// Work says that the node has to be prepared, moved or verified.
	Work bool
	// Serving says that it runs pods of the bundle or of a predecessor.
	Serving bool
	// Before is its count of allocatable devices, and Required the count that it must end with.
	Before, Required int64
	// Short says that it had fewer devices than it should before we came, so it makes a poor canary.
	Short bool
	// Unproven is the time of its status, unless the kubelet has confirmed the count in that. Only a later one can make it Ready.
	Unproven time.Time
}

// Moves reports whether the node's placement changes, or an earlier change is unfinished.
func (n *Node) Moves() bool { return !maps.Equal(n.From, n.To) || n.Old.Move != nil }

// Disturbs reports whether the plan changes a node that is serving.
func (n *Node) Disturbs() bool { return n.Work && n.Serving && (n.Moves() || len(n.Steps) > 0) }

// planner holds what the nodes of one plan share.
type planner struct {
	Input
	name     string
	recipe   *recipe.Recipe
	renderer *render.Renderer
	pools    *Pools
	// asRecorded keeps each node in the pool that its record names, whatever its labels say.
	asRecorded bool
	// predecessors holds, by workload, what it replaces, as it was before we narrowed it.
	predecessors map[string][]predecessor
	// taken holds the workloads that some node takes.
	taken map[string]bool
	// twins holds, by hash, the renderings that stand in for edited DaemonSets.
	twins map[string]*render.DaemonSet
	// stops holds, by message, the nodes because of which nothing may change.
	stops map[string][]string
}

func newPlanner(in Input) (*planner, error) {
	renderer, err := render.New(in.Revision)
	if err != nil {
		return nil, err
	}
	renderer.UseCopies(in.Copies)
	p := &planner{
		Input: in, name: in.Revision.Content.Name(), recipe: &in.Revision.Content.Recipe, renderer: renderer,
		taken: map[string]bool{}, twins: map[string]*render.DaemonSet{}, stops: map[string][]string{},
	}
	p.findPredecessors()
	p.pools, err = NewPools(&in)
	return p, err
}

// Make plans an install. An error means that nothing may be changed.
func Make(in Input) (*Plan, error) {
	if in.Revision.Withdrawn() {
		return withdraw(in), nil
	}
	p, err := newPlanner(in)
	if err != nil {
		return nil, err
	}
	drafts := make([]*draft, len(in.Nodes))
	for i := range in.Nodes {
		drafts[i] = p.newDraft(&in.Nodes[i])
		if err := p.assess(drafts[i]); err != nil {
			return nil, fmt.Errorf("planning node %s: %w", in.Nodes[i].Node.Name, err)
		}
		// The variables are most of a draft's memory, and nothing reads them after this.
		drafts[i].assessed, drafts[i].vars = drafts[i].vars != nil, nil
	}
	plan := &Plan{}
	if plan.Hold, err = p.predecessorsToHold(); err != nil {
		return nil, err
	}
	if err := p.stopped(); err != nil {
		return nil, err
	}
	sets := map[string]*render.DaemonSet{}
	for _, d := range drafts {
		p.spareUnprepared(d)
		p.evict(d)
		plan.Nodes = append(plan.Nodes, p.conclude(d, p.plugins(d.sets)))
		for _, set := range d.sets {
			sets[set.Object.Name] = set
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sets)) {
		plan.DaemonSets = append(plan.DaemonSets, sets[name])
	}
	if plan.Skipped, err = p.takeClusterWorkloads(); err != nil {
		return nil, err
	}
	if plan.Objects, err = p.sharedObjects(); err != nil {
		return nil, err
	}
	plan.Objects, err = p.withCopies(plan.Objects, plan.DaemonSets)
	return plan, err
}

func (p *planner) sharedObjects() ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	workloads, levels := slices.Clone(p.recipe.Workloads), levelsOf(p.recipe)
	slices.SortStableFunc(workloads, func(a, b recipe.Workload) int { return levels.of[a.Name] - levels.of[b.Name] })
	for i := range workloads {
		workload := &workloads[i]
		if !p.taken[workload.Name] {
			continue
		}
		objects, err := p.renderer.Shared(workload, p.Values)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			// Workloads may each bring an object that they all need. It goes with the first to be applied.
			if !slices.ContainsFunc(all, func(o *unstructured.Unstructured) bool {
				return o.GroupVersionKind() == obj.GroupVersionKind() && o.GetNamespace() == obj.GetNamespace() && o.GetName() == obj.GetName()
			}) {
				all = append(all, obj)
			}
		}
	}
	return all, nil
}

func (p *planner) stop(node, message string) { p.stops[message] = append(p.stops[message], node) }

func (p *planner) stopped() error {
	if len(p.stops) == 0 {
		return nil
	}
	var lines []string
	for _, message := range slices.Sorted(maps.Keys(p.stops)) {
		lines = append(lines, text.SomeOf(slices.Compact(p.stops[message]))+": "+message)
	}
	return fmt.Errorf("%s cannot be installed, and nothing was changed:\n  %s", p.name, strings.Join(lines, "\n  "))
}
