package transfer

import (
	"golang.org/x/sync/semaphore"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

const (
	// DefaultConcurrency is the number of large blobs that move at once.
	DefaultConcurrency = 16
	// smallConcurrency is the number of small pieces that move beside them. Those mostly wait for round trips, so more go together.
	smallConcurrency = 64
	smallSize        = 1 << 20
)

// slots bounds what a run does at once.
type slots struct {
	large, small, lookups *semaphore.Weighted
	// total is the most pieces that move at once.
	total int
}

// newSlots takes the user's concurrency, or 0. That number bounds all pieces together, and
// the look-ups too, for registries with a rate limit.
func newSlots(concurrency int) slots {
	if concurrency > 0 {
		all := semaphore.NewWeighted(int64(concurrency))
		return slots{large: all, small: all, lookups: all, total: concurrency}
	}
	return slots{
		large: semaphore.NewWeighted(DefaultConcurrency), small: semaphore.NewWeighted(smallConcurrency),
		lookups: semaphore.NewWeighted(smallConcurrency), total: DefaultConcurrency + smallConcurrency,
	}
}

func (s slots) of(p *blobstore.Piece) *semaphore.Weighted {
	if p.Size < smallSize {
		return s.small
	}
	return s.large
}
