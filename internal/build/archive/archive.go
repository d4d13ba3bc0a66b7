// Package archive reads zip and tar files in place, and refuses hostile ones.
package archive

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
)

// Limits on an archive.
const (
	maxEntries = 200_000
	maxLinks   = 16
	maxName    = 4096
)

// CapabilityAttribute is the extended attribute that setcap writes, and CapabilityRecord is its name in a tar.
const (
	CapabilityAttribute = "security.capability"
	CapabilityRecord    = "SCHILY.xattr." + CapabilityAttribute
)

// ErrFormat reports a file that is not an archive of a known kind.
var ErrFormat = errors.New("not a zip, tar or gzipped tar file")

// File is an open archive file.
type File interface {
	io.ReaderAt
	io.Closer
}

// Entry is a regular file, a folder or a symbolic link.
type Entry struct {
	// Name is a clean relative path, separated by slashes.
	Name string
	// Type is 0, [fs.ModeDir] or [fs.ModeSymlink]; or [fs.ModeIrregular] for what cannot be read.
	Type fs.FileMode
	Size int64
	Link string
	// Capability is the file's [CapabilityAttribute], if it has one.
	Capability string
	// Open reads a regular file.
	Open func() (io.ReadCloser, error)
}

// Archive is the list of an archive's entries.
type Archive struct {
	entries map[string]Entry
	file    io.Closer
	format  format
}

