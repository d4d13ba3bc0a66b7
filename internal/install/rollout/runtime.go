package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Taints changes the taints of nodes. A [cluster.Cluster] is one.
type Taints interface {
	SetTaint(ctx context.Context, node string, taint corev1.Taint, present bool) error
}

// Restarter changes the container runtimes of single nodes. The node itself proves a change, and takes a bad one back.
// What is left to do here is to keep new pods off meanwhile, and to have the device plugin start anew.
type Restarter struct {
	Mover
	Taints Taints
	// Attempt names the run to the nodes.
	Attempt string
}

// RestartOrder sorts the nodes whose runtime changes. One that failed before goes first, so that a bad change claims no
// second node. Then comes a canary of each kind, and then the rest. Control planes go late, and the store's node goes last.
func RestartOrder(nodes []*plan.Node, live View, storeNode string) []*plan.Node {
	const (
		failedBefore = iota
		canary
		worker
		controlPlane
		store
	)
	ranks := map[*plan.Node]int{}
	for _, n := range nodes {
		node := live.State(n.Name).Node
		switch {
		case n.Old.State == record.Failed && n.Old.Step == record.StepRestart:
			ranks[n] = failedBefore
		case n.Name == storeNode:
			ranks[n] = store
		case node != nil && plan.IsControlPlane(node):
			ranks[n] = controlPlane
		default:
			ranks[n] = worker
		}
	}
	byRank := func(a, b *plan.Node) int { return cmp.Compare(ranks[a], ranks[b]) }
	nodes = slices.SortedStableFunc(slices.Values(nodes), byRank)
	tried := map[string]bool{}
	for _, n := range nodes {
		if ranks[n] == worker && !tried[n.Restart.Kind] {
			ranks[n] = canary
		}
		tried[n.Restart.Kind] = true
	}
	slices.SortStableFunc(nodes, byRank)
	return nodes
}

// restart is one node's change of runtime, under way.
type restart struct {
	*Restarter
	mv *move
}

func (r *Restarter) open(name string, rec record.Node) restart {
	n := &plan.Node{Name: name, Old: rec}
	if live := r.View.State(name).Node; live != nil {
		n.Before = record.Total(live.Status.Allocatable, rec.Resources)
	}
	return restart{r, &move{Mover: &r.Mover, node: n, rec: rec}}
}

// Restart makes the change of a node whose record is rec. If ctx ends, the taint stays, and [Restarter.Finish] goes on from there.
// The outcome has only the notes on what the node had to leave as it was.
func (r *Restarter) Restart(ctx context.Context, name string, rec record.Node, change *plan.Restart) Outcome {
	rs := r.open(name, rec)
	mv := rs.mv
	err := rs.change(ctx, change)
	mv.rec.Outcome = rec.Outcome
	switch {
	case ctx.Err() != nil:
		return mv.outcome()
	case err != nil:
		// A move that is under way on the node is not this change's to take back.
		mv.rec.Step, mv.rec.Move = record.StepRestart, nil
		mv.fail(ctx, err)
		mv.rec.Move = rec.Move
	case rec.State == record.Failed && rec.Step == record.StepRestart:
		mv.rec.Outcome = record.Outcome{State: record.Pending, Step: record.StepVerify}
	}
	// If this fails, the next survey tells all that the record lacks.
	_ = mv.write(ctx, mv.placed)
	outcome := mv.outcome()
	outcome.Record.Notes = nil
	for _, result := range mv.results {
		if result.State == protocol.StepKept && result.Runtime != nil {
			outcome.Record.Notes = append(outcome.Record.Notes, plan.StepNote(result))
		}
	}
	return outcome
}

// Finish ends a change that an earlier run left a node's taint for. It changes no runtime.
func (r *Restarter) Finish(ctx context.Context, name string, rec record.Node) (changes []string, err error) {
	rs := r.open(name, rec)
	r.Progress(name, record.StepRestart)
	if err := rs.settle(ctx); err != nil {
		return nil, err
	}
	err = rs.reopen(ctx, true)
	return rs.mv.changes, err
}

func (rs restart) change(ctx context.Context, change *plan.Restart) error {
	mv := rs.mv
	if err := health.NodeTrouble(rs.View.State(mv.node.Name).Node); err != nil {
		return err
	}
	rs.Progress(mv.node.Name, record.StepRestart)
	// The record comes first, so that a purge knows of the change wherever this run ends.
	mv.rec.Prepared = true
	mv.rec.RuntimeSteps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(mv.rec.RuntimeSteps, change.Apply))))
	if err := mv.write(ctx, mv.placed); err != nil {
		return err
	}
	if err := rs.Taints.SetTaint(ctx, mv.node.Name, record.RestartTaintOf(rs.Bundle), true); err != nil {
		return err
	}
	var err error
	if len(change.Undo) > 0 {
		err = rs.job(ctx, protocol.Task{Action: protocol.Purge, Bundle: rs.Bundle, Only: change.Undo})
	}
	if err == nil && len(change.Apply) > 0 {
		err = rs.job(ctx, change.Task)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return rs.recover(ctx, err)
	}
	done := func(name string) bool {
		return !slices.ContainsFunc(mv.results, func(result protocol.StepResult) bool { return result.Name == name && isManual(result) })
	}
	mv.rec.Restarts = slices.DeleteFunc(slices.Clone(mv.rec.Restarts), done)
	mv.rec.RuntimeSteps = slices.DeleteFunc(mv.rec.RuntimeSteps, func(name string) bool {
		return done(name) && slices.Contains(change.Undo, name)
	})
	return rs.reopen(ctx, slices.ContainsFunc(slices.Concat(change.Undo, change.Apply), done))
}

