package blobstore

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
)

// Suffixes of the files that lie beside an archive while it is being written.
const (
	partialSuffix = ".partial"
	lockSuffix    = ".lock"
)

// maxFileWorkers bounds the blobs that are copied from one file to another at once, since a disk may have to seek between them.
const maxFileWorkers = 4

// archiveSink writes a tar file. All sizes are known beforehand, so each blob
// has its place from the start: blobs are written in parallel, the result is
// always the same, and a later run finds what an interrupted one finished.
type archiveSink struct {
	path   string
	opts   SinkOptions
	old    *Layout
	unlock func()

	plan  Plan
	index []byte
	// head is everything before the first blob.
	head    []byte
	out     *parts
	offsets map[digest.Digest]int64
	// written holds the digests that are in out.
	written sync.Map
}

func openArchiveSink(ctx context.Context, path string, opts SinkOptions) (*archiveSink, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file: name a .tar file or a folder")
	}
	unlock, err := lockFile(ctx, path+lockSuffix, opts.Waiting)
	if err != nil {
		return nil, explainDisk(err)
	}
	s := &archiveSink{path: path, opts: opts, unlock: unlock}
	if err := s.openOld(ctx); err != nil {
		unlock()
		return nil, err
	}
	return s, nil
}

// openOld finishes an interrupted replacement and opens the existing archive. It fails if replacing that would lose data.
func (s *archiveSink) openOld(ctx context.Context) (err error) {
	if err := resumeHandover(s.path); err != nil {
		return explainDisk(err)
	}
	if s.old, err = openReplaceable(ctx, s.path, s.opts); err != nil {
		return err
	}
	switch oneFile := exists(s.path); {
	case oneFile && s.opts.PartSize > 0:
		_, err = openReplaceable(ctx, partPath(s.path, 0), SinkOptions{Name: s.opts.Name}) // parts beside it are replaced too
	case !oneFile && s.opts.PartSize == 0:
		// Keep the part size on a repair: the medium may limit file sizes.
		s.opts.PartSize = earlierPartSize(s.path)
	}
	return err
}

func (s *archiveSink) Existing() Source {
	if s.old == nil {
		return nil
	}
	return s.old
}

func (s *archiveSink) Holds(ctx context.Context, p *Piece) (bool, error) {
	// An archive that is amended is its own source, so nothing could repair a blob. Commit hashes it as it carries it over.
	if s.opts.Amends != "" && s.old != nil && p.Data == nil {
		return s.old.Stat(ctx, p.Descriptor) == nil, ctx.Err()
	}
	return s.old.holds(ctx, p)
}

func (s *archiveSink) Close() { s.unlock() }

func (s *archiveSink) Begin(plan Plan) (err error) {
	s.plan = plan
	if s.index, err = plan.indexJSON(s.opts.Name); err != nil {
		return err
	}
	for _, file := range []struct {
		name string
		data []byte
	}{{ocispec.ImageLayoutFile, []byte(layoutMarker)}, {ocispec.ImageIndexFile, s.index}} {
		size := int64(len(file.data))
		s.head = append(append(append(s.head, tarHeader(file.name, size)...), file.data...), tarPadding(size)...)
	}
	size := int64(len(s.head))
	s.offsets = map[digest.Digest]int64{}
	for _, p := range plan.Pieces {
		if _, placed := s.offsets[p.Digest]; !placed {
			s.offsets[p.Digest] = size
			size += tarBlock + p.Size + int64(len(tarPadding(p.Size)))
		}
	}
	size += 2 * tarBlock

	s.out = &parts{size: size, partSize: size, paths: []string{s.path + partialSuffix}}
	if s.opts.PartSize > 0 {
		count := (size-1)/s.opts.PartSize + 1
		if count > maxParts {
			return fmt.Errorf("%d bytes make %d parts of that size, and the limit is %d: give a larger --split", size, count, maxParts)
		}
		s.out = &parts{size: size, partSize: min(s.opts.PartSize, size), split: true}
		for i := range int(count) {
			s.out.paths = append(s.out.paths, partPath(s.path, i)+partialSuffix)
		}
	}
	return nil
}

// tarHeader returns a file's header. In the GNU format that is one block, whatever the size of the file.
func tarHeader(name string, size int64) []byte {
	var block bytes.Buffer
	// A buffer takes every write, and the names are short and plain.
	_ = tar.NewWriter(&block).WriteHeader(&tar.Header{
		Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: name, Size: size, Mode: fileMode, ModTime: time.Unix(0, 0),
	})
	return block.Bytes()
}

func tarPadding(size int64) []byte { return make([]byte, -size&(tarBlock-1)) }

