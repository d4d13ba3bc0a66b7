package transfer

import (
	"context"
	"sync"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// job is the work on one piece. Passes that overlap share it, so that a piece is looked up once and written once.
type job struct {
	lookUp    sync.Once
	held      bool
	lookUpErr error

	mu       sync.Mutex
	written  bool
	writeErr error
}

func (r *run) job(p *blobstore.Piece) *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs[p] == nil {
		r.jobs[p] = new(job)
	}
	return r.jobs[p]
}

// sinkLacks reports whether the sink lacked a piece before this run.
func (r *run) sinkLacks(ctx context.Context, p *blobstore.Piece) (bool, error) {
	j := r.job(p)
	j.lookUp.Do(func() {
		if j.lookUpErr = r.slots.lookups.Acquire(ctx, 1); j.lookUpErr == nil {
			defer r.slots.lookups.Release(1)
			j.held, j.lookUpErr = r.sink.Holds(ctx, p)
		}
		r.fail(j.lookUpErr)
	})
	return !j.held, j.lookUpErr
}

// write puts a piece into the sink, unless another pass has done that. If mayRetry accepts the error, the piece is left for a later pass.
func (r *run) write(ctx context.Context, p *blobstore.Piece, content *blobstore.Reader, mayRetry func(error) bool) error {
	j := r.job(p)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.written {
		return j.writeErr
	}
	err := r.put(ctx, p, content)
	if err != nil && mayRetry(err) {
		return nil
	}
	j.written, j.writeErr = true, err
	r.fail(err)
	return err
}

func (r *run) put(ctx context.Context, p *blobstore.Piece, content *blobstore.Reader) error {
	slot := r.slots.of(p)
	if err := slot.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slot.Release(1)
	r.report.blob(moving, p, 0)
	// A registry first opens an upload, and the source can answer meanwhile. Within one registry, a mount may need no source.
	if from := p.Origin().Registry; from != "" && r.dst.Path == "" && from != r.dst.Registry && p.Data == nil {
		content.OpenAhead()
	}
	outcome, err := r.sink.Put(ctx, p, content)
	if err != nil {
		return describe(p, err)
	}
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
