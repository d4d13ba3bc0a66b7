package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
)

// pass is one run of oras-go over a part of the tree. The last pass covers the whole tree, and the others start a part of it early.
type pass struct {
	*run
	// lacks reports whether a piece is to be written.
	lacks func(context.Context, *blobstore.Piece) (bool, error)
	// tentative leaves a manifest that the registry refuses to the last pass.
	tentative bool

	// pieces is the pass's own index, since the tree may still grow.
	pieces map[pieceKey]*blobstore.Piece
}

// pieceKey tells a manifest from a blob of the same bytes.
type pieceKey struct {
	digest   digest.Digest
	manifest bool
}

// copy has oras-go move the tops and all under them to the sink: children before parents, each once, a bounded number at a time.
func (s pass) copy(ctx context.Context, tops []*blobstore.Piece) error {
	// CopyGraph takes one root, so an empty descriptor stands above the tops. It also leads straight to each blob.
	above := &blobstore.Piece{Children: slices.Concat(blobsUnder(tops), tops)}
	s.pieces = map[pieceKey]*blobstore.Piece{{}: above}
	for _, p := range graph.Flatten(tops...) {
		s.pieces[pieceKey{p.Digest, p.IsManifest()}] = p
	}
	err := oras.CopyGraph(ctx, source{s}, destination{s}, ocispec.Descriptor{}, oras.CopyGraphOptions{
		Concurrency: s.slots.total,
		FindSuccessors: func(_ context.Context, _ content.Fetcher, desc ocispec.Descriptor) ([]ocispec.Descriptor, error) {
			return s.prerequisites(s.find(desc)), nil
		},
		PreCopy: func(ctx context.Context, desc ocispec.Descriptor) error {
			if s.find(desc) == above {
				return oras.SkipNode
			}
			lacking, err := s.lacks(ctx, s.find(desc))
			if err == nil && !lacking {
				return oras.SkipNode
			}
			return err
		},
	})
	if failed, ok := errors.AsType[*oras.CopyError](err); ok {
		return failed.Err // it names the piece and the side already
	}
	return err
}

// blobsUnder returns the blobs among and under the tops, the largest first, so that no long blob starts last.
func blobsUnder(tops []*blobstore.Piece) []*blobstore.Piece {
	blobs := slices.DeleteFunc(graph.Flatten(tops...), (*blobstore.Piece).IsManifest)
	slices.SortStableFunc(blobs, func(a, b *blobstore.Piece) int { return cmp.Compare(b.Size, a.Size) })
	return blobs
}

func (s pass) find(desc ocispec.Descriptor) *blobstore.Piece {
	return s.pieces[pieceKey{desc.Digest, blobstore.IsManifest(desc.MediaType)}]
}

// prerequisites returns what must be in place before p.
func (s pass) prerequisites(p *blobstore.Piece) []ocispec.Descriptor {
	var before []ocispec.Descriptor
	for _, child := range p.Children {
		before = append(before, child.Plain())
	}
	// Some registries refuse a referrer whose subject they lack, and Harbor does so with a cosign signature too.
	if subject := s.pieces[pieceKey{p.Subject, true}]; subject != nil {
		before = append(before, subject.Plain())
	}
	return before
}

// source is the pass's pieces as an oras-go store.
type source struct{ pass }

func (s source) Exists(_ context.Context, desc ocispec.Descriptor) (bool, error) {
	return s.find(desc) != nil, nil
}

// Fetch returns a reader that can seek, so that the sink can resume after a break.
func (s source) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	p := s.find(desc)
	return p.Reader(ctx, s.report.progress(p)), nil
}

// destination is the sink as an oras-go store.
type destination struct{ pass }

// Exists is never true. CopyGraph would not look under a manifest that exists, and the sink may have lost a piece there.
// PreCopy skips what the sink has.
func (destination) Exists(context.Context, ocispec.Descriptor) (bool, error) { return false, nil }

// Fetch is never called by CopyGraph, and a sink shows nothing before it is committed.
func (destination) Fetch(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

// Push takes a reader from [source.Fetch].
func (d destination) Push(ctx context.Context, desc ocispec.Descriptor, content io.Reader) error {
	p := d.find(desc)
	return d.write(ctx, p, content.(*blobstore.Reader), d.tentative && p.IsManifest())
}
