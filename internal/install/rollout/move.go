package rollout

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/fence"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Cluster is what a move asks of the API server. A [cluster.Cluster] is one.
type Cluster interface {
	WriteRecord(ctx context.Context, node, bundle string, rec record.Node, labels map[string]*string) error
	AskForReport(ctx context.Context, node string) error
	DeletePod(ctx context.Context, pod *corev1.Pod) error
	Log(ctx context.Context, pod *corev1.Pod, container string) string
	cluster.Controllers
}

// View follows the nodes, with the bundle's pods and its predecessors'. A [cluster.View] is one.
type View interface {
	State(node string) cluster.NodeState
	Await(ctx context.Context, node string, done func(cluster.NodeState) (bool, error)) error
}

// Tasks runs the agent on nodes. A [nodetask.Runner] is one.
type Tasks interface {
	Job(ctx context.Context, node *corev1.Node, task protocol.Task) (*protocol.Summary, error)
	Pull(ctx context.Context, node *corev1.Node, images []string) error
	Allocatable(ctx context.Context, node *corev1.Node, await protocol.Await) (int64, error)
}

// Mover takes single nodes through their plan: prepare, pull, place, verify.
type Mover struct {
	Cluster Cluster
	View    View
	Tasks   Tasks
	Pulls   *Pulls
	Fences  *fence.Map
	Bundle  string
	// NoAgent verifies nodes without running the bundle's agent.
	NoAgent bool
	// HostTask is the task of a host Job, without the node's steps.
	HostTask protocol.Task
	// Diagnoses are the recipe's known failures.
	Diagnoses []recipe.Diagnosis
	// Timeout bounds each step on each node.
	Timeout time.Duration
	// Progress is told of each step that a node begins.
	Progress func(node string, step record.Step)
}

// Outcome is how a node's move ended.
type Outcome struct {
	// Record is the node's record now.
	Record record.Node
	// Changes says what the host Job did, and which pods were restarted.
	Changes []string
}

// move is one node on its way.
type move struct {
	*Mover
	node *plan.Node
	rec  record.Node
	// placed is the placement that the node has now.
	placed record.Placement
	// inherited holds the pods that the node had before the move began.
	inherited []*corev1.Pod
	// changes says what was done to the node beyond its plan.
	changes []string
	// results and facts are from the host Job.
	results []protocol.StepResult
	facts   *protocol.Facts
}

// Move does a node's work. A node that fails is moved back. If ctx ends, the
// node's record says where it stands, and the next run goes on from there. proven is as in [MoveFunc].
func (m *Mover) Move(ctx context.Context, node *plan.Node, proven func()) Outcome {
	mv := &move{Mover: m, node: node, rec: node.Record, placed: node.From, inherited: m.View.State(node.Name).Pods}
	err := mv.advance(ctx, proven)
	if err != nil && ctx.Err() == nil {
		mv.fail(ctx, err)
	}
	switch {
	case ctx.Err() != nil:
		mv.interrupt(ctx)
		return mv.outcome()
	case err == nil:
		mv.rec = node.Done
		mv.takeResults()
		if state := m.View.State(node.Name); state.Node != nil {
			mv.rec.Notes = plan.WithShortage(mv.rec, record.Total(state.Node.Status.Allocatable, mv.rec.Resources))
		}
	}
	if err := mv.write(ctx, mv.placed); err != nil && mv.rec.State != record.Failed {
		failure := health.AsFailure(err)
		mv.rec.State, mv.rec.Reason, mv.rec.Message = record.Failed, failure.Reason, failure.Message
	}
	return mv.outcome()
}

func (mv *move) outcome() Outcome {
	outcome := Outcome{Record: mv.rec}
	for _, result := range mv.results {
		if result.State == protocol.StepChanged && result.Message != "" {
			outcome.Changes = append(outcome.Changes, plan.StepNote(result))
		}
	}
	outcome.Changes = append(outcome.Changes, mv.changes...)
	return outcome
}

