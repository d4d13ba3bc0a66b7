package install

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// surveyTasks returns the input's pools, and what the agent is asked on the nodes of each.
func surveyTasks(in *plan.Input) (*plan.Pools, map[string]protocol.Task, error) {
	pools, err := plan.NewPools(in)
	if err != nil {
		return nil, nil, err
	}
	tasks, err := pools.SurveyTasks()
	return pools, tasks, err
}

// surveyByPool asks each node about the host steps of its pool. The answer may show that a node
// is in another pool, and its labels may change meanwhile, so such a node is asked a second time.
func surveyByPool(ctx context.Context, e *env, runner *nodetask.Runner, in *plan.Input) error {
	pools, tasks, err := surveyTasks(in)
	if err != nil {
		return err
	}
	asked := map[string]string{}
	task := func(node string) protocol.Task { return tasks[asked[node]] }
	nodes := surveyable(in.Nodes, &in.Revision.Content)
	for _, node := range nodes {
		asked[node.Node.Name], _ = pools.Of(node) // The plan reports a node that is in two.
	}
	if err := askAgents(ctx, e, runner, task, nodes); err != nil {
		return err
	}
	in.Nodes = e.refresh(in.Nodes)

	var again []*plan.Snapshot
	for _, node := range surveyable(in.Nodes, &in.Revision.Content) {
		name := node.Node.Name
		if pool, _ := pools.Of(node); surveyed(node) && !reflect.DeepEqual(tasks[pool], task(name)) {
			asked[name], again = pool, append(again, node)
		}
	}
	if len(again) > 0 {
		// Each failure is in its node's snapshot, and must not stop the nodes that were asked only once.
		_ = askAgents(ctx, e, runner, task, again)
	}
	return context.Cause(ctx)
}

// refuseOverlap stops a run whose new selectors put a node in two pools. Under the remembered ones it is
// the node's labels that are at fault, so the plan leaves that node as it is and serves the others.
func refuseOverlap(e *env, in *plan.Input) error {
	sameSelector := func(a, b record.Pool) bool { return a.Selector == b.Selector }
	if slices.EqualFunc(in.Revision.Settings.Pools, e.remembered().Pools, sameSelector) {
		return nil
	}
	pools, err := plan.NewPools(in)
	if err != nil {
		return err
	}
	var overlaps text.Groups
	for i := range in.Nodes {
		node := &in.Nodes[i]
		if _, err := pools.Of(node); err != nil && node.Node.Labels[record.SkipLabel] != "true" {
			overlaps.Add(node.Node.Name, err.Error())
		}
	}
	if len(overlaps.All) == 0 {
		return nil
	}
	var lines strings.Builder
	for _, overlap := range overlaps.All {
		fmt.Fprintf(&lines, "\n  %s", overlap)
	}
	return fmt.Errorf("%s cannot be installed, and nothing was changed:%s", e.name, &lines)
}

// poolActions words a node's change of pool.
func poolActions(n *plan.Node) []string {
	var list []string
	if from := n.Old.Pool; from != n.Done.Pool && from != "" {
		list = append(list, "leave pool "+from)
	}
	if to := n.Done.Pool; to != n.Old.Pool && to != "" {
		list = append(list, "join pool "+to)
	}
	return list
}