func (s *archiveSink) Put(_ context.Context, p *Piece, content io.ReadSeeker) (Outcome, error) {
	offset, header := s.offsets[p.Digest], tarHeader(blobPath(p.Digest), p.Size)
	s.written.Store(p.Digest, true)
	if s.finishedEarlier(p, offset, header) {
		return Present, s.writeAt(offset+tarBlock+p.Size, tarPadding(p.Size))
	}
	at := s.out.at(offset+tarBlock, os.O_WRONLY|os.O_CREATE)
	if err := errors.Join(copyContent(at, content, p.Size), at.Close()); err != nil {
		return Copied, explainDisk(err)
	}
	if err := s.writeAt(offset+tarBlock+p.Size, tarPadding(p.Size)); err != nil {
		return Copied, err
	}
	// The header comes last, as the mark of a finished blob.
	return Copied, s.writeAt(offset, header)
}

func (s *archiveSink) finishedEarlier(p *Piece, offset int64, header []byte) bool {
	at := s.out.at(offset, os.O_RDONLY)
	defer at.Close()
	found := make([]byte, tarBlock)
	if _, err := io.ReadFull(at, found); err != nil || !bytes.Equal(found, header) {
		return false
	}
	sum, err := digest.FromReader(io.LimitReader(at, p.Size))
	return err == nil && sum == p.Digest
}

func (s *archiveSink) writeAt(offset int64, data []byte) error {
	at := s.out.at(offset, os.O_WRONLY|os.O_CREATE)
	_, err := at.Write(data)
	return explainDisk(errors.Join(err, at.Close()))
}

func (s *archiveSink) Commit(ctx context.Context) (bool, error) {
	if s.unchanged() {
		return false, removePartials(s.path)
	}
	if err := s.carryOver(ctx); err != nil {
		return false, err
	}
	if err := s.writeAt(0, s.head); err != nil {
		return false, err
	}
	if err := s.writeAt(s.out.size-2*tarBlock, make([]byte, 2*tarBlock)); err != nil {
		return false, err
	}
	return true, explainDisk(s.publish())
}

// carryOver copies the pieces that were not written from the earlier archive. Hashing bounds that, so each core takes one.
func (s *archiveSink) carryOver(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxFileWorkers))
	for _, p := range s.plan.Pieces {
		if _, done := s.written.LoadOrStore(p.Digest, true); done {
			continue
		}
		group.Go(func() error {
			content := stored(s.old, p.Descriptor).Reader(ctx, nil)
			_, err := s.Put(ctx, p, content)
			switch err = errors.Join(err, content.Close()); {
			case IsLoss(err):
				return fmt.Errorf("copying %s from the earlier archive: %w; run `kubectl accel mirror` from a complete copy to repair it",
					p, err)
			case err != nil:
				return fmt.Errorf("copying %s from the earlier archive: %w", p, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// unchanged reports whether the archive that is there is the one that would be written.
func (s *archiveSink) unchanged() bool {
	for range s.written.Range {
		return false
	}
	old := s.old.files.(*archive) // with no earlier archive, every piece was written
	sameShape := old.parts.size == s.out.size && old.parts.split == s.out.split && old.parts.partSize == s.out.partSize
	hasSums := len(old.parts.intact) > 0
	return bytes.Equal(s.old.raw, s.index) && sameShape && hasSums == s.out.split && old.broken == "" && old.nameAnyDamagedParts() == ""
}

// publish puts the new archive in the place of the old one.
func (s *archiveSink) publish() error {
	set := &partSet{paths: s.out.paths}
	for i, path := range s.out.paths {
		if err := truncateAndSync(path, min(s.out.partSize, s.out.size-int64(i)*s.out.partSize)); err != nil {
			return err
		}
		if s.out.split {
			sum, err := sumFile(path)
			if err != nil {
				return err
			}
			set.sums = append(set.sums, sum)
		}
	}
	if s.out.split {
		return set.handOver(s.path)
	}
	if !exists(s.path) {
		// If the old archive is a single part, give it the file's name first. One rename then replaces it and leaves no part behind.
		if len(readSums(s.path)) > 0 {
			if err := os.Remove(s.path + sumsSuffix); err != nil {
				return err
			}
		}
		if err := unlessAbsent(os.Rename(partPath(s.path, 0), s.path)); err != nil {
			return err
		}
	}
	if err := os.Rename(s.out.paths[0], s.path); err != nil {
		return err
	}
	syncDir(filepath.Dir(s.path))
	return removePartials(s.path)
}

// truncateAndSync cuts off what a longer, interrupted archive left in the file, and writes it to disk.
func truncateAndSync(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Sync(), file.Close())
}
