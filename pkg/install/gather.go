package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// gather reads what the plan must know of the cluster, and picks the nodes in scope.
func gather(ctx context.Context, e *env, req *request) (in plan.Input, picked selection, err error) {
	defer steptime.Begin(ctx, "read the cluster")()
	if in, err = planInput(ctx, e, &req.rev); err != nil {
		return in, picked, err
	}
	picked, err = inScope(e, req.rev.Settings.Scope, req.roles)
	if errors.Is(err, errNoNodes) && req.rev.Content.ClusterOnly() {
		err = nil
	}
	if err != nil {
		return in, picked, err
	}
	in.Nodes, in.Adopt, in.OverwriteLabels = picked.covered, req.adopt, req.overwriteLabels
	// A value that the survey cannot use is refused here, before the bundle is copied anywhere.
	if _, _, err = surveyTasks(&in); err != nil {
		return in, picked, err
	}
	return in, picked, refuseOverlap(e, &in)
}

// planInput gathers what the plan needs to know of the cluster, apart from the nodes.
func planInput(ctx context.Context, e *env, rev *record.Revision) (plan.Input, error) {
	in := plan.Input{Revision: rev, Now: now()}
	err := checkOverlaid(ctx, e)
	if err != nil {
		return in, err
	}
	if in.Cluster, err = clusterFacts(ctx, e, rev); err != nil {
		return in, err
	}
	if in.Values, err = plan.Values(rev, in.Cluster); err != nil {
		return in, err
	}
	if err := checkCluster(ctx, e, &in); err != nil {
		return in, err
	}
	if in.Predecessors, err = objects.Predecessors(ctx, e.cluster, &rev.Content.Recipe); err != nil {
		return in, err
	}
	if adopted := e.history().Find(0); adopted != nil {
		in.Saved = adopted.Adopted
	}
	watched := map[cluster.PodQuery]bool{}
	for _, ds := range slices.Concat(in.Predecessors, in.Saved) {
		if query := objects.PodsOf(&ds); !watched[query] {
			watched[query] = true
			if err := e.view.WatchPods(ctx, query); err != nil {
				return in, err
			}
		}
	}
	return in, nil
}

// selection is the nodes that a scope picks.
type selection struct {
	covered []plan.Snapshot
	// listedOnly holds the nodes that a new inventory lists and the selector leaves out. They are only told that they are listed.
	listedOnly []plan.Snapshot
	// unread reports the nodes whose record cannot be read.
	unread []Node
}

var errNoNodes = errors.New("no node is in scope")

// inScope picks the nodes of a scope. roles is nil unless its inventory is new.
func inScope(e *env, scope record.Scope, roles map[string][]string) (selection, error) {
	var picked selection
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return picked, err
	}
	for _, node := range e.snapshots() {
		node.Roles, node.Listed = roles[node.Node.Name]
		switch {
		case scope.Inventory != "" && !node.Listed && (roles != nil || node.Record.Inventory != scope.Inventory):
		case selector.Matches(labels.Set(node.Node.Labels)):
			picked.covered = append(picked.covered, node)
		case node.Listed:
			picked.listedOnly = append(picked.listedOnly, node)
		}
	}
	picked.unread = e.unreadable(func(node *corev1.Node) bool {
		_, listed := roles[node.Name]
		return (listed || roles == nil) && selector.Matches(labels.Set(node.Labels))
	})
	switch {
	case len(picked.covered) > 0:
		return picked, nil
	case len(picked.unread) > 0:
		return picked, errors.New(picked.unread[0].Message)
	}
	return picked, fmt.Errorf("%w (%s)", errNoNodes, scope)
}

// withSkipped adds the nodes outside the scope that wait to be cleared, since whoever labels a node for
// driver work does not think of an old canary's selector. A run that names its nodes keeps to them.
func withSkipped(e *env, covered []plan.Snapshot, namesNodes bool) []plan.Snapshot {
	waiting := slices.DeleteFunc(e.snapshots(), func(node plan.Snapshot) bool {
		return node.Node.Labels[record.SkipLabel] != "true" || len(record.PlacementOf(e.name, node.Node.Labels).Runs()) == 0 ||
			slices.ContainsFunc(covered, func(other plan.Snapshot) bool { return other.Node.Name == node.Node.Name })
	})
	if !namesNodes {
		covered = append(covered, waiting...)
		slices.SortFunc(covered, func(a, b plan.Snapshot) int { return strings.Compare(a.Node.Name, b.Node.Name) })
	} else if len(waiting) > 0 {
		e.warn("%s: labelled %s=true but out of scope, so the bundle's pods stay until an install with no -l or --inventory",
			text.SomeOf(namesOf(waiting)), record.SkipLabel)
	}
	return covered
}

// snapshots returns the nodes with the bundle's record on each, but for those whose record cannot be read.
func (e *env) snapshots() []plan.Snapshot {
	var all []plan.Snapshot
	for _, node := range e.view.Nodes() {
		if rec, err := record.ReadNode(node, e.name); err == nil {
			all = append(all, plan.Snapshot{Node: node, Record: rec})
		}
	}
	return all
}

// unreadable reports the nodes whose record cannot be read, of those that the run may concern. The run leaves them
// as they are: without the record it cannot tell which labels are ours, or what an adopted plugin was given.
func (e *env) unreadable(concerns func(*corev1.Node) bool) []Node {
	var reports []Node
	for _, node := range e.view.Nodes() {
		if _, err := record.ReadNode(node, e.name); err != nil && concerns(node) {
			reports = append(reports, Node{Name: node.Name, State: StateUnknown, Reason: status.ReasonDamagedRecord, Message: err.Error()})
		}
	}
	return reports
}

// refresh returns the snapshots with what the view holds now, since a survey takes a while. It leaves out deleted nodes.
func (e *env) refresh(nodes []plan.Snapshot) []plan.Snapshot {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		state := e.view.State(nodes[i].Node.Name)
		nodes[i].Node, nodes[i].Pods = state.Node, state.Pods
	}
	return slices.DeleteFunc(nodes, func(node plan.Snapshot) bool { return node.Node == nil })
}

func namesOf(nodes []plan.Snapshot) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Node.Name
	}
	return names
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
