package pkgrepo

import (
	"bytes"
	"fmt"
	"io"
)

// Limits on the indexes of one system. Debian's main component takes about 50 MB, for 65,000 packages.
const (
	maxIndexSize = 2 << 30
	maxListed    = 500_000
	maxRelations = 5_000_000
)

// Limits on what describes one package. A kernel's list of 25,000 symbols must fit.
const (
	maxEntrySize = 8 << 20
	// The library copies a field once for each of its lines.
	maxStanzaSize  = 1 << 20
	maxStanzaLines = 5000
)

// limitError reports a file that may be whole, but passes a limit.
type limitError string

func (e limitError) Error() string { return string(e) }

// entryReader bounds each entry of an index, which its parser holds in memory whole.
type entryReader struct {
	r                 io.Reader
	maxSize, maxLines int
	size, lines       int
}

func newStanzaReader(r io.Reader) *entryReader {
	return &entryReader{r: r, maxSize: maxStanzaSize, maxLines: maxStanzaLines}
}

// next starts the count for another entry.
func (e *entryReader) next() { e.size, e.lines = 0, 0 }

func (e *entryReader) Read(p []byte) (int, error) {
	switch {
	case e.size > e.maxSize:
		return 0, limitError(fmt.Sprintf("an entry is larger than the limit of %d MiB", e.maxSize>>20))
	case e.lines > e.maxLines:
		return 0, limitError(fmt.Sprintf("an entry has more than the limit of %d lines", e.maxLines))
	}
	n, err := e.r.Read(p)
	e.size += n
	e.lines += bytes.Count(p[:n], []byte("\n"))
	return n, err
}
