package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// upload sends one blob. It does so in one request, since no chunk size suits every registry. After a break it goes on
// from the offset that the registry reports. Its [chunking] says when to use chunks. oras-go cannot resume an upload.
// See https://github.com/opencontainers/distribution-spec/blob/v1.1.1/spec.md#pushing-a-blob-in-chunks.
type upload struct {
	sink     *remoteSink
	piece    *Piece
	content  io.ReadSeeker
	mayMount bool

	session *url.URL
	offset  int64
	chunks  chunking
	// body is that of the latest request that had one.
	body *LentBody
}

func (u *upload) run(ctx context.Context) (Outcome, error) {
	backoff := u.sink.client.Backoff()
	u.chunks.bodyLimit = &u.sink.bodyLimit
	for best := int64(0); ; {
		if u.session == nil {
			mounted, err := u.start(ctx)
			if err != nil {
				return Copied, u.sink.access.Explain(err)
			}
			if mounted {
				return Mounted, nil
			}
		}
		last, err := u.send(ctx)
		sent, sourceErr := u.body.Finish()
		if sourceErr == nil {
			sourceErr = u.blameSource(ctx, err)
		}
		if err == nil || sourceErr != nil {
			return Copied, sourceErr
		}
		if isWrongDigest(err) && u.unhashed() {
			u.session = nil // The blob was damaged on its way. A try with the hash shows on which side, if that happens again.
			continue
		}
		switch u.chunks.afterRefusal(last, err) {
		case startOver:
			u.session = nil
			continue
		case goOn:
			if !u.locate(ctx) {
				u.session = nil
			}
			continue
		case noRemedy:
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return Copied, u.chunks.explain(u.sink.access.Explain(err))
		}
		if !u.chunks.refused && u.locate(ctx) {
			if u.offset > best {
				best = u.offset
				backoff.Reset()
			}
			continue
		}
		// The session also ends when the blob has landed and only the answer was lost.
		if u.mayMount && u.sink.Stat(ctx, u.piece.Descriptor) == nil {
			return Copied, nil
		}
		u.chunks.afterLoss(last, sent, err)
		u.session = nil
	}
}

// start opens a session, or mounts the blob from another repository of the same registry.
func (u *upload) start(ctx context.Context) (mounted bool, err error) {
	u.offset = 0
	address := u.sink.url("blobs/uploads/")
	from := u.piece.Origin()
	if u.mayMount && from.Registry == u.sink.loc.Registry && from.Repository != u.sink.loc.Repository {
		query := url.Values{"mount": {u.piece.Digest.String()}, "from": {from.Repository}}
		source := orasregistry.Reference{Registry: from.Registry, Repository: from.Repository}
		withSource := auth.AppendRepositoryScope(ctx, source, auth.ActionPull)
		// The destination's login may have no right to the source, so any refusal means: upload it.
		if got, err := u.do(withSource, http.MethodPost, address+"?"+query.Encode(), 0); err == nil && (got.created || u.session != nil) {
			return got.created, nil
		}
	}
	u.leaveHashToRegistry()
	_, err = u.do(ctx, http.MethodPost, address, 0)
	if err == nil && u.session == nil {
		err = errors.New("the registry's answer has no Location to upload to: check the proxy in front of it")
	}
	return false, err
}

// send writes the blob from offset on, and closes the session. It returns the last request that it made.
func (u *upload) send(ctx context.Context) (span, error) {
	oneTry := registry.WithoutRetry(ctx)
	for {
		length := u.chunks.next(u.offset, u.piece.Size)
		if length == 0 {
			break
		}
		if _, err := u.do(oneTry, http.MethodPatch, u.session.String(), length); err != nil {
			return span{offset: u.offset, length: length, chunked: true}, err
		}
		u.offset += length
		u.chunks.accepted = max(u.chunks.accepted, length)
	}
	closing := *u.session
	closing.RawQuery = strings.TrimPrefix(closing.RawQuery+"&digest="+url.QueryEscape(u.piece.Digest.String()), "&")
	last := span{offset: u.offset, length: u.piece.Size - u.offset, chunked: u.offset > 0}
	if last.chunked {
		if err := u.checkChunks(ctx); err != nil {
			return last, err
		}
	}
	_, err := u.do(oneTry, http.MethodPut, closing.String(), last.length)
	return last, err
}

