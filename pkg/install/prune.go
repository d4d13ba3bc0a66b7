package install

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// prune removes what no node's revision uses, and returns the objects that the revision goes on answering for.
func (s *session) prune(ctx context.Context, p *prepared, result *Result) ([]record.ObjectRef, error) {
	// The view may lag behind our own last writes, and a mistake here would delete a running pod.
	stock := plan.Stock{History: s.history, Planned: p.refs()}
	var err error
	if stock.Nodes, err = s.cluster.Nodes(ctx); err != nil {
		return nil, err
	}
	if stock.DaemonSets, err = s.daemonSets(ctx); err != nil {
		return nil, err
	}
	if s.history.Find(0) != nil {
		if stock.Predecessors, err = adopt.Find(ctx, s.cluster, &p.in.Revision.Content.Recipe); err != nil {
			return nil, err
		}
	}
	garbage := plan.Collect(stock)
	for _, ref := range garbage.Predecessors {
		if err := s.cluster.Delete(ctx, ref); err != nil {
			return nil, err
		}
		result.Objects, result.Changed = append(result.Objects, newChange(ref, objects.Delete)), true
	}
	if err := s.remove(ctx, garbage.Objects, result); err != nil {
		return nil, err
	}
	for _, rev := range garbage.Revisions {
		if err := s.forget(ctx, rev); err != nil {
			return nil, err
		}
	}
	return garbage.Kept, nil
}

// remove deletes or restores those of the objects that are ours, and adds them to the result.
func (s *session) remove(ctx context.Context, refs []record.ObjectRef, result *Result) error {
	steps, err := s.removals(ctx, refs)
	if err != nil {
		return err
	}
	for _, step := range steps {
		kept, err := s.objects.Remove(ctx, step)
		switch {
		case err != nil:
			return err
		case kept != "":
			result.Notes = append(result.Notes, kept)
		default:
			result.Objects, result.Changed = append(result.Objects, newChange(step.Ref, step.Action)), true
		}
	}
	return nil
}

func (s *session) forget(ctx context.Context, rev *record.Revision) error {
	if err := s.cluster.Revisions().Delete(ctx, rev); err != nil {
		return err
	}
	s.history = slices.DeleteFunc(slices.Clone(s.history), func(r *record.Revision) bool { return r.Number == rev.Number })
	return nil
}

// releasePredecessors gives the adopted DaemonSets that still exist their own scheduling back.
func (s *session) releasePredecessors(ctx context.Context) error {
	zero := s.history.Find(0)
	if zero == nil {
		return nil
	}
	for i := range zero.Adopted {
		if err := adopt.Release(ctx, s.cluster, s.name, &zero.Adopted[i]); err != nil {
			return err
		}
	}
	return nil
}