func (mv *move) begin(step record.Step) {
	mv.rec.Outcome = record.Outcome{State: record.Pending, Step: step, Notes: mv.rec.Notes}
	mv.Progress(mv.node.Name, step)
}

func (mv *move) advance(ctx context.Context, proven func()) error {
	n := mv.node
	live := mv.View.State(n.Name).Node
	// A node that is only to be cleared may be down, since that takes no more than a write of its labels.
	if err := health.NodeTrouble(live); err != nil && (live == nil || n.Done.State != record.Skipped) {
		return err
	}
	if err := mv.getReady(ctx, live); err != nil {
		return err
	}
	if n.Moves() {
		mv.begin(record.StepPlace)
		mv.keepWayBack()
		if err := mv.place(ctx, n.To); err != nil {
			return err
		}
	}
	keys := n.To.Keys(mv.Bundle, n.Done.AdoptedFrom)
	if len(keys) == 0 {
		return nil
	}
	mv.begin(record.StepVerify)
	return mv.verify(ctx, goal{
		keys: keys, plugins: n.Plugins, resources: n.Done.Resources, count: n.Required, mayRestart: true, proven: proven,
	})
}

// getReady prepares the host and pulls the images, side by side.
func (mv *move) getReady(ctx context.Context, live *corev1.Node) error {
	var pulling *pull
	if len(mv.node.Pull) > 0 {
		pulling = mv.Pulls.take(ctx, mv.node, live)
		defer pulling.stop()
	}
	if len(mv.node.Steps) > 0 {
		if err := mv.prepare(ctx, live); err != nil {
			return err
		}
	}
	if pulling == nil {
		return nil
	}
	mv.begin(record.StepPull)
	err := pulling.wait()
	// A container can fail to start while the Job replaces a program of the runtime, so that failure gets another try.
	if len(mv.node.Steps) > 0 && health.HasReason(err, health.ReasonCannotStart) {
		err = mv.Pulls.take(ctx, mv.node, live).wait()
	}
	if err == nil {
		mv.Pulls.goAhead(ctx, mv.View)
	}
	return err
}

// prepare runs the host Job, and starts the pods that need not wait for it.
func (mv *move) prepare(ctx context.Context, live *corev1.Node) error {
	mv.begin(record.StepPrepare)
	if len(mv.node.Early) > 0 {
		mv.keepWayBack()
		if err := mv.shift(ctx, mv.node.Early); err != nil {
			return err
		}
	}
	task := mv.HostTask
	task.Steps = mv.node.Steps
	summary, err := mv.Tasks.Job(ctx, live, task)
	if summary != nil {
		mv.results, mv.facts = summary.Steps, summary.Facts
		mv.takeResults()
	}
	return err
}

// keepWayBack notes where the node comes from, for the write that first changes its placement.
func (mv *move) keepWayBack() {
	if mv.rec.Move == nil {
		mv.rec.Move = &record.Move{From: mv.node.From, Allocatable: mv.node.Before}
	}
}

// takeResults brings the record up to what the host Job found.
func (mv *move) takeResults() {
	if mv.facts != nil {
		mv.rec.Facts = mv.facts
	}
	mv.rec.Steps = slices.Clone(mv.rec.Steps)
	for _, result := range mv.results {
		for i := range mv.rec.Steps {
			if mv.rec.Steps[i].Name == result.Name {
				mv.rec.Steps[i] = plan.Settled(result)
			}
		}
		if result.State != protocol.StepFailed && result.State != protocol.StepNeeded {
			mv.rec.Drift = slices.DeleteFunc(slices.Clone(mv.rec.Drift), func(name string) bool { return name == result.Name })
		}
		if note := plan.StepNote(result); result.State == protocol.StepKept && !slices.Contains(mv.rec.Notes, note) {
			mv.rec.Notes = append(slices.Clone(mv.rec.Notes), note)
		}
	}
}
