package install

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// ending collects what is to be done when a run ends, even if it was cancelled. Phases only write to it.
type ending struct {
	cleanUps []func(context.Context) error
	// leavesHome says that our namespace goes if no bundle has anything in it. report, if set, is told what became of it.
	leavesHome bool
	report     *Result
}

func (end *ending) add(cleanUp func(context.Context) error) {
	end.cleanUps = append(end.cleanUps, cleanUp)
}

// finish runs the clean-ups, last first, and adds the first failure among them to the run's error.
func (end *ending) finish(ctx context.Context, err error) error {
	defer steptime.Begin(ctx, "clean up")()
	patience := 10 * time.Minute // Thousands of pods take a while to delete.
	if ctx.Err() != nil {
		patience = 10 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	var failure error
	for _, cleanUp := range slices.Backward(end.cleanUps) {
		// Clean-ups mostly fail for one cause, such as a lost connection, and the next run does them again. So one failure is enough.
		failure = cmp.Or(failure, cleanUp(ctx))
	}
	// A lost lease fails every write, and is reported once.
	if errors.Is(failure, cluster.ErrLeaseLost) && errors.Is(err, cluster.ErrLeaseLost) {
		return err
	}
	return errors.Join(err, failure)
}

// whyStopped replaces the error of a run that was interrupted or lost its lease, which names only the step that noticed.
func whyStopped(ctx, locked context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, ErrDeclined):
	case ctx.Err() != nil:
		return interruption{ctx.Err()}
	case locked.Err() != nil:
		return context.Cause(locked)
	}
	return err
}

// interruption wraps a context's error, whose own words say nothing to a user.
type interruption struct{ cause error }

func (interruption) Error() string { return "interrupted; run the command again to finish" }

func (i interruption) Unwrap() error { return i.cause }

// abandonUnless removes, when the run ends, all that a first install has made if it recorded no revision and is not resumable.
func abandonUnless(e *env, resumable func() bool) {
	e.ending.add(func(ctx context.Context) error {
		if e.run.DryRun || len(e.history()) > 0 || resumable() {
			return nil
		}
		e.ending.leavesHome = true
		return errors.Join(e.supplier.Tidy(ctx, nil), refuseIntent(ctx, e))
	})
}
