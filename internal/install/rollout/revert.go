package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// fail records why the node failed, and takes it back to where it was.
func (mv *move) fail(ctx context.Context, cause error) {
	failure := health.AsFailure(cause)
	outcome := record.Outcome{State: record.Failed, Step: mv.rec.Step, Reason: failure.Reason, Message: failure.Message, Notes: mv.rec.Notes}
	if back := mv.rec.Move; back != nil && mv.View.State(mv.node.Name).Node != nil {
		if err := mv.revert(ctx, back); err != nil {
			outcome.Message += "\nThe node is not yet back as it was: " + err.Error()
		} else if mv.node.Serving {
			outcome.Message += "\nThe node was moved back, and runs what it did before."
		}
	}
	const longest = 2500 // The message goes into an annotation, whose size is limited.
	if runes := []rune(outcome.Message); len(runes) > longest {
		outcome.Message = string(runes[:longest/2]) + " ... " + string(runes[len(runes)-longest/2:])
	}
	mv.rec.Outcome = outcome
}

func (mv *move) revert(ctx context.Context, back *record.Move) error {
	mv.begin(record.StepRevert)
	if err := mv.stranded(back); err != nil {
		return err
	}
	if err := mv.place(ctx, back.From); err != nil {
		return err
	}
	mv.rec.Move = nil
	keys := back.From.Keys(mv.Bundle, mv.rec.AdoptedFrom)
	if len(keys) == 0 {
		return nil
	}
	plugins := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !mv.Fences.IsPlugin(key) })
	return mv.verify(ctx, goal{keys: keys, plugins: plugins, resources: mv.rec.Resources, count: min(back.Allocatable, mv.rec.Units)})
}

// runsNew reports whether the node has been given a pod that it did not have before the move.
func (mv *move) runsNew(back *record.Move) bool {
	return !maps.Equal(mv.placed, mv.placed.Halfway(back.From))
}

// stranded says why a node cannot go back: an unreachable one cannot stop its new pods, and must not be left with none.
func (mv *move) stranded(back *record.Move) error {
	if !mv.runsNew(back) {
		return nil
	}
	return health.NodeTrouble(mv.View.State(mv.node.Name).Node)
}

// interrupt gives a node its old pods again. Pods that are not verified yet may be the very reason why the run was stopped.
// A node that served nothing before keeps its new pods, unless they came before its host was prepared.
func (mv *move) interrupt(ctx context.Context) {
	if mv.rec.State != record.Failed {
		mv.rec.Reason, mv.rec.Message = "Interrupted", "the run was interrupted; run it again to finish"
	}
	back := mv.rec.Move
	if back == nil || mv.stranded(back) != nil || errors.Is(context.Cause(ctx), cluster.ErrLeaseLost) {
		return
	}
	if !mv.node.Serving && mv.runsNew(back) && mv.rec.Step != record.StepPrepare {
		return
	}
	mv.Progress(mv.node.Name, record.StepRevert)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
	defer cancel()
	_ = mv.shift(ctx, back.From) // If this fails, the node keeps its new pods, and the next run verifies them.
}
