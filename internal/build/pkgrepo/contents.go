package pkgrepo

import (
	"errors"
	"io"

	"github.com/cavaliergopher/cpio"
	"github.com/sassoftware/go-rpmutils"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

// Visitor is given each entry that a package installs. An entry that is not a plain file has no content.
type Visitor func(name string, size int64, content io.Reader) error

// ReadRPM visits the files of an RPM package, and returns its header. The library's own reader of the payload has no limits.
func ReadRPM(file *io.SectionReader, visit Visitor) (*rpmutils.RpmHeader, error) {
	if err := checkRPMSizes(file); err != nil {
		return nil, err
	}
	header, err := rpmutils.ReadHeader(file)
	if err != nil {
		return nil, err
	}
	compressor, _ := header.GetString(rpmutils.PAYLOADCOMPRESSOR) // A payload that is not compressed has no such tag.
	extensions := map[string]string{"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "lzma": ".lzma", "zstd": ".zst"}
	stream, err := unpack.Stream(file, extensions[compressor])
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for entries := cpio.NewReader(expansion.NewLimit(file.Size(), expansion.Large).Reader(stream)); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return header, nil
		}
		if err == nil {
			err = visit(entry.Name, entry.Size, entries)
		}
		if err != nil {
			return nil, err
		}
	}
}
