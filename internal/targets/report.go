package targets

import (
	"errors"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// Report collects the results of one command, which may work on several bundles. It is what -o json prints.
type Report struct {
	Bundles []*install.Result `json:"bundles"`
	// Unnamed lists the installed bundles that a Fleet file does not name.
	Unnamed []string `json:"unnamed,omitempty"`

	errs []error
	// succeeded says that some bundle is done, on at least some of its nodes.
	succeeded bool
}

// Add takes what the run on one bundle returned.
func (r *Report) Add(result *install.Result, err error) {
	if result != nil {
		r.Bundles = append(r.Bundles, result)
	}
	// A fault of the cluster fails every bundle with the same error, which is kept once.
	repeats := func(known error) bool { return text.Gist(known.Error()) == text.Gist(err.Error()) }
	if err != nil && !slices.ContainsFunc(r.errs, repeats) {
		r.errs = append(r.errs, err)
	}
	r.succeeded = r.succeeded || err == nil || errors.Is(err, install.ErrPartial)
}

// Err joins the errors of all bundles.
func (r *Report) Err() error { return errors.Join(r.errs...) }

// Partial reports whether some of the work failed, and some was done.
func (r *Report) Partial() bool { return r.succeeded && len(r.errs) > 0 }
