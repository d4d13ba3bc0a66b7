package blobstore

import (
	"fmt"
	"math/bits"
	"net/http"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

const (
	// wholeAttempts is how often a blob starts over in one request before it is sent in chunks.
	wholeAttempts = 2
	// maxLostSessions is how often an upload starts over because the registry has lost its session.
	maxLostSessions = 3

	// minChunkSize is well below nginx's default limit of 1 MiB.
	minChunkSize = 128 << 10
	// firstChunkSize is the longest chunk that is tried after a 413. It is below Cloudflare's limit of 100 MB.
	firstChunkSize = 64 << 20
	// smallChunkSize is the longest chunk that GHCR takes. It answers 416 to a longer one.
	smallChunkSize = 4 << 20
)

// chunking decides how one blob is cut into requests. No registry or proxy announces all its limits,
// so chunking learns them from the failures. It sends nothing itself.
type chunking struct {
	// bodyLimit is the longest body that is worth trying after a 413, or 0. All the uploads to one registry share it.
	bodyLimit *atomic.Int64
	// size is the length of a chunk after requests have broken, or 0.
	size int64
	// least is the shortest chunk that the registry says it takes, and most the longest that it seems to take, or 0.
	least, most int64
	// accepted is the longest chunk that the registry has taken.
	accepted int64
	// refused is set once the registry has refused chunks.
	refused bool

	breaks, lostSessions int
}

// span is the part of a blob that one request carries.
type span struct {
	offset, length int64
	// chunked is false for the request that carries the whole blob and closes its session.
	chunked bool
}

// remedy is how an upload continues after a refusal.
type remedy int

const (
	// noRemedy leaves the failure to the rules for retries.
	noRemedy remedy = iota
	// goOn continues with shorter requests, in the same session if the registry has kept it.
	goOn
	// startOver continues in a new session.
	startOver
)

// next returns the length of the chunk at offset, or 0 if the request that closes the session is to carry the rest.
func (c *chunking) next(offset, size int64) int64 {
	longest := lowestLimit(size, c.size, c.bodyLimit.Load())
	if offset == 0 && (c.refused || size <= max(longest, c.least)) {
		return 0
	}
	return min(size-offset, max(lowestLimit(longest, c.most), c.least))
}

// lowestLimit returns the lowest of length and the limits. A limit of 0 is none.
func lowestLimit(length int64, limits ...int64) int64 {
	for _, limit := range limits {
		if limit > 0 {
			length = min(length, limit)
		}
	}
	return length
}

// afterRefusal learns from a request that the registry, or a proxy in front of it, will not take in that form.
func (c *chunking) afterRefusal(last span, err error) remedy {
	refusal, answered := registry.AsStatusError(err)
	if !answered || refusal.Temporary() {
		return noRemedy
	}
	misfit := refusal.Status == http.StatusRequestedRangeNotSatisfiable
	lost := misfit || refusal.HasCode(errcode.ErrorCodeBlobUploadUnknown, errcode.ErrorCodeBlobUploadInvalid) ||
		last.chunked && refusal.HasCode(errcode.ErrorCodeDigestInvalid)
	switch {
	case refusal.Status == http.StatusRequestEntityTooLarge:
		return c.shorten(last.length)
	case refusal.Status == http.StatusUnauthorized:
		// The login opened this session. Behind a proxy that buffers requests, a token can expire before a long one arrives.
		if c.refused || last.length <= minChunkSize || c.lostSessions >= maxLostSessions {
			return noRemedy
		}
		c.lostSessions++
		c.size = max(last.length/4, minChunkSize)
		return startOver
	case last.chunked && (misfit || refusal.Status == http.StatusBadRequest) && last.length > max(smallChunkSize, c.accepted) &&
		c.least <= smallChunkSize:
		c.most = smallChunkSize
		return goOn
	case last.chunked && (!lost || c.lostSessions > 0):
		c.refused = true
		return startOver
	case lost && c.lostSessions < maxLostSessions:
		c.lostSessions++
		return startOver
	}
	return noRemedy
}

// shorten lowers the limit on bodies to the power of two below a length that got a 413.
func (c *chunking) shorten(length int64) remedy {
	shorter := max(min(int64(1)<<bits.Len64(uint64(length-1)/2), firstChunkSize), minChunkSize, c.least) //nolint:gosec // min bounds it
	// If a chunk of that length has passed, the limit is on the size of the blob.
	if c.refused || shorter >= length || length <= c.accepted {
		return noRemedy
	}
	for {
		old := c.bodyLimit.Load()
		if c.bodyLimit.CompareAndSwap(old, lowestLimit(shorter, old)) {
			return goOn
		}
	}
}

// afterLoss learns from a failure of which the registry has kept nothing. sent is how much of the request was sent.
func (c *chunking) afterLoss(last span, sent int64, err error) {
	if refusal, answered := registry.AsStatusError(err); answered {
		// A registry may answer 500 to the chunks themselves.
		if last.chunked && refusal.Status == http.StatusInternalServerError {
			c.size = 0
		}
		return
	}
	c.breaks++
	switch {
	case last.chunked && last.offset == 0 && last.length <= max(minChunkSize, c.least):
		c.size = 0 // Even the shortest chunk breaks, so the length is not the cause.
	case c.breaks >= wholeAttempts:
		c.size = max(sent/2, minChunkSize)
	}
}

// explain adds to the error that ends an upload what has ruled out shorter requests.
func (c *chunking) explain(err error) error {
	refusal, answered := registry.AsStatusError(err)
	tooLong := answered && refusal.Status == http.StatusRequestEntityTooLarge
	switch {
	case c.refused && (tooLong || !answered):
		return fmt.Errorf("%w. The blob cannot be uploaded in one request, and the registry does not accept chunks", err)
	case tooLong && c.least > 0:
		return fmt.Errorf("%w. The registry accepts no chunk of less than %d bytes", err, c.least)
	}
	return err
}