// Open lists a zip or an uncompressed tar of the given size. The entries of a
// tar can still be read after Close, since they call open themselves.
func Open(open func() (File, error), size int64) (*Archive, error) {
	f, err := open()
	if err != nil {
		return nil, err
	}
	a := &Archive{entries: map[string]Entry{}, file: f, format: sniff(f)}
	switch a.format {
	case formatZip:
		err = a.listZip(f, size)
	case formatTar:
		err = a.listTar(io.NewSectionReader(f, 0, size), open)
	default:
		err = fmt.Errorf("%w, nor a makeself installer; a download may have saved a web page instead, so fetch it again", ErrFormat)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, zip.ErrFormat) || errors.Is(err, tar.ErrHeader) {
		err = fmt.Errorf("it is damaged or cut short (%w); fetch it again", err)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return a, nil
}

// IsTar tells a tar from a zip.
func (a *Archive) IsTar() bool { return a.format == formatTar }

// Close releases the archive's file.
func (a *Archive) Close() error { return a.file.Close() }

// Entries returns the entries in order of name.
func (a *Archive) Entries() []Entry {
	return slices.SortedFunc(maps.Values(a.entries), func(x, y Entry) int { return strings.Compare(x.Name, y.Name) })
}

// Lookup returns the entry called name, or what it links to within the archive.
func (a *Archive) Lookup(name string) (Entry, bool) {
	for range maxLinks {
		entry, ok := a.entries[path.Clean(name)]
		if !ok || entry.Type != fs.ModeSymlink {
			return entry, ok
		}
		if path.IsAbs(entry.Link) {
			break
		}
		name = path.Join(path.Dir(entry.Name), entry.Link)
	}
	return Entry{}, false
}

func (a *Archive) listZip(f File, size int64) error {
	z, err := zip.NewReader(f, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // add refuses such a path, and names the entry
		return err
	}
	z.RegisterDecompressor(zip.Deflate, newInflater)
	// The zip package holds each entry to its declared size, and entries that overlap each count in full.
	limit := expansion.NewLimit(size, expansion.Small)
	for _, file := range z.File {
		if err := limit.Take(int64(file.UncompressedSize64)); err != nil {
			return tooLarge(err)
		}
		if file.Flags&1 != 0 {
			return fmt.Errorf("entry %q is encrypted; pack the archive again without a password", file.Name)
		}
		// Some Windows tools separate folders with backslashes.
		name := strings.ReplaceAll(file.Name, `\`, "/")
		entry := Entry{Name: name, Type: file.Mode().Type(), Size: int64(file.UncompressedSize64), Open: file.Open}
		switch {
		case strings.HasSuffix(name, "/"):
			entry.Type = fs.ModeDir
		case entry.Type == fs.ModeSymlink:
			if entry.Link, err = readLink(file); err != nil {
				return fmt.Errorf("entry %q: %w", file.Name, err)
			}
		case entry.Type != 0 && entry.Type != fs.ModeDir:
			entry.Type = fs.ModeIrregular
		}
		if err := a.add(entry); err != nil {
			return err
		}
	}
	return nil
}

func readLink(file *zip.File) (string, error) {
	r, err := file.Open()
	if err != nil {
		return "", err
	}
	defer r.Close()
	target, err := io.ReadAll(io.LimitReader(r, maxName+1))
	return string(target), err
}

func (a *Archive) listTar(content *io.SectionReader, open func() (File, error)) error {
	for r := tar.NewReader(content); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // add refuses such a path, and names the entry
			return err
		}
		entry := Entry{Type: fs.ModeIrregular}
		switch {
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case header.Typeflag == tar.TypeDir:
			entry.Type = fs.ModeDir
		case header.Typeflag == tar.TypeSymlink:
			entry = Entry{Type: fs.ModeSymlink, Link: header.Linkname}
		case header.Typeflag == tar.TypeLink:
			var ok bool
			if entry, ok = a.entries[path.Clean(header.Linkname)]; !ok {
				return fmt.Errorf("entry %q is a hard link to %q, which is not in the archive", header.Name, header.Linkname)
			}
		case header.Typeflag == tar.TypeReg && !isSparse(header):
			offset, err := content.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			entry = Entry{Size: header.Size, Capability: header.PAXRecords[CapabilityRecord], Open: section(open, offset, header.Size)}
		}
		entry.Name = header.Name
		if err := a.add(entry); err != nil {
			return err
		}
	}
}

func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

func section(open func() (File, error), offset, size int64) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		f, err := open()
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(f, offset, size), f}, nil
	}
}

// add records an entry, and the folders above it that the archive leaves out. A later entry replaces an earlier one.
func (a *Archive) add(entry Entry) error {
	written := entry.Name
	entry.Name = path.Clean(written)
	switch {
	case len(written) > maxName || len(entry.Link) > maxName:
		return fmt.Errorf("entry %.60q has a name or a link of more than %d bytes", written, maxName)
	case path.IsAbs(written) || slices.Contains(strings.Split(written, "/"), ".."):
		return fmt.Errorf("entry %q leads outside the archive's root; do not trust this file", written)
	case entry.Type == fs.ModeSymlink && !path.IsAbs(entry.Link) && strings.HasPrefix(path.Join(path.Dir(entry.Name), entry.Link)+"/", "../"):
		return fmt.Errorf("entry %q is a link to %q, which leads outside the archive's root; do not trust this file", written, entry.Link)
	case entry.Name == ".":
		return nil
	case a.entries[entry.Name].Type == fs.ModeDir && entry.Type != fs.ModeDir:
		return fmt.Errorf("entry %q replaces a folder; do not trust this file", written)
	}
	a.entries[entry.Name] = entry
	for dir := path.Dir(entry.Name); dir != "."; dir = path.Dir(dir) {
		if above, ok := a.entries[dir]; ok && above.Type != fs.ModeDir {
			return fmt.Errorf("entry %q is under %q, which is not a folder; do not trust this file", written, dir)
		} else if ok {
			break
		}
		a.entries[dir] = Entry{Name: dir, Type: fs.ModeDir}
	}
	if len(a.entries) > maxEntries {
		return fmt.Errorf("it has more than the limit of %d entries", maxEntries)
	}
	return nil
}

func tooLarge(err error) error {
	return fmt.Errorf("%w; if you are sure that it is not a zip bomb, unpack it and name its files instead", err)
}
