package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// writeGrace is how long a write that is under way may take once the run is told to stop.
const writeGrace = 5 * time.Second

// Mover takes single nodes through their plan: prepare, pull, place, verify.
type Mover struct {
	Cluster *cluster.Cluster
	// View must watch the bundle's pods and its predecessors'.
	View   *cluster.View
	Tasks  *nodetask.Runner
	Bundle string
	// Survey is the survey's task, from which a host Job takes the cards and probes.
	Survey protocol.Task
	// Timeout bounds each step on each node.
	Timeout time.Duration
	// Progress is told of each step that a node begins.
	Progress func(node string, step record.Step)
}

// Outcome is how a node's move ended.
type Outcome struct {
	// Record is the node's record now.
	Record record.Node
	// Changes says what the host Job did.
	Changes []string
}

// move is one node on its way.
type move struct {
	*Mover
	node *plan.Node
	rec  record.Node
	// placed is the placement that the node has now.
	placed record.Placement
	// fresh says that the node's count cannot be one that an earlier plugin left standing.
	fresh bool
	// swaps says that the device plugin changes, and resources what the one to come advertises.
	swaps     bool
	resources []string
	// results and facts are from the host Job.
	results []protocol.StepResult
	facts   *protocol.Facts
}

// Move does a node's work. A node that fails is moved back. If ctx ends, the
// node's record says where it stands, and the next run goes on from there.
func (m *Mover) Move(ctx context.Context, node *plan.Node) Outcome {
	mv := &move{Mover: m, node: node, rec: node.Record, placed: node.From}
	was := node.From.Keys(m.Bundle, node.Old.AdoptedFrom)
	mv.swaps = node.Old.Move != nil || slices.ContainsFunc(node.Plugins, func(key string) bool { return !slices.Contains(was, key) })
	mv.fresh, mv.resources = !mv.swaps, node.Done.Resources

	err := mv.advance(ctx)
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
		failure := nodetask.AsFailure(err)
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
	return outcome
}

func (mv *move) begin(step record.Step) {
	mv.rec.Outcome = record.Outcome{State: record.Pending, Step: step, Notes: mv.rec.Notes}
	mv.Progress(mv.node.Name, step)
}

func (mv *move) advance(ctx context.Context) error {
	n := mv.node
	live := mv.View.State(n.Name).Node
	// Clearing a node needs no answer from it.
	if err := nodetask.NodeTrouble(live); err != nil && (live == nil || n.Done.State != record.Skipped) {
		return err
	}
	if len(n.Steps) > 0 {
		mv.begin(record.StepPrepare)
		task := mv.Survey
		task.Action, task.Steps = protocol.Apply, n.Steps
		summary, err := mv.Tasks.Job(ctx, live, task)
		if summary != nil {
			mv.results, mv.facts = summary.Steps, summary.Facts
			mv.takeResults()
		}
		if err != nil {
			return err
		}
	}
	if len(n.Pull) > 0 {
		mv.begin(record.StepPull)
		if err := mv.Tasks.Pull(ctx, live, n.Pull); err != nil {
			return err
		}
	}
	if n.Moves() {
		mv.begin(record.StepPlace)
		if mv.rec.Move == nil {
			mv.rec.Move = &record.Move{From: n.From, Allocatable: n.Before}
		}
		if err := mv.place(ctx, n.To); err != nil {
			return err
		}
	}
	keys := n.To.Keys(mv.Bundle, n.Done.AdoptedFrom)
	if len(keys) == 0 {
		return nil
	}
	mv.begin(record.StepVerify)
	return mv.verify(ctx, goal{keys: keys, plugins: n.Plugins, count: n.Required})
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

// place is the one way in which a node changes pods: stop what has to stop,
// see it gone, and only then start the rest. Two plugins never share a node.
func (mv *move) place(ctx context.Context, to record.Placement) error {
	if half := mv.placed.Halfway(to); !maps.Equal(half, mv.placed) {
		if err := mv.write(ctx, half); err != nil {
			return err
		}
	}
	starts := !maps.Equal(mv.placed, to)
	wait, cancel := context.WithTimeout(ctx, mv.Timeout)
	defer cancel()
	var lingering *corev1.Pod
	err := mv.View.Await(wait, mv.node.Name, func(state cluster.NodeState) (bool, error) {
		mv.observe(state.Node)
		i := slices.IndexFunc(state.Pods, func(pod *corev1.Pod) bool { return to.Expels(record.PodKey(mv.Bundle, pod)) })
		if i < 0 || !starts && state.Node != nil && !record.IsReady(state.Node) {
			return true, nil
		}
		lingering = state.Pods[i]
		return false, nodetask.NodeTrouble(state.Node)
	})
	if errors.Is(err, context.DeadlineExceeded) && lingering != nil {
		return nodetask.Failf(nodetask.ReasonTimeout, "pod %s/%s has not gone after %s; see what holds it with 'kubectl describe pod'",
			lingering.Namespace, lingering.Name, mv.Timeout)
	}
	if err != nil || !starts {
		return err
	}
	if mv.rec.Step == record.StepPlace {
		mv.rec.Step = record.StepVerify
	}
	return mv.write(ctx, to)
}

// observe notices that the count of the old plugin has been withdrawn.
func (mv *move) observe(node *corev1.Node) {
	if node != nil && record.Total(node.Status.Allocatable, mv.resources) == 0 {
		mv.fresh = true
	}
}

// write changes the placement and the record in one request, so that they never disagree.
func (mv *move) write(ctx context.Context, to record.Placement) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A request that is cut off may land all the same, and nobody would know where the node stands.
	sent, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	err := mv.Cluster.WriteRecord(sent, mv.node.Name, mv.Bundle, mv.rec, mv.placed.Changes(to))
	if apierrors.IsNotFound(err) {
		return nodetask.NodeTrouble(nil)
	}
	if err == nil {
		mv.placed = to
	}
	return err
}
