// Package expansion bounds what packed input may unpack to.
package expansion

import (
	"fmt"
	"io"
)

// Deflate can expand data a thousandfold, and xz and zstd far more; programs expand about fourfold.
const ratio = 200

// The allowances that any input gets on top of the ratio, however small it is.
const (
	// Small is for an archive or an index.
	Small = 64 << 20
	// Large is for a file system, which may hold empty logs and many names for one program.
	Large = 1 << 30
)

// Limit is what is left of the bytes that some input may expand to.
type Limit struct{ packed, free, used int64 }

// NewLimit returns the limit for input of the given size. free is [Small] or [Large].
func NewLimit(packed, free int64) *Limit { return &Limit{packed: packed, free: free} }

// Error reports input that passes its [Limit].
type Error struct{ packed, free int64 }

func (e Error) Error() string {
	return fmt.Sprintf("its %d bytes expand past the limit of %d times that plus %d MiB", e.packed, ratio, e.free>>20)
}

// Admit fails if size more bytes would exceed the limit. It also fails for a negative size, which has overflowed.
func (l *Limit) Admit(size int64) error {
	if size < 0 || size > l.free+ratio*l.packed-l.used {
		return Error{l.packed, l.free}
	}
	return nil
}

// Take is Admit, and counts the bytes.
func (l *Limit) Take(size int64) error {
	err := l.Admit(size)
	if err == nil {
		l.used += size
	}
	return err
}

// Used returns the bytes that have been counted.
func (l *Limit) Used() int64 { return l.used }

// Reader counts all that is read from r, and fails once that exceeds the limit.
func (l *Limit) Reader(r io.Reader) io.Reader { return reader{l, r} }

type reader struct {
	limit *Limit
	r     io.Reader
}

func (r reader) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	if over := r.limit.Take(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}
