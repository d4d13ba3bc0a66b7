// Package unpack decompresses layers, packages and indexes in bounded memory.
package unpack

import (
	"bufio"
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

// maxWindow is the memory that a compressed stream may ask for: twice that of xz -9, and as much as zstd --long.
const maxWindow = 128 << 20

const bufferSize = 128 << 10

// ErrWindow reports a stream that may be whole, but needs too much memory.
var ErrWindow = fmt.Errorf("it is compressed with a window larger than the limit of %d MiB", maxWindow>>20)

// Layer returns the tar stream of an image layer.
func Layer(blob io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReaderSize(blob, bufferSize)
	ext, err := LayerFormat(r)
	if err != nil {
		return nil, err
	}
	return Stream(r, ext)
}

// LayerFormat returns ".gz", ".zst", or "" for a plain tar, and consumes nothing. It goes by the content,
// as container runtimes do, since some tools write a wrong media type.
func LayerFormat(blob *bufio.Reader) (string, error) {
	const longestMagic = 4
	head, err := blob.Peek(longestMagic)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return ".gz", nil
	// A zstd stream may start with a skippable frame, as that of pzstd does.
	case string(head) == "\x28\xb5\x2f\xfd", len(head) == longestMagic && head[0]&0xf0 == 0x50 && string(head[1:]) == "\x2a\x4d\x18":
		return ".zst", nil
	}
	return "", nil
}

// Stream decompresses the format that a file extension such as ".gz" stands for. With any other extension it changes nothing.
func Stream(packed io.Reader, ext string) (io.ReadCloser, error) {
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
		return ErrWindow
	}
	return err
}
