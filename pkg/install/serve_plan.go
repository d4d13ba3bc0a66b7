package install

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// planFor is [plan.Make]. For named nodes it leaves out the nodes that would stop the others, and the objects that they do not lack.
func planFor(ctx context.Context, e *env, p *checked) (*plan.Plan, error) {
	made, err := plan.Make(p.in)
	if !e.run.named {
		return made, err
	}
	p.unfinished = slices.DeleteFunc(p.unfinished, func(s plan.Snapshot) bool { return !slices.Contains(namesOf(p.in.Nodes), s.Node.Name) })
	if err != nil {
		p.dropUnplannable()
		if made, err = plan.Make(p.in); err != nil {
			return nil, err
		}
	}
	made.Objects, err = lackingObjects(ctx, e, p.in.Revision, made.Objects)
	return made, err
}

// dropUnplannable reports as failed each node for which there is no plan even by itself.
func (p *checked) dropUnplannable() {
	p.in.Nodes = slices.DeleteFunc(slices.Clone(p.in.Nodes), func(node plan.Snapshot) bool {
		alone := p.in
		alone.Nodes = []plan.Snapshot{node}
		_, err := plan.Make(alone)
		if err != nil {
			report := Node{Name: node.Node.Name}
			report.fail(err)
			p.unread = append(p.unread, report)
		}
		return err != nil
	})
}

// lackingObjects picks the objects of node workloads that the revision has yet to make. The others are neither mended nor waited for.
func lackingObjects(ctx context.Context, e *env, rev *record.Revision, all []*unstructured.Unstructured,
) (lacking []*unstructured.Unstructured, err error) {
	for _, obj := range all {
		ref := record.RefTo(obj)
		forNodes := slices.ContainsFunc(rev.Content.Recipe.Workloads, func(w recipe.Workload) bool {
			return w.Name == ref.Workload && !w.ServesCluster()
		})
		listed := slices.ContainsFunc(rev.Objects, ref.Same)
		// If a rollout stopped before it made an object that it lists, only an install may make that object.
		if !forNodes || listed && !rev.Stands() {
			continue
		}
		var live *unstructured.Unstructured
		if listed {
			if live, err = e.cluster.Get(ctx, ref); err != nil {
				return nil, err
			}
		}
		if live == nil {
			lacking = append(lacking, obj)
		}
	}
	return lacking, nil
}

// spareShared drops the changes that could reach other nodes than the named ones.
// The latest revision may still renew its pull secret, and change an object that it applies for the first time.
func (p *checked) spareShared(latest *record.Revision) {
	for i, change := range p.changes {
		if change.Action != objects.Create && (change.Ref.IsPlaced() || p.in.Revision.Number != latest.Number) {
			p.changes[i].Action = ""
		}
	}
}

// announceSettled reports the nodes that have no work at once, so that the watcher need not wait for the other nodes.
func announceSettled(e *env, reports []Node, work []*plan.Node) {
	for i := range reports {
		report := &reports[i]
		if !slices.ContainsFunc(work, func(n *plan.Node) bool { return n.Name == report.Name }) {
			e.emit(Event{Bundle: e.name, Node: report.Name, State: report.State, Message: report.Message})
		}
	}
}

// notesBoot reports whether [Client.Serve] must record a new boot id for a node. A new watcher skips the nodes whose boot id is recorded.
func notesBoot(e *env, n *plan.Node) bool {
	live := e.view.State(n.Name).Node
	if !e.run.named || live == nil {
		return false
	}
	stored, err := record.ReadNode(live, e.name)
	return err == nil && stored.Boot != n.Record.Boot
}
