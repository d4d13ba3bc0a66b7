package transfer

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// earlyStarter returns the observer that starts to copy from one registry to another during the walk. Finding the attachments
// on both sides takes several round trips, which then pass while the layers move. The root and the tag wait for the last pass.
//
// A file or folder cannot start that early: as a source it is checked before the first write, and as a sink it needs the whole plan.
func (r *run) earlyStarter(ctx context.Context, src blobstore.Source) graph.Observer {
	r.overlapsWalk = src.Info().Location.Registry != "" && r.mayStartEarly()
	return graph.Observer{
		Root: func(root *blobstore.Piece) {
			if r.overlapsWalk && readable(root) {
				r.early.Go(func() {
					defer steptime.Begin(ctx, "copy the images")()
					r.fail(pass{run: r, lacks: r.sinkLacks}.copy(ctx, root.Children))
				})
			}
		},
		Attachments: func(level []*blobstore.Piece) {
			if r.overlapsWalk {
				r.sendReferrersEarly(ctx, level)
			}
		},
	}
}

// mayStartEarly is false under a low concurrency, since the search for attachments would add its own requests to the limit.
func (r *run) mayStartEarly() bool { return r.dst.Path == "" && r.slots.total >= DefaultConcurrency }

func readable(top *blobstore.Piece) bool {
	return !slices.ContainsFunc(graph.Flatten(top), func(p *blobstore.Piece) bool { return p.Err != nil })
}

// sendReferrersEarly tries the referrers among the attachments before their subjects, on a registry without the referrers API.
// Each costs three round trips there, because of the fallback index, and those would come after the last layer.
// A registry with the API gets the subject first: it may link the two only then, or delete a referrer that has no subject.
func (r *run) sendReferrersEarly(ctx context.Context, attachments []*blobstore.Piece) {
	referrers := slices.DeleteFunc(slices.Clone(attachments), func(p *blobstore.Piece) bool { return p.Tag != "" || !readable(p) })
	if len(referrers) == 0 || !r.mayStartEarly() {
		return
	}
	early := pass{run: r, lacks: r.sinkLacks, tentative: true}
	r.early.Go(func() { r.fail(early.copy(ctx, blobsUnder(referrers))) })
	r.early.Go(func() {
		if r.lacksAny(ctx, referrers) && r.lacksReferrersAPI(ctx, referrers[0]) {
			r.fail(early.copy(ctx, referrers))
		}
	})
}

// lacksAny is false if a look-up fails, which ends the run.
func (r *run) lacksAny(ctx context.Context, pieces []*blobstore.Piece) bool {
	return slices.ContainsFunc(pieces, func(p *blobstore.Piece) bool {
		lacks, err := r.sinkLacks(ctx, p)
		return lacks && err == nil
	})
}

// lacksReferrersAPI waits for the repository to exist, because a registry with the API may answer 404 until then.
func (r *run) lacksReferrersAPI(ctx context.Context, referrer *blobstore.Piece) bool {
	select {
	case <-r.populated:
		remote, isRegistry := r.sink.Existing().(*blobstore.Remote)
		return isRegistry && remote.LacksReferrersAPI(ctx, referrer.Subject)
	case <-ctx.Done():
		return false
	}
}
