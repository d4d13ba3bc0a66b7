// Package transfer copies the pieces of a bundle into a sink, and checks them where they lie.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// Options configures [Run].
type Options struct {
	Sink blobstore.SinkOptions
	// Concurrency bounds the pieces that move at once. By default, [DefaultConcurrency] large ones do, and more small ones.
	Concurrency int
	// Since lists blobs to leave out.
	Since *blobstore.Delta
	// KeepDelta lets the destination lack the blobs that the source, a delta, omits. Without it, only an
	// archive may lack them, and only if it holds no whole bundle.
	KeepDelta bool
	// Progress is called by one goroutine at a time.
	Progress func(Event)
}

// Count has the fields of mirror.Count.
type Count struct {
	Blobs int
	Size  int64
}

func (c *Count) add(p *blobstore.Piece) {
	if !p.IsManifest() {
		c.Blobs++
		c.Size += p.Size
	}
}

// Result is what a run did.
type Result struct {
	Copied, Mounted, Present, Omitted Count
	// Manifests counts those written, and the tag or index that names the bundle.
	Manifests int
	// Base is set if the destination is a delta.
	Base string
}

// run is one transfer.
type run struct {
	dst    blobstore.Location
	opts   Options
	report *reporter
	slots  slots
	// early holds the passes that run beside the last one.
	early  sync.WaitGroup
	cancel context.CancelFunc
	// overlapsWalk is set if those passes start during the walk.
	overlapsWalk bool
	// populated is closed by markPopulated, once the sink is known to hold something.
	populated     chan struct{}
	markPopulated func()

	tree *graph.Tree
	sink blobstore.Sink
	// needed holds the pieces of the plan that the sink lacked.
	needed map[*blobstore.Piece]bool

	mu     sync.Mutex
	jobs   map[*blobstore.Piece]*job
	result Result
	// err is the first failure.
	err error
}

// Run makes dst hold the tree. It looks for every piece, even under a manifest
// that is present, and so also repairs a bundle that has lost pieces.
func Run(ctx context.Context, tree *graph.Tree, dst blobstore.Location, opts Options) (Result, error) {
	return execute(ctx, dst, opts, func(context.Context, *run) (*graph.Tree, error) { return tree, nil })
}

// Copy is [Run] for a bundle that has not been walked yet. Between registries, the images move while the walk goes on.
func Copy(ctx context.Context, g *graph.Graph, dst blobstore.Location, opts Options) (Result, error) {
	return execute(ctx, dst, opts, func(ctx context.Context, r *run) (*graph.Tree, error) {
		defer steptime.Begin(ctx, "read manifests and signatures")()
		tree, err := g.WalkWith(ctx, r.earlyStarter(ctx, g.Source))
		if err != nil {
			return nil, fmt.Errorf("reading the source: %w", err)
		}
		return tree, nil
	})
}

// walker gives a run its tree.
type walker func(context.Context, *run) (*graph.Tree, error)

func execute(ctx context.Context, dst blobstore.Location, opts Options, walk walker) (Result, error) {
	r := &run{
		dst: dst, opts: opts, report: &reporter{callback: opts.Progress},
		slots: newSlots(opts.Concurrency), jobs: map[*blobstore.Piece]*job{},
	}
	r.populated = make(chan struct{})
	r.markPopulated = sync.OnceFunc(func() { close(r.populated) })
	r.opts.Sink.Substitutions = cmp.Or(opts.Sink.Substitutions, new(blobstore.Substitutions))
	r.opts.Sink.MayLeaveHash = r.slots.total >= DefaultConcurrency // a lower limit leaves no room for another request
	ctx, r.cancel = context.WithCancel(ctx)
	defer r.cancel()
	ctx = registry.WithRetryNotice(ctx, func(cause error, wait time.Duration) {
		r.report.send(Event{Kind: waiting, Reason: fmt.Sprintf("%v; trying again in %s", cause, wait.Round(10*time.Millisecond))})
	})
	r.opts.Sink.Waiting = func() {
		r.report.send(Event{Kind: waiting, Reason: "another process is writing to " + dst.Path + "; waiting for it"})
	}
	r.fail(r.steps(ctx, walk))
	r.early.Wait()
	if r.sink != nil {
		r.sink.Close()
	}
	return r.result, r.err
}

// fail ends the run with err, unless that is nil. Only the first error counts, so a pass that is cancelled cannot hide the cause.
func (r *run) fail(err error) {
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.err == nil {
			r.err = err
		}
		r.cancel()
	}
}

func (r *run) openSink(ctx context.Context) error {
	sink, err := blobstore.OpenSink(ctx, r.dst, r.opts.Sink)
	if err == nil {
		r.sink = sink
	}
	return err
}

func (r *run) steps(ctx context.Context, walk walker) (err error) {
	// Opening a registry sends nothing. Opening a file or folder takes its lock, so that waits until the source proves readable.
	if r.dst.Path == "" {
		if err := r.openSink(ctx); err != nil {
			return err
		}
	}
	if r.tree, err = walk(ctx, r); err != nil {
		return err
	}
	for _, p := range r.tree.Pieces() {
		if p.Err != nil {
			return describe(p, blobstore.AsSourceError(p.Err))
		}
	}
	if r.sink == nil {
		if err := r.openSink(ctx); err != nil {
			return err
		}
	}
	plan, err := r.plan(ctx)
	if err != nil {
		return err
	}
	if err := r.sink.Begin(plan); err != nil {
		return err
	}
	r.report.plan(slices.Collect(maps.Keys(r.needed)))
	if !r.overlapsWalk {
		r.sendReferrersEarly(ctx, r.tree.Attachments)
	}
	endCopy := steptime.Begin(ctx, "copy the bundle")
	if err := (pass{run: r, lacks: r.lacked}).copy(ctx, r.tree.Tops()); err != nil {
		return err
	}
	if err := r.signSubstitutes(ctx); err != nil {
		return err
	}
	endCopy()
	defer steptime.Begin(ctx, "write the tag or the index")()
	changed, err := r.sink.Commit(ctx)
	if changed {
		r.result.Manifests++
	}
	return err
}

// describe says which piece failed, and on which side.
func describe(p *blobstore.Piece, err error) error {
	switch {
	case !errors.As(err, &blobstore.SourceError{}):
		return fmt.Errorf("writing %s: %w", p, err)
	case blobstore.IsLoss(err):
		return fmt.Errorf("reading %s from the source: %w; `kubectl accel verify` lists every fault, "+
			"and a mirror from a complete copy repairs them", p, err)
	default:
		return fmt.Errorf("reading %s from the source: %w", p, err)
	}
}
