package catalog

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
)

// Names by which a layer removes a file, or all that lower layers have in a folder.
const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// layer is what one layer has, and what it does to the layers below.
type layer struct {
	Files []File
	// Covers is sorted. It has a [cover] for each path that the layer replaces or removes.
	Covers []uint64
	// Broken is set if the layer was not read to its end.
	Broken bool
}

// cover stands for a file at path p, or for everything inside a folder if p ends in a slash.
// It is a hash because a layer may have millions of paths.
func cover(p string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(p))
	return h.Sum64()
}

// entryPath returns the absolute path for the name of an entry. It escapes each byte that is not UTF-8,
// since JSON would replace such a byte, and a later layer's whiteout would then miss the file.
func entryPath(name string) string {
	p := path.Clean("/" + name)
	if utf8.ValidString(p) {
		return p
	}
	var escaped []byte
	for len(p) > 0 {
		r, size := utf8.DecodeRuneInString(p)
		if r == utf8.RuneError && size == 1 {
			escaped = fmt.Appendf(escaped, `\x%02x`, p[0])
		} else {
			escaped = append(escaped, p[:size]...)
		}
		p = p[size:]
	}
	return string(escaped)
}

// hides reports whether the layer replaces or removes the file that a lower layer has at p.
func (l *layer) hides(p string) bool {
	for end := 1; end <= len(p); end++ {
		if end == len(p) || p[end-1] == '/' {
			if _, found := slices.BinarySearch(l.Covers, cover(p[:end])); found {
				return true
			}
		}
	}
	return false
}

// layerReader reads one tar stream.
type layerReader struct {
	files   *fileReader
	found   map[string]File
	covers  []uint64
	owned   ownedPaths
	weight  int
	entries int
	// written has a [cover] for each file and link so far.
	written map[uint64]bool
}

// readLayer fails only if the scratch folder or the context does.
func readLayer(ctx context.Context, stream io.Reader, limit *expansion.Limit, tempDir func() (string, error)) (layer, error) {
	r := &layerReader{files: &fileReader{limit: limit, tempDir: tempDir}, found: map[string]File{}, written: map[uint64]bool{}}
	defer r.files.close()
	whole := r.read(ctx, tar.NewReader(limit.Reader(bufio.NewReaderSize(stream, bufferSize))))
	if err := errors.Join(r.files.failure, ctx.Err()); err != nil {
		return layer{}, err
	}
	slices.Sort(r.covers)
	files := slices.SortedFunc(maps.Values(r.found), byPath)
	// A package accounts for the programs that it installs in this layer. The same path in another layer may have other content.
	if slices.ContainsFunc(files, func(f File) bool { return f.Installed != nil }) {
		slices.Sort(r.owned)
		files = slices.DeleteFunc(files, func(f File) bool {
			_, owned := slices.BinarySearch(r.owned, ownedKey(f.Path))
			return owned && f.Unread == notGo
		})
	}
	return layer{Files: files, Covers: slices.Compact(r.covers), Broken: !whole}, nil
}

func byPath(a, b File) int { return strings.Compare(a.Path, b.Path) }

// read reports whether it reached the end of the stream.
func (r *layerReader) read(ctx context.Context, entries *tar.Reader) bool {
	for ctx.Err() == nil && r.files.failure == nil {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return true
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // Like a runtime, keep such a path under the root.
			return false
		}
		if r.entries++; r.entries > maxEntries || len(header.Name) > maxPath || r.files.limit.Admit(header.Size) != nil {
			return false
		}
		if header.Typeflag != tar.TypeXGlobalHeader && !r.entry(ctx, header, entries) {
			return false
		}
	}
	return false
}

// entry reports whether there is room for what the entry holds.
func (r *layerReader) entry(ctx context.Context, header *tar.Header, content io.Reader) bool {
	p := entryPath(header.Name)
	dir, name := path.Split(p)
	if name == opaqueWhiteout {
		r.covers = append(r.covers, cover(dir))
		return true
	}
	if removed, ok := strings.CutPrefix(name, whiteout); ok {
		r.covers = append(r.covers, cover(dir+removed), cover(dir+removed+"/"))
		return true
	}
	if name == "" || strings.Contains(dir, "/"+whiteout) {
		return true
	}
	delete(r.found, p)
	r.covers = append(r.covers, cover(p))
	if header.Typeflag == tar.TypeDir {
		return true
	}
	r.covers = append(r.covers, cover(p+"/"))

	var file File
	var found bool
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		// The content counts against the limit a second time, since a sparse file is larger than its part of the stream.
		file, found = r.files.read(ctx, p, header.Size, r.files.limit.Reader(content))
		r.owned, file.Owned = append(r.owned, file.Owned[:min(len(file.Owned), maxEntries-len(r.owned))]...), nil
	case tar.TypeLink:
		file, found = r.hardLink(p, entryPath(header.Linkname))
	}
	r.written[cover(p)] = true
	if !found && isDatabase(p) && header.Linkname != "" {
		file, found = File{Unread: linkedDatabase}, true
	}
	if !found {
		return true
	}
	file.Path = p
	if r.weight += file.weight(); r.weight > maxFound {
		return false
	}
	r.found[p] = file
	return true
}

// hardLink returns what a link at p shares with its target.
func (r *layerReader) hardLink(p, target string) (File, bool) {
	switch {
	case isDatabase(p) != isDatabase(target): // A backup such as status-old does not say what is installed.
		return File{}, false
	case r.written[cover(target)] || isDatabase(p):
		file, found := r.found[target]
		return file, found
	}
	return File{Link: target}, true
}

// resolveLinks returns the layer's files, with each [File.Link] replaced by what the lower layers have there.
func (l *layer) resolveLinks(below map[string]File) (files []File) {
	for _, file := range l.Files {
		if file.Link == "" {
			files = append(files, file)
		} else if target, ok := below[file.Link]; ok {
			target.Path = file.Path
			files = append(files, target)
		}
	}
	return files
}
