package layer

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

// Names by which a layer removes a file, or all that lower layers have in a folder.
const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Limits on a base image.
const (
	maxBaseEntries = 2_000_000
	maxAccountFile = 4 << 20
	maxPath        = 4096
)

// ReadBase returns the file system that layers make up. Of its files' content it keeps only the accounts.
func ReadBase(ctx context.Context, layers []Layer) (*Tree, error) {
	var packed int64
	counted := map[v1.Hash]bool{}
	for _, l := range layers {
		if !counted[l.Descriptor.Digest] {
			counted[l.Descriptor.Digest] = true
			packed += l.Descriptor.Size
		}
	}
	t, limit := NewTree(), expansion.NewLimit(packed, expansion.Large)
	for i, l := range layers {
		err := t.apply(ctx, l, i+1, limit)
		if errors.As(err, new(expansion.Error)) {
			return nil, fmt.Errorf("%w; choose another base", err)
		}
		if err != nil {
			return nil, fmt.Errorf("reading layer %s: %w", l.Descriptor.Digest, err)
		}
	}
	return t, nil
}

func (t *Tree) apply(ctx context.Context, l Layer, depth int, limit *expansion.Limit) (err error) {
	blob, err := l.Open()
	if err != nil {
		return err
	}
	defer blob.Close()
	stream, err := unpack.Layer(blob)
	if err != nil {
		return err
	}
	defer stream.Close()
	content := limit.Reader(stream)
	if l.scanner != nil {
		blob := ocispec.Descriptor{Digest: digest.Digest(l.Descriptor.Digest.String()), Size: l.Descriptor.Size}
		tap, done := l.scanner.Tap(ctx, blob)
		defer func() { done(blob, err) }()
		content = io.TeeReader(content, tap)
	}
	// Plain files share one node, since a base may have millions and only their existence matters.
	plain := &node{kind: tar.TypeReg, depth: depth}
	for r := tar.NewReader(bufio.NewReaderSize(content, 64<<10)); ctx.Err() == nil; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // Like a runtime, keep such a path under the root.
			return err
		}
		if t.size++; t.size > maxBaseEntries || len(header.Name) > maxPath || len(header.Linkname) > maxPath {
			return fmt.Errorf("the image exceeds the limit of %d files, or of %d bytes in a path", maxBaseEntries, maxPath)
		}
		if err := limit.Admit(header.Size); err != nil {
			return err
		}
		if err := t.applyEntry(header, r, plain); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *Tree) applyEntry(header *tar.Header, content io.Reader, plain *node) error {
	p := path.Clean("/" + header.Name)
	above, name := path.Split(p)
	if name == "" || header.Typeflag == tar.TypeXGlobalHeader || strings.Contains(above, "/"+whiteout) {
		return nil
	}
	dir, err := t.folder(above, func(n *node) { n.depth = plain.depth })
	if err != nil {
		if strings.HasPrefix(name, whiteout) {
			return nil // The folder is gone already, and with it what this entry removes.
		}
		return err
	}
	name = strings.Clone(name) // A substring would keep the whole path in memory.
	owner := Owner{Mode: header.Mode & 0o7777, UID: header.Uid, GID: header.Gid}
	old := dir.children[name]
	switch {
	case name == opaqueWhiteout:
		dir.dropBelow(plain.depth)
	case strings.HasPrefix(name, whiteout):
		if gone := dir.children[name[len(whiteout):]]; gone != nil && gone.depth < plain.depth {
			delete(dir.children, name[len(whiteout):])
		}
	case header.Typeflag == tar.TypeDir:
		if old == nil || old.kind != tar.TypeDir {
			dir.children[name] = newDir(owner)
		}
		dir.children[name].owner, dir.children[name].depth = owner, plain.depth
	case header.Typeflag == tar.TypeSymlink:
		dir.children[name] = &node{kind: tar.TypeSymlink, link: header.Linkname, depth: plain.depth}
	case header.Typeflag == tar.TypeReg && header.Size <= maxAccountFile && slices.Contains([]string{passwdFile, groupFile, shadowFile}, p):
		text, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		file := textFile(p, string(text))
		dir.children[name] = &node{kind: tar.TypeReg, owner: owner, file: &file, depth: plain.depth}
	default:
		dir.children[name] = plain
	}
	return nil
}

// dropBelow removes what the folder has from layers before depth.
func (n *node) dropBelow(depth int) {
	if n.emptied == depth {
		return
	}
	n.emptied = depth
	for name, child := range n.children {
		if child.depth < depth {
			delete(n.children, name)
		} else {
			child.dropBelow(depth)
		}
	}
}
