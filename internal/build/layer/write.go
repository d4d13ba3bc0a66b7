package layer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

// Write writes the changes as a tar stream, in order of name and with the
// folders above them. It refuses a program that is not for arch, and warns of
// one whose loader the image lacks.
func (t *Tree) Write(ctx context.Context, w io.Writer, arch string) (warnings []string, err error) {
	out := &treeWriter{tree: t, arch: arch, tar: tar.NewWriter(w), buffer: bufio.NewReaderSize(nil, 128<<10)}
	if err := out.children(ctx, t.root, ""); err != nil {
		return nil, err
	}
	return out.warnings, out.tar.Close()
}

type treeWriter struct {
	tree     *Tree
	arch     string
	tar      *tar.Writer
	buffer   *bufio.Reader
	warnings []string
}

func (w *treeWriter) children(ctx context.Context, dir *node, prefix string) error {
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		n := dir.children[name]
		if !n.changed {
			continue
		}
		header := &tar.Header{
			Typeflag: n.kind, Name: prefix + name, Linkname: n.link,
			Mode: n.owner.Mode, Uid: n.owner.UID, Gid: n.owner.GID, ModTime: time.Unix(0, 0),
		}
		if n.kind == tar.TypeReg {
			if err := w.file(ctx, header, n.file); err != nil {
				return fmt.Errorf("%s: %w", n.file.Source, err)
			}
			continue
		}
		if n.kind == tar.TypeDir {
			header.Name += "/"
		}
		if err := w.tar.WriteHeader(header); err != nil {
			return fmt.Errorf("/%s: %w", header.Name, err)
		}
		if err := w.children(ctx, n, header.Name); err != nil {
			return err
		}
	}
	return nil
}

func (w *treeWriter) file(ctx context.Context, header *tar.Header, file *File) error {
	r, err := file.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	w.buffer.Reset(r)
	head, err := w.buffer.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	p := identify(head)
	if !file.Foreign {
		if !p.runsOn(w.arch) {
			return fmt.Errorf("it is a program for %s, but the image is for linux/%s; check the file, or give it foreign: "+
				"true if you intend that",
				p.platform, w.arch)
		}
		if p.loader != "" && w.tree.lookup(p.loader) == nil {
			w.warnings = append(w.warnings, fmt.Sprintf("/%s needs %s, which the image lacks, so it will not start; "+
				"choose a base that has its C library", header.Name, p.loader))
		}
	}
	header.Size = file.Size
	if file.Capability != "" {
		header.PAXRecords = map[string]string{archive.CapabilityRecord: file.Capability}
	}
	if p.executable {
		header.Mode = cmp.Or(header.Mode, 0o755)
	}
	header.Mode = cmp.Or(header.Mode, 0o644)
	if err := w.tar.WriteHeader(header); err != nil {
		return err
	}
	n, err := cache.Copy(ctx, w.tar, w.buffer)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != file.Size {
		return errors.New("its size changed during the build; build again when it is complete")
	}
	return err
}
