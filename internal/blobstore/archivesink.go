package blobstore

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// partialSuffix marks the files of an archive that is being written.
const partialSuffix = ".partial"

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
	unlock, err := lockFile(ctx, path+".lock", opts.Waiting)
	if err != nil {
		return nil, explainDisk(err)
	}
	s := &archiveSink{path: path, opts: opts, unlock: unlock}
	s.old, err = openArchive(path, "")
	info, statErr := os.Stat(path)
	switch {
	case err == nil:
		err = s.old.checkReplaceable(ctx, opts.Name)
	case statErr == nil && info.Size() == 0, errors.Is(err, ErrDamaged), errors.Is(err, errParts):
		err = nil
	case statErr != nil && (len(readSums(path)) > 0 || lastPart(path) == 0):
		err = nil
	default:
		err = errors.New("it exists and is not a bundle, and would be lost: choose another name, or remove it first")
	}
	if err != nil {
		unlock()
		return nil, err
	}
	// What was split stays split, also when it is mended: its medium may take no larger file.
	if opts.PartSize == 0 && statErr != nil {
		s.opts.PartSize = earlierPartSize(path)
	}
	return s, nil
}

func (s *archiveSink) Existing() Source {
	if s.old == nil {
		return nil
	}
	return s.old
}

func (s *archiveSink) Holds(ctx context.Context, p *Piece) (bool, error) { return s.old.holds(ctx, p) }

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

// tarHeader returns one block: the GNU format needs no more, whatever the size.
func tarHeader(name string, size int64) []byte {
	var block bytes.Buffer
	// A buffer takes every write, and the names are short and plain.
	_ = tar.NewWriter(&block).WriteHeader(&tar.Header{
		Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: name, Size: size, Mode: fileMode, ModTime: time.Unix(0, 0),
	})
	return block.Bytes()
}

func tarPadding(size int64) []byte { return make([]byte, -size&(tarBlock-1)) }

func (s *archiveSink) Put(ctx context.Context, p *Piece, progress func(int64)) (Outcome, error) {
	offset, header := s.offsets[p.Digest], tarHeader(blobPath(p.Digest), p.Size)
	s.written.Store(p.Digest, true)
	if s.finishedEarlier(p, offset, header) {
		return Present, s.writeAt(offset+tarBlock+p.Size, tarPadding(p.Size))
	}
	at := s.out.at(offset+tarBlock, os.O_WRONLY|os.O_CREATE)
	if err := errors.Join(copyPiece(ctx, at, p, 0, progress), at.Close()); err != nil {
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
		return false, s.removeStale(false)
	}
	for _, p := range s.plan.Pieces {
		if _, done := s.written.Load(p.Digest); !done {
			if _, err := s.Put(ctx, &Piece{Descriptor: p.Plain(), From: s.old}, nil); err != nil {
				return false, fmt.Errorf("carrying %s over from the earlier archive: %w", p, err)
			}
		}
	}
	if err := s.writeAt(0, s.head); err != nil {
		return false, err
	}
	if err := s.writeAt(s.out.size-2*tarBlock, make([]byte, 2*tarBlock)); err != nil {
		return false, err
	}
	return true, explainDisk(s.publish())
}

// unchanged reports whether the archive that is there is the one that would be written.
func (s *archiveSink) unchanged() bool {
	for range s.written.Range {
		return false
	}
	old := s.old.files.(*archive) // with no earlier archive, every piece was written
	return bytes.Equal(s.old.raw, s.index) && old.broken == "" && old.parts.size == s.out.size &&
		old.parts.split == s.out.split && old.parts.partSize == s.out.partSize && old.parts.split == (len(old.parts.intact) > 0) && old.blameAll() == ""
}

// publish gives the files their names. For a split archive the first part
// comes last, so that until then a reader reports it missing.
func (s *archiveSink) publish() error {
	var sums strings.Builder
	for i, path := range s.out.paths {
		if err := seal(path, min(s.out.partSize, s.out.size-int64(i)*s.out.partSize)); err != nil {
			return err
		}
		if s.out.split {
			sum, err := sumFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%s  %s\n", sum.Encoded(), filepath.Base(partPath(s.path, i)))
		}
	}
	if s.out.split {
		if err := removeIfThere(partPath(s.path, 0)); err != nil {
			return err
		}
		if err := writeFile(s.path+sumsSuffix, s.path+sumsSuffix+partialSuffix, []byte(sums.String())); err != nil {
			return err
		}
	}
	for i := len(s.out.paths) - 1; i >= 0; i-- {
		if err := os.Rename(s.out.paths[i], strings.TrimSuffix(s.out.paths[i], partialSuffix)); err != nil {
			return err
		}
	}
	defer syncDir(filepath.Dir(s.path))
	return s.removeStale(true)
}

// seal cuts off what a longer, interrupted archive left in the file, and writes it to disk.
func seal(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Sync(), file.Close())
}

// removeStale removes partial files and, if the archive was replaced, what is left of its earlier form.
func (s *archiveSink) removeStale(replaced bool) error {
	stale := []string{s.path + partialSuffix}
	kept := 0
	if s.out.split {
		kept = len(s.out.paths)
	}
	// Numbered files are ours if they were read as the earlier archive, or belong to its list.
	ours := replaced && (len(readSums(s.path)) > 0 || s.old != nil && s.old.PartSize > 0)
	for i := range maxParts {
		if stale = append(stale, partPath(s.path, i)+partialSuffix); ours && i >= kept {
			stale = append(stale, partPath(s.path, i))
		}
	}
	if replaced && s.out.split {
		stale = append(stale, s.path)
	} else if ours {
		stale = append(stale, s.path+sumsSuffix)
	}
	for _, path := range stale {
		if err := removeIfThere(path); err != nil {
			return err
		}
	}
	return nil
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
