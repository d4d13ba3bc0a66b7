package inputs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

// File is an input whose checksum has been taken: a regular file, or a folder with all that is in it.
type File struct {
	Match
	Digest digest.Digest
	Size   int64
	// Entries holds the input itself, under its Name, and then what a folder contains.
	Entries []archive.Entry
	// From is the URL that it was fetched from, with no login. It is empty for a file that was supplied.
	From string

	display string
	seen    map[string]fs.FileInfo
}

func (f *File) String() string { return f.display }

// Read lists an input and takes its checksum.
func (f *Finder) Read(ctx context.Context, m Match) (*File, error) {
	return f.files.Do(m.String()+"\x00"+m.Name, func() (*File, error) {
		file := &File{Match: m, display: m.String(), seen: map[string]fs.FileInfo{}}
		if err := m.checkSize(); err != nil {
			return nil, err
		}
		listing := digest.SHA256.Digester()
		err := fs.WalkDir(m.Folder.FS, m.Path, func(name string, d fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			inner := strings.TrimPrefix(name, m.Path)
			if m.Path == "." {
				inner = name
			}
			entry, sum, err := file.read(ctx, name, d.Type())
			entry.Name = path.Join(m.Name, inner)
			file.Entries = append(file.Entries, entry)
			file.Digest, file.Size = sum, file.Size+entry.Size
			fmt.Fprintf(listing.Hash(), "%q %q %s\n", inner, entry.Link, sum)
			return err
		})
		if err != nil {
			return nil, err
		}
		if file.Entries[0].Type == fs.ModeDir {
			file.Digest = listing.Digest()
		}
		return file, nil
	})
}

// checkSize applies the limits before anything is read, since a sparse file can claim any size.
func (m Match) checkSize() error {
	var files, size int64
	return fs.WalkDir(m.Folder.FS, m.Path, func(_ string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		files++
		size += min(info.Size(), maxInput+1)
		if files > maxFiles || size > maxInput {
			return fmt.Errorf("%s exceeds the limit of %d files or %d GiB for an input; is it the right one?", m, maxFiles, maxInput>>30)
		}
		return nil
	})
}

func (f *File) read(ctx context.Context, name string, kind fs.FileMode) (archive.Entry, digest.Digest, error) {
	switch kind {
	case fs.ModeDir:
		return archive.Entry{Type: kind}, "", nil
	case fs.ModeSymlink:
		// A link within a folder is copied as a link, so its target is never read.
		target, err := fs.ReadLink(f.Folder.FS, name)
		return archive.Entry{Type: kind, Link: target}, "", err
	}
	r, err := f.Folder.FS.Open(name)
	if err != nil {
		return archive.Entry{}, "", err
	}
	defer r.Close()
	if f.seen[name], err = r.Stat(); err != nil {
		return archive.Entry{}, "", err
	}
	capability, err := capabilityOf(r)
	if err != nil {
		return archive.Entry{}, "", err
	}
	sum, size, err := cache.Sum(ctx, r)
	open := func() (io.ReadCloser, error) { return f.Folder.FS.Open(name) }
	return archive.Entry{Size: size, Capability: capability, Open: open}, sum, err
}

// Unchanged fails if the input has been written to since its checksum was taken.
// The lock and the cache would then describe other bytes than the image has.
func (f *File) Unchanged() error {
	for name, before := range f.seen {
		now, err := fs.Stat(f.Folder.FS, name)
		if err != nil {
			return err
		}
		if now.Size() != before.Size() || f.Folder.Name != "" && !now.ModTime().Equal(before.ModTime()) {
			return fmt.Errorf("%s changed during the build; build again when it is complete", f.Folder.Display(name))
		}
	}
	return nil
}

// Archive opens an input as an archive. A gzipped tar, also one inside a makeself installer, is first unpacked into the cache.
func (f *Finder) Archive(ctx context.Context, m Match) (*archive.Archive, error) {
	info, err := fs.Stat(m.Folder.FS, m.Path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("it is a folder, and %w", archive.ErrFormat)
	}
	file, err := m.open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	installer := archive.IsMakeself(file)
	if !installer && !archive.IsGzip(file) {
		return archive.Open(m.open, info.Size())
	}
	packed, err := f.Read(ctx, m)
	if err != nil {
		return nil, err
	}
	blob, err := f.Cache.Memo(ctx, "gunzip "+packed.Digest.String(), func(w io.Writer) (err error) {
		gzipped := io.NewSectionReader(file, 0, info.Size())
		if installer {
			if gzipped, err = archive.Payload(ctx, file, info.Size()); err != nil {
				return err
			}
		}
		if err := archive.Gunzip(ctx, w, gzipped, gzipped.Size()); err != nil {
			return err
		}
		return packed.Unchanged()
	})
	if err != nil {
		return nil, err
	}
	return archive.Open(func() (archive.File, error) { return os.Open(blob.Path) }, blob.Size)
}

func (m Match) open() (archive.File, error) {
	file, err := m.Folder.FS.Open(m.Path)
	if err != nil {
		return nil, err
	}
	if file, ok := file.(archive.File); ok {
		return file, nil
	}
	file.Close()
	return nil, fmt.Errorf("%s cannot be read in place", m)
}

// fromCache presents a blob as the input called name. Its folder has no name, and its time is that of its last use.
func fromCache(name, display string, blob cache.Blob) *File {
	return &File{
		Match:   Match{name, Folder{FS: os.DirFS(filepath.Dir(blob.Path))}, filepath.Base(blob.Path)},
		Digest:  blob.Digest,
		Size:    blob.Size,
		Entries: []archive.Entry{{Name: name, Size: blob.Size, Open: func() (io.ReadCloser, error) { return os.Open(blob.Path) }}},
		display: display,
	}
}
