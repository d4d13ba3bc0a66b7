package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Pods read copies of the bundle's ConfigMaps and Secrets, so an original can change at any time. But some pods read
// the original: those of the first release, and those whose object was empty, editable or absent when they were made.
// They stay as they are while its content does, and its change waits until the last of them has gone.

// readInPlace names the ConfigMaps and Secrets, other than copies, that the bundle's pods read before the run.
func readInPlace(ctx context.Context, e *env, sets []appsv1.DaemonSet) ([]record.ObjectRef, error) {
	read, err := e.objects.ReadBy(ctx, plan.Unused(e.history(), nil))
	if err != nil {
		return nil, err
	}
	var originals []record.ObjectRef
	for _, ref := range append(read, objects.ReadByDaemonSets(sets)...) {
		if !e.history().HasCopy(ref) && !slices.ContainsFunc(originals, ref.Same) {
			originals = append(originals, ref)
		}
	}
	return originals, nil
}

// knownCopies lists the names under which each content of the settings exists. The names that restart the fewest pods come first.
func knownCopies(ctx context.Context, e *env, p *checked) (render.Copies, error) {
	history, copies := e.history(), render.Copies{MakeNew: true}
	latest := history.Latest()
	if latest == nil {
		return copies, nil
	}
	copies.Known, copies.ByPool = slices.Clone(latest.Copies), secretsByPool(latest, &p.in)
	applied := plan.Unused(history, nil)
	for _, ref := range p.inPlace {
		if !slices.ContainsFunc(applied, ref.Same) {
			continue
		}
		digest, err := e.objects.Digest(ctx, ref)
		if err != nil {
			return copies, err
		}
		// An original that was deleted is made again as its pods knew it, unless the revision is another.
		if digest != "" || latest.Number == p.in.Revision.Number && !latest.HasCopyOf(ref) {
			copies.Known = append(copies.Known, record.Copy{Of: ref, Digest: digest, Name: ref.Name})
		}
	}
	for _, rev := range slices.Backward(history) {
		copies.Known = append(copies.Known, rev.Copies...)
	}
	return copies, nil
}

// postponeSettings takes out of the changes those that would reach a pod which has not been moved yet.
func (p *checked) postponeSettings() {
	reads := p.plan.Reads()
	for i, change := range p.changes {
		if change.Action == "" || !slices.ContainsFunc(p.inPlace, change.Ref.Same) || slices.ContainsFunc(reads, change.Ref.Same) {
			continue
		}
		// What another installer made is taken over at once, or the revision would not hold its original.
		if change.Action != objects.Adopt && (change.Before == nil || render.Digest(change.Before) != render.Digest(change.After)) {
			p.postponed = append(p.postponed, change)
			p.changes[i].Action = ""
		}
	}
}

// withdrawnSettings names the originals that the revision drops although its pods look for them, as they may for an optional one.
// They go before those pods start, or the pods would run with the old content. The pods that they replace read copies.
func (p *checked) withdrawnSettings(history record.History) []record.ObjectRef {
	reads, stays := p.plan.Reads(), slices.Concat(p.refs(), p.in.Revision.Objects, p.inPlace)
	return slices.DeleteFunc(plan.Unused(history, stays), func(ref record.ObjectRef) bool { return !slices.ContainsFunc(reads, ref.Same) })
}

// recordCopies adds the plan's copies to its revision, and reports whether any is new to it.
func (p *checked) recordCopies() (added bool) {
	rev := p.in.Revision
	for _, made := range render.CopiesAmong(p.plan.Objects) {
		if !slices.Contains(rev.Copies, made) {
			rev.Copies, added = append(slices.Clone(rev.Copies), made), true
		}
	}
	return added
}

// collect finds the garbage, less the settings that a pod still reads. It also makes each postponed
// change that no pod stands in the way of, and adds that to the result. If the result is a plan, it changes nothing.
func collect(ctx context.Context, e *env, p *checked, stock plan.Stock, result *Result) (plan.Garbage, error) {
	garbage := plan.Collect(stock)
	if result.Planned {
		withdrawn := p.withdrawnSettings(e.history())
		garbage.Objects = slices.DeleteFunc(garbage.Objects, func(ref record.ObjectRef) bool { return slices.ContainsFunc(withdrawn, ref.Same) })
		garbage.Objects = append(withdrawn, garbage.Objects...)
	}
	if len(p.postponed) == 0 && !slices.ContainsFunc(garbage.Objects, record.ObjectRef.HoldsSettings) {
		return garbage, nil
	}
	goes := func(ref record.ObjectRef) bool { return slices.ContainsFunc(garbage.Objects, ref.Same) }
	read := objects.ReadByDaemonSets(slices.DeleteFunc(slices.Clone(stock.DaemonSets), func(ds appsv1.DaemonSet) bool {
		return goes(plan.DaemonSetRef(&ds))
	}))
	// A plan takes it that the pods of what it changes are all replaced.
	unchanged := slices.DeleteFunc(plan.Unused(stock.History, nil), func(ref record.ObjectRef) bool {
		return goes(ref) || result.Planned && changes(p.changes, ref)
	})
	more, err := e.objects.ReadBy(ctx, unchanged)
	if err != nil {
		return garbage, err
	}
	read = append(read, more...)
	garbage.Spare(read, p.plan.Reads())
	return garbage, catchUp(ctx, e, p.postponed, read, result)
}

// catchUp makes the postponed changes to the originals that are not read.
func catchUp(ctx context.Context, e *env, postponed []objects.Change, read []record.ObjectRef, result *Result) (err error) {
	for _, change := range postponed {
		if slices.ContainsFunc(read, change.Ref.Same) {
			result.Notes = append(result.Notes, fmt.Sprintf(
				"%s stays as it is while pods of an earlier revision read it. "+
					"It is changed by the run that replaces the last of these pods.", change.Ref))
			continue
		}
		diff := ""
		if result.Planned {
			diff, err = change.Diff()
		} else {
			err = e.objects.Apply(ctx, change)
		}
		if err != nil {
			return err
		}
		result.add(change.Ref, change.Action)
		result.Objects[len(result.Objects)-1].Diff = diff
	}
	return nil
}