// locate asks how much of the blob the session holds, and reports whether it can go on.
func (u *upload) locate(ctx context.Context) bool {
	got, err := u.do(ctx, http.MethodGet, u.session.String(), 0)
	if err != nil {
		return false
	}
	// 0-0 stands for no byte as well as for one.
	var last int64
	_, err = fmt.Sscanf(strings.TrimPrefix(got.held, "bytes="), "0-%d", &last)
	if err != nil || last <= 0 || last >= u.piece.Size {
		return false
	}
	u.offset = last + 1
	return true
}

// answer is what a registry says when it accepts a request of a session.
type answer struct {
	created bool
	// held is the range of bytes that it has.
	held string
}

// do sends one request of the session with length bytes of the blob, and follows the session's Location.
func (u *upload) do(ctx context.Context, method, address string, length int64) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	if length > 0 {
		offset := u.offset
		req.ContentLength, req.GetBody = length, func() (io.ReadCloser, error) { return u.newBody(offset, length) }
		if req.Body, err = req.GetBody(); err != nil {
			return answer{}, err
		}
	}
	if method == http.MethodPatch {
		req.Header.Set("Content-Range", fmt.Sprintf("%d-%d", u.offset, u.offset+length-1))
		// A proxy that cuts long requests may count the bytes of a whole connection. One that answers 413 does not.
		req.Close = u.sink.bodyLimit.Load() == 0
	}
	resp, err := u.sink.client.Do(req)
	if err != nil {
		return answer{}, err
	}
	if resp.StatusCode/100 != 2 || method == http.MethodPut && resp.StatusCode != http.StatusCreated {
		return answer{}, registry.ReadStatusError(resp)
	}
	defer resp.Body.Close()
	if least, err := strconv.ParseInt(resp.Header.Get("OCI-Chunk-Min-Length"), 10, 64); err == nil {
		u.chunks.least = least
	}
	if next, err := resp.Location(); err == nil {
		// A proxy that does not pass the Host header on makes the registry name an address that only the proxy can reach.
		if strings.HasPrefix(next.Path, "/v2/"+u.sink.loc.Repository+"/blobs/uploads/") {
			next.Host = u.sink.repo.Reference.Host()
		}
		u.session = next
	}
	return answer{created: resp.StatusCode == http.StatusCreated, held: resp.Header.Get("Range")}, nil
}

func (u *upload) newBody(offset, length int64) (io.ReadCloser, error) {
	if _, err := u.body.Finish(); err != nil {
		return nil, err
	}
	u.body = &LentBody{Content: io.LimitReader(u.content, length)}
	_, err := u.content.Seek(offset, io.SeekStart)
	return io.NopCloser(u.body), err
}

// LentBody lends content to one request. net/http may go on reading a body after its request has failed,
// and may not pass a read error on, so Finish must take the content back before anything else uses it.
type LentBody struct {
	// Content is nil once the body is finished.
	Content io.Reader
	// Progress, if set, gets the number of bytes read so far.
	Progress func(sent int64)

	mu        sync.Mutex
	sent      int64
	sourceErr error
}

func (b *LentBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Content == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.Content.Read(p)
	b.sent += int64(n)
	if b.Progress != nil {
		b.Progress(b.sent)
	}
	if readFailed(err) {
		b.sourceErr = err
	}
	return n, err
}

// Finish ends the body, which may be nil. It returns how much was read, and why the source failed if it did.
func (b *LentBody) Finish() (sent int64, sourceErr error) {
	if b == nil {
		return 0, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Content = nil
	return b.sent, b.sourceErr
}
