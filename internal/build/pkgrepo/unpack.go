package pkgrepo

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz/lzma"
	"github.com/xi2/xz"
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

// maxWindow is the memory that a compressed stream may ask for: twice that of xz -9, and as much as zstd --long.
const maxWindow = 128 << 20

func unpack(packed io.Reader, ext string) (io.ReadCloser, error) {
	switch ext {
	case ".gz":
		return gzip.NewReader(packed)
	case ".bz2":
		return io.NopCloser(bzip2.NewReader(packed)), nil
	case ".xz":
		// Of the two libraries, only this one can limit the window.
		reader, err := xz.NewReader(packed, maxWindow)
		return io.NopCloser(windowed{reader}), nameWindow(err)
	case ".lzma":
		reader, err := lzma.ReaderConfig{DictCap: maxWindow}.NewReader(packed)
		return io.NopCloser(reader), nameWindow(err)
	case ".zst":
		reader, err := zstd.NewReader(packed, zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{windowed{reader}, reader.IOReadCloser()}, nil
	}
	return io.NopCloser(packed), nil
}

// windowed rewords the error of a stream that needs more than [maxWindow], so that it names the limit.
type windowed struct{ r io.Reader }

func (w windowed) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	return n, nameWindow(err)
}

func nameWindow(err error) error {
	if errors.Is(err, xz.ErrMemlimit) || errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) ||
		errors.As(err, new(*lzma.ErrDictSize)) {
		return limitError(fmt.Sprintf("it is compressed with a window larger than the limit of %d MiB", maxWindow>>20))
	}
	return err
}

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
