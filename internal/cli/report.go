package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// report is the result of a command that works on nodes.
type report struct {
	Bundles []*install.Result `json:"bundles"`

	errs      []error
	succeeded bool
}

// add takes what a run on one bundle returned.
func (rep *report) add(result *install.Result, err error) {
	if result != nil {
		rep.Bundles = append(rep.Bundles, result)
	}
	// What is wrong with the cluster is wrong for every bundle, and is said once.
	if err != nil && !slices.ContainsFunc(rep.errs, func(said error) bool { return said.Error() == err.Error() }) {
		rep.errs = append(rep.errs, err)
	}
	rep.succeeded = rep.succeeded || err == nil || errors.Is(err, install.ErrPartial)
}

// finish prints the report, and returns the command's error.
func (r *nodeRun) finish(rep *report) error {
	r.progress.close()
	err := errors.Join(rep.errs...)
	if len(rep.Bundles) > 0 {
		err = errors.Join(err, printResult(r.streams.Out, r.output, rep, func(w io.Writer) {
			for i, result := range rep.Bundles {
				if i > 0 {
					fmt.Fprintln(w)
				}
				if result.Planned {
					printPlan(w, result, true)
				} else {
					printOutcome(w, result)
				}
			}
		}))
	}
	if err != nil && rep.succeeded && len(rep.errs) > 0 {
		return partialError{err}
	}
	return err
}

// finishOne is finish for a command that works on one bundle.
func (r *nodeRun) finishOne(result *install.Result, err error) error {
	var rep report
	rep.add(result, err)
	return r.finish(&rep)
}
