package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// plan finds out what the sink lacks. It writes nothing.
func (r *run) plan(ctx context.Context) (blobstore.Plan, error) {
	defer steptime.Begin(ctx, "look at the destination")()
	local := r.dst.Path != ""
	// Keep the destination's own attachments. A file or folder would lose them all, since its index is written
	// anew. A registry would lose only those under a cosign tag that is about to be replaced.
	writesCosignTag := slices.ContainsFunc(r.tree.Attachments, func(p *blobstore.Piece) bool { return p.Tag != "" })
	if existing := r.sink.Existing(); existing != nil && (local || writesCosignTag) {
		if err := r.tree.Keep(ctx, existing); err != nil {
			return blobstore.Plan{}, err
		}
	}
	plan := blobstore.Plan{Root: r.tree.Root, Tag: r.dst.Tag, Pieces: r.tree.Pieces()}
	omit := func(delta *blobstore.Delta, leftOut func(*blobstore.Piece) bool) {
		plan.Pieces = slices.DeleteFunc(plan.Pieces, func(p *blobstore.Piece) bool {
			if p.IsManifest() || p.Essential || !delta.Omits(p.Digest) || !leftOut(p) {
				return false
			}
			if plan.Delta == nil {
				plan.Delta = &blobstore.Delta{Base: delta.Base, Omitted: map[digest.Digest]bool{}}
			}
			plan.Delta.Omitted[p.Digest] = true
			r.result.Omitted.add(p)
			r.result.Base = plan.Delta.Base
			delete(r.needed, p)
			return true
		})
	}
	plan.Pieces = slices.DeleteFunc(plan.Pieces, func(p *blobstore.Piece) bool { return local && p.Derived })
	omit(r.opts.Since, func(*blobstore.Piece) bool { return true })
	if err := r.findNeeded(ctx, plan.Pieces); err != nil {
		return plan, err
	}
	if r.opts.Since == nil && r.mayStayDelta() {
		omit(r.sourceDelta(), func(p *blobstore.Piece) bool { return r.needed[p] })
	}
	return plan, r.checkSupply(ctx, plan.Pieces)
}

// mayStayDelta reports whether the destination may lack what the source, a delta, lacks. A delta never replaces a whole bundle.
func (r *run) mayStayDelta() bool {
	_, archive := blobstore.ArchivePath(r.dst.Path)
	existing := r.sink.Existing()
	return r.opts.KeepDelta || archive && (existing == nil || existing.Info().Delta != nil)
}

func (r *run) sourceDelta() *blobstore.Delta { return r.tree.Root.From.Info().Delta }

// findNeeded asks the sink for each piece, and sets r.needed.
func (r *run) findNeeded(ctx context.Context, pieces []*blobstore.Piece) error {
	lacking := make([]bool, len(pieces))
	var group errgroup.Group
	group.SetLimit(r.slots.total)
	for i, p := range pieces {
		group.Go(func() (err error) {
			lacking[i], err = r.sinkLacks(ctx, p)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.needed = map[*blobstore.Piece]bool{}
	for i, p := range pieces {
		if lacking[i] {
			r.needed[p] = true
		} else {
			r.result.Present.add(p)
		}
	}
	return nil
}

// lacked reports whether the plan found a piece missing.
func (r *run) lacked(_ context.Context, p *blobstore.Piece) (bool, error) { return r.needed[p], nil }

// checkSupply fails before the first write if a local source cannot give what the sink lacks.
func (r *run) checkSupply(ctx context.Context, pieces []*blobstore.Piece) error {
	var inBase []*blobstore.Piece
	for _, p := range pieces {
		if !r.needed[p] || p.Origin().Path == "" || p.Data != nil {
			continue
		}
		err := p.From.Stat(ctx, p.Descriptor)
		if errors.Is(err, blobstore.ErrNotFound) && p.From.Info().Delta.Omits(p.Digest) {
			inBase = append(inBase, p)
		} else if err != nil {
			return describe(p, blobstore.AsSourceError(err))
		}
	}
	if len(inBase) > 0 {
		return fmt.Errorf("the source is a delta on top of %s, and the destination lacks %d of that bundle's blobs, such as %s: "+
			"mirror that bundle there first", r.sourceDelta().Base, len(inBase), inBase[0])
	}
	return nil
}
