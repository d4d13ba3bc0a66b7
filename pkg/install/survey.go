package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// manyNodes is the number of nodes above which the survey's pods are removed before the plan is made.
const manyNodes = 200

// survey returns the input's nodes with what the agent finds on them. A dry run keeps to the recorded facts.
func survey(ctx context.Context, e *env, tasks *nodetask.Runner, in plan.Input) ([]plan.Snapshot, error) {
	if e.run.DryRun || len(in.Nodes) == 0 {
		return e.refresh(in.Nodes), nil
	}
	in.Nodes = slices.Clone(in.Nodes)
	if err := surveyByPool(ctx, e, tasks, &in); err != nil {
		return nil, err
	}
	// A few pods are removed in [move], while the run waits for its canaries. Thousands would hold memory that the plan needs.
	if len(in.Nodes) > manyNodes {
		tasks.EndSurvey(ctx)
	}
	return in.Nodes, refuseOverlap(e, &in)
}

// surveyable points to those of the nodes that can run the bundle's agent.
func surveyable(nodes []plan.Snapshot, content *record.Content) []*plan.Snapshot {
	var able []*plan.Snapshot
	for i := range nodes {
		if plan.Unsurveyable(&nodes[i], content).State == "" {
			able = append(able, &nodes[i])
		}
	}
	return able
}

// askAgents runs a survey on the nodes, and puts the answers in their snapshots. It returns an error only if every node fails.
// A run of [Client.Serve] goes on even then, so that each node's record gets its cause.
func askAgents(ctx context.Context, e *env, tasks *nodetask.Runner, task func(node string) protocol.Task, nodes []*plan.Snapshot) error {
	defer steptime.Begin(ctx, "survey")()
	const window = 250 // survey pods under way at once
	e.begin(StepSurvey, len(nodes))
	var group errgroup.Group
	group.SetLimit(window)
	for _, node := range nodes {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			event := Event{Bundle: e.name, Node: node.Node.Name, Step: StepSurvey}
			e.emit(event)
			summary, err := tasks.Survey(ctx, node.Node, task(node.Node.Name))
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			node.Survey, event.State = &plan.Survey{Summary: summary}, StateDiscovered
			node.Record.Unattended = e.run.named
			if err == nil {
				node.Record.Boot = node.Node.Status.NodeInfo.BootID
			} else {
				failure := health.AsFailure(err)
				node.Survey = &plan.Survey{Reason: failure.Reason, Message: failure.Message}
				event.State, event.Message = StateUnknown, failure.Message
			}
			e.emit(event)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(nodes) == 0 || e.run.named || slices.ContainsFunc(nodes, surveyed) {
		return nil
	}
	return fmt.Errorf("no node could be surveyed, so nothing was changed.%s", failuresOf(nodes))
}

// surveyed reports whether the agent has answered on a node in this run.
func surveyed(node *plan.Snapshot) bool { return node.Survey != nil && node.Survey.Summary != nil }

// failuresOf words why surveys failed: each cause once, with its nodes.
func failuresOf(nodes []*plan.Snapshot) string {
	const mostCauses = 10
	var causes text.Groups
	for _, node := range nodes {
		causes.AddCause(node.Node.Name, node.Survey.Message)
	}
	var out strings.Builder
	for _, cause := range causes.All[:min(len(causes.All), mostCauses)] {
		fmt.Fprintf(&out, "\n%s", cause)
	}
	if len(causes.All) > mostCauses {
		fmt.Fprintf(&out, "\n... and %d more causes", len(causes.All)-mostCauses)
	}
	return out.String()
}
