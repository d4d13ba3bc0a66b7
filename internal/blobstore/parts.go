package blobstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/textfile"
)

const (
	// maxParts keeps the numbers at three digits, so that a shell lists the parts in order.
	maxParts = 999
	// sumsSuffix names the list of a split archive's parts, in the format of sha256sum.
	sumsSuffix  = ".sha256"
	maxSumsSize = 1 << 20
)

// errParts is a split archive that is incomplete.
var errParts = errors.New("the archive is incomplete")

// parts is one run of bytes that is kept in one file or in several of equal size.
type parts struct {
	paths    []string
	partSize int64
	size     int64
	split    bool
	// intact tells whether each part matches its checksum; it is empty if there is no list.
	intact []func() bool
}

func partPath(archive string, i int) string { return fmt.Sprintf("%s.%03d", archive, i+1) }

// findParts finds the archive that path names, in one file or in numbered parts.
func findParts(path string) (*parts, error) {
	archive, _ := ArchivePath(path)
	if info, err := os.Stat(archive); err == nil && path == archive {
		if !info.Mode().IsRegular() {
			return nil, errors.New("it is not a regular file; an archive is read in place, so it cannot come through a pipe")
		}
		return &parts{paths: []string{archive}, partSize: max(info.Size(), 1), size: info.Size()}, nil
	}
	sums := readSums(archive)
	count := len(sums)
	if count == 0 {
		count = lastPart(archive)
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: there is no such file", ErrNotFound)
	}
	p := &parts{split: true, partSize: 1}
	sizes := make([]int64, count)
	for i := range count {
		p.paths = append(p.paths, partPath(archive, i))
		if info, err := os.Stat(p.paths[i]); err == nil && info.Mode().IsRegular() {
			sizes[i] = info.Size()
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		p.partSize, p.size = max(p.partSize, sizes[i]), p.size+sizes[i]
	}
	for i, sum := range sums {
		p.intact = append(p.intact, sync.OnceValue(func() bool {
			got, err := sumFile(p.paths[i])
			return err == nil && got == sum
		}))
	}
	return p, p.checkSizes(sizes)
}

func (p *parts) checkSizes(sizes []int64) error {
	// The first part is missing for as long as a new archive's parts get their names.
	if _, err := os.Stat(p.paths[0] + partialSuffix); err == nil && sizes[0] == 0 {
		return fmt.Errorf("%w: writing it was interrupted; run that command again or, if it was sign, take %s off the name of each file beside it", errParts, partialSuffix)
	}
	var faults []string
	for i, size := range sizes {
		name := filepath.Base(p.paths[i])
		switch {
		case size == 0:
			faults = append(faults, name+" is missing")
		case size == p.partSize || i == len(sizes)-1:
		case len(p.intact) > 0 && p.intact[i]():
			// This one is right, so another is too long.
			return fmt.Errorf("%w%s", errParts, p.blame(0, p.partSize*int64(len(sizes))))
		default:
			faults = append(faults, fmt.Sprintf("%s has %d of %d bytes", name, size, p.partSize))
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("%w: %s; copy that again, next to the other parts", errParts, strings.Join(faults, ", "))
	}
	return nil
}

// lastPart returns the highest number among the parts that are there.
func lastPart(archive string) int {
	entries, _ := os.ReadDir(filepath.Dir(archive)) // no folder, no parts
	last := 0
	for _, entry := range entries {
		var number int
		rest, _ := strings.CutPrefix(entry.Name(), filepath.Base(archive))
		if _, err := fmt.Sscanf(rest, ".%d", &number); err == nil && number <= maxParts && entry.Name() == filepath.Base(partPath(archive, number-1)) {
			last = max(last, number)
		}
	}
	return last
}

// readSums returns the parts' checksums, or none if the list is absent or is not one.
// The names in it are not used, so the parts can be renamed.
func readSums(archive string) []digest.Digest {
	if info, err := os.Stat(archive + sumsSuffix); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := textfile.Read(archive+sumsSuffix, maxSumsSize)
	if err != nil {
		return nil
	}
	var sums []digest.Digest
	for line := range strings.Lines(strings.TrimSpace(string(data))) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if digest.SHA256.Validate(sum) != nil || !strings.HasSuffix(name, partPath("", len(sums))) || len(sums) == maxParts {
			return nil
		}
		sums = append(sums, digest.NewDigestFromEncoded(digest.SHA256, sum))
	}
	return sums
}

func sumFile(path string) (digest.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return digest.FromReader(file)
}

// blame returns a clause that names the damaged parts among those that hold a range of bytes.
func (p *parts) blame(offset, length int64) string {
	var names []string
	for i := int(offset / p.partSize); p.split && i < len(p.paths) && int64(i)*p.partSize < offset+length; i++ {
		if len(p.intact) == 0 || !p.intact[i]() {
			names = append(names, filepath.Base(p.paths[i]))
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case len(p.intact) == 0:
		return "; it lies in " + strings.Join(names, ", ")
	default:
		return "; the checksum fails for " + strings.Join(names, ", ") + ": copy that again"
	}
}

// at returns a cursor that opens the parts with flag as it comes to them.
func (p *parts) at(offset int64, flag int) *cursor {
	return &cursor{parts: p, offset: offset, flag: flag}
}

// cursor reads, writes and seeks across the parts, with one file open at a time.
type cursor struct {
	parts  *parts
	flag   int
	offset int64
	file   *os.File
	index  int
}

// window opens the part under the cursor, and cuts b to what that part has room for.
func (c *cursor) window(b []byte) (cut []byte, within int64, err error) {
	if c.offset >= c.parts.size {
		return nil, 0, io.EOF
	}
	index, within := int(c.offset/c.parts.partSize), c.offset%c.parts.partSize
	if c.file == nil || index != c.index {
		if err := c.Close(); err != nil {
			return nil, 0, err
		}
		if c.file, err = os.OpenFile(c.parts.paths[index], c.flag, fileMode); err != nil {
			return nil, 0, err
		}
		c.index = index
	}
	return b[:min(int64(len(b)), c.parts.partSize-within, c.parts.size-c.offset)], within, nil
}

func (c *cursor) Read(b []byte) (int, error) {
	b, within, err := c.window(b)
	if err != nil {
		return 0, err
	}
	n, err := c.file.ReadAt(b, within)
	c.offset += int64(n)
	return n, err
}

func (c *cursor) Write(b []byte) (written int, err error) {
	for written < len(b) {
		cut, within, err := c.window(b[written:])
		if err != nil {
			return written, err
		}
		n, err := c.file.WriteAt(cut, within)
		c.offset += int64(n)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Seek serves archive/tar, which only skips forwards.
func (c *cursor) Seek(offset int64, whence int) (int64, error) {
	if whence != io.SeekCurrent || offset < 0 || c.offset+offset < 0 {
		return c.offset, errors.ErrUnsupported
	}
	c.offset += offset
	return c.offset, nil
}

func (c *cursor) Close() error {
	file := c.file
	if c.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// earlierPartSize returns the size of the parts that an archive has, whole or not. It is 0 if there are fewer than two.
func earlierPartSize(archive string) (size int64) {
	count := max(len(readSums(archive)), lastPart(archive))
	for i := 0; count > 1 && i < count; i++ {
		if info, err := os.Stat(partPath(archive, i)); err == nil {
			size = max(size, info.Size())
		}
	}
	return size
}
