package transfer

import (
	"context"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// sendImagesEarly starts to copy the root's entries from one registry to another. Finding the attachments on both
// sides takes several round trips, which then pass while the layers move. The root and the tag wait for the last pass.
//
// A file or folder cannot start early: as a source it is checked before the first write, and as a sink it needs the whole plan.
// Nothing starts early under a low concurrency, since the search for attachments would add its own requests to the limit.
func (r *run) sendImagesEarly(ctx context.Context, root *blobstore.Piece) {
	unreadable := slices.ContainsFunc(graph.Flatten(root), func(p *blobstore.Piece) bool { return p.Err != nil })
	if unreadable || root.Origin().Registry == "" || r.dst.Path != "" || r.slots.total < DefaultConcurrency {
		return
	}
	r.early.Go(func() {
		defer steptime.Begin(ctx, "copy the images")()
		r.fail(pass{run: r, lacks: r.sinkLacks}.copy(ctx, root.Children))
	})
}

// sendReferrersEarly tries the referrers before their subjects, on a registry without the referrers API. Each costs three
// round trips there, because of the fallback index, and those would come after the last layer. A registry with the API
// gets the subject first: it may link the two only then, or delete a referrer that has no subject.
func (r *run) sendReferrersEarly(ctx context.Context) {
	referrers := slices.DeleteFunc(slices.Clone(r.tree.Attachments), func(p *blobstore.Piece) bool { return p.Tag != "" || !r.needed[p] })
	remote, isRegistry := r.sink.Existing().(*blobstore.Remote)
	if !isRegistry || len(referrers) == 0 || r.slots.total < DefaultConcurrency {
		return
	}
	r.early.Go(func() {
		// The blobs go first, because a registry with the API may answer 404 until the repository exists.
		early := pass{run: r, lacks: r.lacked, tentative: true}
		err := early.copy(ctx, blobsUnder(referrers))
		if err == nil && remote.LacksReferrersAPI(ctx, r.tree.Root.Digest) {
			err = early.copy(ctx, referrers)
		}
		r.fail(err)
	})
}
