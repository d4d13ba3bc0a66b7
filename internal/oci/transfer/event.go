package transfer

import (
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// The kinds of [Event]; package bundle documents them.
const (
	planned = "planned"
	moving  = "moving"
	done    = "done"
	skipped = "skipped"
	waiting = "waiting"
)

// eventFields are the fields of bundle.Event, which documents them and has its own type for the kind.
type eventFields[Kind ~string] = struct {
	Kind   Kind
	Name   string
	Digest digest.Digest
	Size   int64
	Offset int64
	Blobs  int
	Reason string
}

// Event reports progress.
type Event eventFields[string]

// Forward adapts a callback for bundle.Event, which may be nil. The compiler checks that the two types have the same fields.
func Forward[Kind ~string, Public ~eventFields[Kind]](callback func(Public)) func(Event) {
	if callback == nil {
		return nil
	}
	return func(e Event) { callback(Public{Kind(e.Kind), e.Name, e.Digest, e.Size, e.Offset, e.Blobs, e.Reason}) }
}

// reporter passes events on, one at a time. Blobs may move before the plan is whole, and their events then wait for the plan's.
type reporter struct {
	callback func(Event)

	mu      sync.Mutex
	planned bool
	early   []Event
}

func (r *reporter) send(e Event) {
	if r.callback == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.planned || e.Kind == waiting:
		r.callback(e)
	case e.Kind == planned:
		for _, due := range append([]Event{e}, r.early...) {
			r.callback(due)
		}
		r.planned, r.early = true, nil
	case e.Kind != moving || e.Offset == 0:
		r.early = append(r.early, e)
	}
}

// plan announces the blobs among pieces.
func (r *reporter) plan(pieces []*blobstore.Piece) {
	var total Count
	for _, p := range pieces {
		total.add(p)
	}
	r.send(Event{Kind: planned, Blobs: total.Blobs, Size: total.Size})
}

// blob reports on a piece, unless it is a manifest.
func (r *reporter) blob(kind string, p *blobstore.Piece, offset int64) {
	if !p.IsManifest() {
		r.send(Event{Kind: kind, Name: p.Name, Digest: p.Digest, Size: p.Size, Offset: offset})
	}
}

// start announces a blob, and returns the function that reports its progress.
func (r *reporter) start(p *blobstore.Piece) (progress func(offset int64)) {
	r.blob(moving, p, 0)
	return r.progress(p)
}

func (r *reporter) progress(p *blobstore.Piece) func(offset int64) {
	return func(offset int64) { r.blob(moving, p, offset) }
}