// isManual reports whether the node left its runtime as it was, for a person to change.
func isManual(result protocol.StepResult) bool {
	return result.Runtime != nil && result.Runtime.Manual != ""
}

// job runs a task that has the user's consent.
func (rs restart) job(ctx context.Context, task protocol.Task) error {
	task.AllowRestart, task.Attempt = true, rs.Attempt
	summary, err := rs.whenReady(ctx, task)
	// A power cut ends the Job with no answer. The same attempt again changes nothing twice, and tells how the first ended.
	if summary == nil && health.HasReason(err, health.ReasonAgentFailed, health.ReasonPodDeleted) {
		summary, err = rs.whenReady(ctx, task)
	}
	if summary != nil {
		rs.mv.results = append(rs.mv.results, summary.Steps...)
		rs.mv.takeResults()
	}
	return err
}

func (rs restart) whenReady(ctx context.Context, task protocol.Task) (*protocol.Summary, error) {
	node, err := rs.awaitReady(ctx)
	if err != nil {
		return nil, err
	}
	return rs.Tasks.Job(ctx, node, task)
}

// awaitReady sits out the time for which a kubelet says NotReady after it has lost its runtime.
func (rs restart) awaitReady(ctx context.Context) (node *corev1.Node, err error) {
	wait, cancel := context.WithTimeout(ctx, max(rs.Timeout, stopPatience))
	defer cancel()
	err = rs.View.Await(wait, rs.mv.node.Name, func(state cluster.NodeState) (bool, error) {
		node = state.Node
		return node == nil || health.IsReady(node), nil
	})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return node, health.NodeTrouble(node)
}

// recover opens the node again after a change has failed, if the node is as it was.
func (rs restart) recover(ctx context.Context, cause error) error {
	failure := *health.AsFailure(cause)
	var err error
	// A Job that the cluster refused has touched nothing, and the next would be refused too.
	if failure.Reason != health.ReasonRefused {
		err = rs.settle(ctx)
	}
	if err == nil {
		// With no answer from the node, nobody knows that the change was taken back.
		changed := len(rs.mv.results) == 0 && failure.Reason != health.ReasonRefused ||
			slices.ContainsFunc(rs.mv.results, func(result protocol.StepResult) bool {
				return result.State == protocol.StepChanged && result.Runtime != nil
			})
		err = rs.reopen(ctx, changed)
	}
	if err != nil {
		failure.Message += "\n" + err.Error()
	}
	return &failure
}

// settle waits until any change of the runtime has ended on the node. Its Job also proves that new containers can start.
func (rs restart) settle(ctx context.Context) error {
	if rs.NoAgent {
		return nil
	}
	if _, err := rs.whenReady(ctx, protocol.Task{Action: protocol.Recover, Bundle: rs.Bundle}); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("it keeps the taint %s, since it was not seen to start a container: %s", record.RestartTaint, cause)
	}
	return nil
}

// reopen lets pods onto the node again. A device plugin looks at the runtime only as it starts, and one
// that is out of date gives pods no devices. So after a change it is replaced while the taint still stands.
func (rs restart) reopen(ctx context.Context, changed bool) error {
	node, err := rs.awaitReady(ctx)
	if err != nil {
		return err
	}
	var unverified error
	if changed {
		restarted, err := rs.replacePlugins(ctx, node)
		if err != nil {
			return err
		}
		unverified = rs.verifyPlugins(ctx, node, restarted)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return cmp.Or(unverified, rs.Taints.SetTaint(ctx, node.Name, record.RestartTaintOf(rs.Bundle), false))
}

// replacePlugins deletes the pods of the bundle's device plugins, and returns their keys once they are gone.
func (rs restart) replacePlugins(ctx context.Context, node *corev1.Node) (keys []string, err error) {
	for _, hash := range record.PlacementOf(rs.Bundle, node.Labels).Runs() {
		if rs.Fences.IsPlugin(hash) {
			keys = append(keys, hash)
		}
	}
	v := &verifier{move: rs.mv}
	for _, pod := range rs.View.State(node.Name).Pods {
		if slices.Contains(keys, record.PodKey(rs.Bundle, pod)) {
			if err := v.delete(ctx, pod, "reads the container runtime's settings only when it starts"); err != nil {
				return nil, err
			}
		}
	}
	wait, cancel := context.WithTimeout(ctx, max(rs.Timeout, stopPatience))
	defer cancel()
	err = rs.View.Await(wait, node.Name, func(state cluster.NodeState) (bool, error) {
		return !slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return slices.Contains(v.deleted, pod.UID) }), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, health.Failf(health.ReasonTimeout,
			"it keeps the taint %s, since its old device plugin has not stopped; see what blocks that with 'kubectl describe pod'",
			record.RestartTaint)
	}
	return keys, err
}

// verifyPlugins waits until the node has as many devices as it had before.
func (rs restart) verifyPlugins(ctx context.Context, node *corev1.Node, keys []string) error {
	mv := rs.mv
	count := min(mv.node.Before, mv.rec.Units)
	if len(keys) == 0 || count == 0 {
		return nil
	}
	rs.Progress(node.Name, record.StepVerify)
	mv.node.Unproven = health.ReportTime(node)
	g := goal{keys: keys, resources: mv.rec.Resources, count: count, mayRestart: true}
	err := mv.verify(ctx, g)
	// The kubelet's word that it had lost its runtime may come this late.
	if health.HasReason(err, health.ReasonNodeNotReady) {
		if _, err = rs.awaitReady(ctx); err == nil {
			err = mv.verify(ctx, g)
		}
	}
	return err
}
