package transfer

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// job is the work on one piece. Passes that overlap share it, so that a piece is looked up once and written once.
type job struct {
	// lookUp and write are each held by one pass at a time.
	lookUp, write     *semaphore.Weighted
	lookedUp, written bool
	held              bool
}

func (r *run) job(p *blobstore.Piece) *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs[p] == nil {
		r.jobs[p] = &job{lookUp: semaphore.NewWeighted(1), write: semaphore.NewWeighted(1)}
	}
	return r.jobs[p]
}

// holding calls f while it holds one of the slots. A failure ends the run before the slot is free for another try.
func (r *run) holding(ctx context.Context, slots *semaphore.Weighted, f func() error) error {
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	err := f()
	r.fail(err)
	return err
}

// sinkLacks reports whether the sink lacked a piece before this run.
func (r *run) sinkLacks(ctx context.Context, p *blobstore.Piece) (lacks bool, err error) {
	j := r.job(p)
	err = r.holding(ctx, j.lookUp, func() (err error) {
		if !j.lookedUp {
			err = r.holding(ctx, r.slots.lookups, func() (err error) {
				j.held, err = r.sink.Holds(ctx, p)
				return err
			})
		}
		if j.held {
			r.markPopulated()
		}
		j.lookedUp, lacks = err == nil, !j.held
		return err
	})
	return lacks, err
}

// write puts a piece into the sink, unless another pass has done that. If tentative is set, a refusal leaves the piece to a later pass.
func (r *run) write(ctx context.Context, p *blobstore.Piece, content *blobstore.Reader, tentative bool) error {
	j := r.job(p)
	return r.holding(ctx, j.write, func() error {
		if j.written {
			return nil
		}
		return r.holding(ctx, r.slots.of(p), func() error {
			err := r.put(ctx, p, content, tentative)
			if _, refused := registry.AsStatusError(err); refused && tentative {
				return nil
			}
			j.written = err == nil
			return err
		})
	})
}

func (r *run) put(ctx context.Context, p *blobstore.Piece, content *blobstore.Reader, tentative bool) error {
	r.report.blob(moving, p, 0)
	// A registry first opens an upload, and the source can answer meanwhile. Within one registry, a mount may need no source.
	if from := p.Origin().Registry; from != "" && r.dst.Path == "" && from != r.dst.Registry && p.Data == nil {
		content.OpenAhead()
	}
	outcome, err := r.sink.Put(ctx, p, content)
	// A build adds the SBOM and the build record unasked, so they must not keep a bundle out of a registry.
	// Other referrers are for other tools, which would not find them in a wrapper.
	if err != nil && !tentative && p.Subject != "" && slices.Contains(r.tree.Covered(), p) {
		err = blobstore.WrapRefused(ctx, r.sink, p, err)
	}
	if err != nil {
		return describe(p, err)
	}
	r.markPopulated()
	r.mu.Lock()
	defer r.mu.Unlock()
	kind := skipped
	switch {
	case p.IsManifest():
		r.result.Manifests++
	case outcome == blobstore.Mounted:
		r.result.Mounted.add(p)
	case outcome == blobstore.Present:
		r.result.Present.add(p)
	default:
		r.result.Copied.add(p)
		kind = done
	}
	r.report.blob(kind, p, p.Size)
	return nil
}
