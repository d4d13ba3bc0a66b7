package install

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// ledger keeps a bundle's history in step with what the run writes to the cluster, and its views with both.
//
// Wherever a run is killed, a view must not show a revision as further along than it is. So the view of
// a pending revision is written before the revision itself, and the view of any other state after it.
type ledger struct {
	name    string
	editor  *cluster.Editor
	history record.History
	// warn is told of views that could not be written, which stops no install.
	warn func(error)
}

func (l *ledger) save(ctx context.Context, rev *record.Revision) error {
	next, pending := l.history.With(rev), rev.State == record.RevisionPending
	if pending {
		l.publish(ctx, next)
	}
	if err := l.editor.Save(ctx, rev); err != nil {
		l.republish(ctx, l.history)
		return err
	}
	l.history = next
	if !pending {
		l.publish(ctx, next)
	}
	return nil
}

func (l *ledger) delete(ctx context.Context, rev *record.Revision) error {
	rest := slices.DeleteFunc(slices.Clone(l.history), func(r *record.Revision) bool { return r.Number == rev.Number })
	l.republish(ctx, rest)
	if err := l.editor.Delete(ctx, rev); err != nil {
		return err
	}
	l.history = rest
	return nil
}

func (l *ledger) publish(ctx context.Context, history record.History) {
	if err := l.editor.Publish(ctx, l.name, history); err != nil && ctx.Err() == nil {
		l.warn(err)
	}
}

func (l *ledger) republish(ctx context.Context, history record.History) {
	if err := l.editor.Republish(ctx, l.name, history); err != nil && ctx.Err() == nil {
		l.warn(err)
	}
}

// warnOfViews is a ledger's warn.
func (e *env) warnOfViews(err error) {
	e.warn("users with the read-only role may see an old state of %s until 'kubectl accel status --refresh' succeeds: %v", e.name, err)
}
