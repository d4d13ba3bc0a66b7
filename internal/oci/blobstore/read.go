package blobstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const copyBufferSize = 256 << 10

// SourceError is a failure to read a piece, as opposed to a failure to write it.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }

// AsSourceError marks err as a failure to read.
func AsSourceError(err error) error { return SourceError{err} }

// Open returns the content from offset on. Read from the start, it is verified
// and a damaged piece never yields its last bytes.
func (p *Piece) Open(ctx context.Context, offset int64) (io.ReadCloser, error) {
	return p.open(ctx, offset, newPrefixSum())
}

func (p *Piece) open(ctx context.Context, offset int64, sum *prefixSum) (io.ReadCloser, error) {
	if p.Data != nil {
		return io.NopCloser(bytes.NewReader(p.Data[offset:])), nil
	}
	body, err := p.From.Open(ctx, p.Descriptor, offset)
	if err != nil {
		return nil, SourceError{err}
	}
	return &verifier{ReadCloser: body, ctx: ctx, piece: p, left: p.Size - offset, sum: sum}, nil
}

// Reader returns the content as [Piece.Open] does, but opens the source only at the first read and after a seek.
// So a blob that is mounted or present costs its source nothing. Progress, if not nil, gets the offset after each read.
func (p *Piece) Reader(ctx context.Context, progress func(offset int64)) *Reader {
	return &Reader{ctx: ctx, piece: p, progress: progress, sum: newPrefixSum()}
}

// Reader reads a piece. It stays verified after a seek backwards, so an upload that resumes is checked too.
type Reader struct {
	ctx      context.Context
	piece    *Piece
	progress func(int64)
	offset   int64
	sum      *prefixSum
	// body is nil until the source is asked. It waits for the answer, and cancel ends the request.
	body   func() (io.ReadCloser, error)
	cancel context.CancelFunc
}

// OpenAhead asks the source at once, and leaves its answer for the first read.
func (r *Reader) OpenAhead() {
	r.prepare()
	go r.body() //nolint:errcheck // Read and Close take the result
}

func (r *Reader) prepare() {
	if r.body == nil {
		ctx, cancel := context.WithCancel(r.ctx)
		offset, sum := r.offset, r.sum
		r.body, r.cancel = once(func() (io.ReadCloser, error) { return r.piece.open(ctx, offset, sum) }), cancel
	}
}

func (r *Reader) Read(p []byte) (int, error) {
	r.prepare()
	body, err := r.body()
	if err != nil {
		return 0, err
	}
	n, err := body.Read(p)
	r.offset += int64(n)
	if r.progress != nil {
		r.progress(r.offset)
	}
	return n, err
}

// Seek takes only offsets from the start.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekStart {
		return r.offset, errors.ErrUnsupported
	}
	if offset != r.offset {
		_ = r.Close()
		r.offset = offset
		if offset == 0 {
			r.sum = newPrefixSum()
		}
	}
	return offset, nil
}

// Close ends the request to the source, if there is one.
func (r *Reader) Close() error {
	if r.body == nil {
		return nil
	}
	answer := r.body
	r.body = nil
	r.cancel()
	body, err := answer()
	if err != nil {
		return nil //nolint:nilerr // nothing is open
	}
	return body.Close()
}

// prefixSum hashes the first bytes of a piece, as far as they were read with no gap.
type prefixSum struct {
	digest.Digester
	length int64
	// needless, if not nil, ends the hash once it is set. skipped records that it has.
	needless *atomic.Bool
	skipped  bool
}

func newPrefixSum() *prefixSum { return &prefixSum{Digester: digest.SHA256.Digester()} }

// add takes the bytes that were read at offset. It skips those that it has had.
func (s *prefixSum) add(p []byte, offset int64) {
	s.skipped = s.needless != nil && s.needless.Load()
	if known := s.length - offset; !s.skipped && known >= 0 && known < int64(len(p)) {
		s.Hash().Write(p[known:])
		s.length = offset + int64(len(p))
	}
}

// stored returns a piece that is read from src, whatever Data the descriptor claims.
func stored(src Source, desc ocispec.Descriptor) *Piece {
	desc.Data = nil
	return &Piece{Descriptor: desc, From: src}
}

// ReadAll returns verified content of at most limit bytes.
func ReadAll(ctx context.Context, src Source, desc ocispec.Descriptor, limit int64) ([]byte, error) {
	if err := CheckDescriptor(desc); err != nil {
		return nil, err
	}
	if desc.Size > limit {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", desc.Digest, desc.Size, limit)
	}
	r := stored(src, desc).Reader(ctx, nil)
	defer r.Close()
	return io.ReadAll(r)
}

// Check reads content to its end, to see that it is whole. Progress may be nil.
func Check(ctx context.Context, src Source, desc ocispec.Descriptor, progress func(int64)) error {
	r := stored(src, desc).Reader(ctx, progress)
	defer r.Close()
	return copyContent(io.Discard, r, desc.Size)
}

// copyContent is [io.Copy] with a buffer that suits the size. It hides the writer's ReadFrom, which would use a smaller one.
func copyContent(w io.Writer, r io.Reader, size int64) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, r, make([]byte, min(size+1, copyBufferSize)))
	return err
}

// verifier reads exactly the bytes that a descriptor promises. oras-go's content.VerifyReader cannot start at an offset,
// yields the last bytes before it verifies them, and gives one error for a short blob and for a cut connection.
type verifier struct {
	io.ReadCloser
	ctx   context.Context
	piece *Piece
	left  int64
	sum   *prefixSum
	err   error
}

func (v *verifier) Read(p []byte) (n int, err error) {
	if v.err == nil {
		n, v.err = v.read(p)
		if readFailed(v.err) {
			v.err = SourceError{v.err}
		}
	}
	return n, v.err
}

func (v *verifier) read(p []byte) (int, error) {
	if err := v.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := v.ReadCloser.Read(p)
	v.sum.add(p[:n], v.piece.Size-v.left)
	v.left -= int64(n)
	if v.left == 0 && err == nil {
		extra, _ := v.ReadCloser.Read(make([]byte, 1))
		v.left -= int64(extra)
	}
	switch {
	case readFailed(err):
		return 0, err
	case v.left < 0:
		return 0, v.damaged(fmt.Sprintf("it is longer than its %d bytes", v.piece.Size))
	case v.left > 0 && err == io.EOF:
		return 0, v.damaged(fmt.Sprintf("it ends after %d of %d bytes", v.piece.Size-v.left, v.piece.Size))
	case v.left > 0:
		return n, nil
	case v.sum.length == v.piece.Size && v.sum.Digest() != v.piece.Digest:
		return 0, v.damaged(fmt.Sprintf("its content hashes to %.19s", v.sum.Digest()))
	}
	return n, io.EOF
}

func (v *verifier) damaged(cause string) error {
	if files := v.piece.From.Info().files; files != nil {
		cause += files.nameDamagedParts(blobPath(v.piece.Digest))
	}
	return fmt.Errorf("%w: %s", ErrDamaged, cause)
}

func wrongSize(got, want int64) error {
	return fmt.Errorf("%w: it has %d bytes instead of %d", ErrDamaged, got, want)
}

// readFailed tells a failed read from one that went well or reached the end.
func readFailed(err error) bool {
	return err != nil && err != io.EOF //nolint:errorlint // a wrapped EOF is a broken connection
}
