package blobstore

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// minUnhashedSize is the size from which hashing a blob costs more than the requests for a [proof].
const minUnhashedSize = 8 << 20

// proof finds out whether a registry refuses an upload that does not match its digest. Hashing is half of the work of an upload,
// and a registry that checks does that work again. The specification asks for the check, but it is not taken on trust.
type proof struct {
	// seek starts the test of an upload in one request, unless that has started. It sets shown when the refusal has arrived.
	seek  func()
	shown atomic.Bool
	// forChunks tests an upload in chunks, which a registry may check in another way. It waits for the result.
	forChunks func() (bool, error)
	// stop ends a test that still runs.
	stop func()
}

func newProof(ctx context.Context, s *remoteSink) *proof {
	ctx, cancel := context.WithCancel(registry.WithoutRetry(s.access.Scope(ctx)))
	var running sync.WaitGroup
	p := &proof{forChunks: once(func() (bool, error) { return s.refusesWrongDigest(ctx, true), ctx.Err() })}
	p.seek = sync.OnceFunc(func() { running.Go(func() { p.shown.Store(s.refusesWrongDigest(ctx, false)) }) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	return p
}

// refusesWrongDigest uploads a few bytes under the digest of other bytes, which no image has. Only a clear refusal counts.
func (s *remoteSink) refusesWrongDigest(ctx context.Context, inChunks bool) bool {
	wrong := NewPiece("", []byte("kubectl accel tests whether this registry checks digests.\n"), "")
	wrong.Digest = digest.FromString("kubectl accel never uploads this text.\n")
	u := &upload{sink: s, piece: wrong, content: bytes.NewReader(wrong.Data), chunks: chunking{bodyLimit: new(atomic.Int64)}}
	_, err := u.start(ctx)
	if err == nil && inChunks {
		_, err = u.do(ctx, http.MethodPatch, u.session.String(), wrong.Size)
		u.offset = wrong.Size
	}
	if err != nil {
		return false
	}
	_, err = u.send(ctx)
	return isWrongDigest(err)
}

func isWrongDigest(err error) bool {
	refusal, refused := registry.AsStatusError(err)
	return refused && refusal.Status == http.StatusBadRequest && refusal.HasCode(errcode.ErrorCodeDigestInvalid)
}

// leaveHashToRegistry stops the hash of a large blob as soon as the registry has shown that it checks digests.
// A blob that is sent again from its start is hashed. So is one that replaces a damaged copy, since the registry has that digest already.
func (u *upload) leaveHashToRegistry() {
	content, hashes := u.content.(*Reader)
	if hashes && u.sink.proof != nil && u.mayMount && u.piece.Size >= minUnhashedSize && content.offset == 0 {
		u.sink.proof.seek()
		content.sum.needless = &u.sink.proof.shown
	}
}

// unhashed reports whether the hash was left to the registry. The content must not be lent.
func (u *upload) unhashed() bool {
	content, hashes := u.content.(*Reader)
	return hashes && content.sum.skipped
}

// checkChunks comes before the request that closes an upload in chunks. It reads the source again if nobody else would hash it.
func (u *upload) checkChunks(ctx context.Context) error {
	if _, err := u.body.Finish(); err != nil || !u.unhashed() {
		return err
	}
	if shown, err := u.sink.proof.forChunks(); shown || err != nil {
		return err
	}
	return Check(ctx, u.piece.From, u.piece.Descriptor, nil)
}

// blameSource returns the source's error if that is the cause of a failure, and otherwise nil.
// When the registry refuses the digest of a blob that was not hashed, another read tells whether the source is damaged.
func (u *upload) blameSource(ctx context.Context, failure error) error {
	switch {
	case errors.As(failure, &SourceError{}):
		return failure
	case isWrongDigest(failure) && u.unhashed():
		return Check(ctx, u.piece.From, u.piece.Descriptor, nil)
	}
	return nil
}
