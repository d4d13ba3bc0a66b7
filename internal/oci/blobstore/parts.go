package blobstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

const (
	// maxParts keeps the numbers at three digits, so that a shell lists the parts in order.
	maxParts = 999
	// sumsSuffix names the list of a split archive's parts, in the format of sha256sum.
	sumsSuffix  = ".sha256"
	maxSumsSize = 1 << 20
)

var (
	// errParts is a split archive that is incomplete.
	errParts  = errors.New("the archive is incomplete")
	errNoFile = fmt.Errorf("%w: there is no such file", ErrNotFound)
)

// parts is an archive's bytes, kept in one file or in several of equal size. Only the last may be shorter.
type parts struct {
	paths    []string
	partSize int64
	size     int64
	split    bool
	// intact tells whether each part matches its checksum; it is empty if there is no list.
	intact []func() bool
}

func partPath(archive string, i int) string { return fmt.Sprintf("%s.%03d", archive, i+1) }

// partNumber returns the number in a part's suffix, which counts from 1, or 0 for any other text.
func partNumber(suffix string) int {
	number, err := strconv.Atoi(strings.TrimPrefix(suffix, "."))
	if err != nil || number < 1 || number > maxParts || suffix != partPath("", number-1) {
		return 0
	}
	return number
}

func wholeFile(path string, size int64) *parts {
	return &parts{paths: []string{path}, partSize: max(size, 1), size: size}
}

// partSet is the files of a split archive, with their checksums if there is a list.
type partSet struct {
	paths []string
	sums  []digest.Digest
}

// namedParts returns the parts that an archive should have under their own names.
func namedParts(archive string) *partSet {
	set := &partSet{sums: readSums(archive)}
	count := len(set.sums)
	if count == 0 {
		count = lastPart(archive)
	}
	for i := range count {
		set.paths = append(set.paths, partPath(archive, i))
	}
	return set
}

// findParts finds the archive that path names, in one file or in numbered parts.
func findParts(path string) (*parts, error) {
	archive, _ := ArchivePath(path)
	if info, err := os.Stat(archive); err == nil && path == archive {
		if !info.Mode().IsRegular() {
			return nil, errors.New("it is not a regular file; an archive is read in place, so it cannot come through a pipe")
		}
		return wholeFile(archive, info.Size()), nil
	}
	set, err := findHandover(archive)
	if err != nil {
		return nil, err
	} else if set == nil {
		set = namedParts(archive)
	}
	if len(set.paths) == 0 {
		return nil, errNoFile
	}
	return set.measure()
}

// measure returns the set as one run of bytes, unless a part is missing or has the wrong size.
func (set *partSet) measure() (*parts, error) {
	p := &parts{paths: set.paths, split: true, partSize: 1}
	sizes := make([]int64, len(p.paths))
	for i := range p.paths {
		if info, err := os.Stat(p.paths[i]); err == nil && info.Mode().IsRegular() {
			sizes[i] = info.Size()
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		p.partSize, p.size = max(p.partSize, sizes[i]), p.size+sizes[i]
	}
	for i, sum := range set.sums {
		p.intact = append(p.intact, sync.OnceValue(func() bool {
			got, err := sumFile(p.paths[i])
			return err == nil && got == sum
		}))
	}
	return p, p.checkSizes(sizes)
}

func (p *parts) checkSizes(sizes []int64) error {
	var faults []string
	for i, size := range sizes {
		name := filepath.Base(p.paths[i])
		switch {
		case size == 0:
			faults = append(faults, name+" is missing")
		case size == p.partSize || i == len(sizes)-1:
		case len(p.intact) > 0 && p.intact[i]():
			// This part matches its checksum, so the size to expect is wrong: another part is too long.
			return fmt.Errorf("%w%s", errParts, p.nameDamagedParts(0, p.partSize*int64(len(sizes))))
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
		if suffix, ok := strings.CutPrefix(entry.Name(), filepath.Base(archive)); ok {
			last = max(last, partNumber(suffix))
		}
	}
	return last
}

// readSums returns the parts' checksums. The parts can be read without them, so a list that cannot be read counts as none.
func readSums(archive string) []digest.Digest {
	sums, _ := readList(archive + sumsSuffix)
	return sums
}

// readList returns the checksums in a list of parts, or none if the file is absent or is no such list.
// The names in it are not used, so the parts can be renamed.
func readList(path string) ([]digest.Digest, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, unlessAbsent(err)
	}
	data, err := textfile.Read(path, maxSumsSize)
	if isDiskError(err) {
		return nil, unlessAbsent(err)
	}
	var sums []digest.Digest
	for line := range strings.Lines(strings.TrimSpace(string(data))) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if digest.SHA256.Validate(sum) != nil || !strings.HasSuffix(name, partPath("", len(sums))) || len(sums) == maxParts {
			return nil, nil
		}
		sums = append(sums, digest.NewDigestFromEncoded(digest.SHA256, sum))
	}
	return sums, nil
}

func sumFile(path string) (digest.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return digest.FromReader(file)
}

// nameDamagedParts returns a clause that names the damaged parts among those that hold a range of bytes.
func (p *parts) nameDamagedParts(offset, length int64) string {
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
		return "; it is in " + strings.Join(names, ", ")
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
		written += n
		if err != nil {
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
	c.file = nil
	if file == nil {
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
