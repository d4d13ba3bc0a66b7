package inputs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
)

// Folders under the inputs that no pattern is matched against.
const (
	// ImagesDir holds an OCI layout for each image that was fetched.
	ImagesDir = "fetched-images"
	// partialDir holds files until they are whole.
	partialDir = ".kubectl-accel-partial"
)

// keepPartial is how long a partial file may go unwritten before it counts as abandoned.
const keepPartial = time.Hour

// Writer adds files to a folder of inputs. Each appears whole or not at all. It makes no links, so any disk can carry the folder.
// Its methods may be called at the same time.
type Writer struct {
	folder  Folder
	root    *os.Root
	written once.Map[struct{}]
}

// Content is a file to write.
type Content struct {
	Digest digest.Digest
	Size   int64
	Open   func() (io.ReadCloser, error)
}

// OpenWriter opens the folder dir, which must exist.
func OpenWriter(dir string) (*Writer, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Writer{folder: Folder{Name: dir, FS: root.FS()}, root: root}, nil
}

// Close removes what runs that were killed have left. Another run may be writing into the same folder, so recent files stay.
func (w *Writer) Close() error {
	w.removePartial(func(info fs.FileInfo) bool { return time.Since(info.ModTime()) > keepPartial })
	_ = w.root.Remove(partialDir) // This fails if it is absent or in use.
	return w.root.Close()
}

// removePartial removes the partial files that match. One that cannot be removed costs only space.
func (w *Writer) removePartial(match func(fs.FileInfo) bool) {
	entries, _ := fs.ReadDir(w.folder.FS, partialDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && match(info) {
			_ = w.root.Remove(path.Join(partialDir, entry.Name()))
		}
	}
}

// Add writes a file unless it is there. Another file of that name is an error, and stays as it is.
func (w *Writer) Add(ctx context.Context, name string, c Content) error {
	return w.put(ctx, name, c, false)
}

// Repair is [Writer.Add] for a file under [ImagesDir]. No user wrote that, so other content is damage and is replaced.
func (w *Writer) Repair(ctx context.Context, name string, c Content) error {
	return w.put(ctx, name, c, true)
}

func (w *Writer) put(ctx context.Context, name string, c Content, replace bool) error {
	_, err := w.written.Do(name+"\x00"+c.Digest.String(), func() (none struct{}, err error) {
		if w.holds(ctx, name, c.Digest) {
			return none, nil
		}
		// The prefix finds what a killed run has left of this very file.
		prefix := digest.FromString(name).Encoded()[:16]
		partial := path.Join(partialDir, prefix+rand.Text())
		defer w.removePartial(func(info fs.FileInfo) bool { return strings.HasPrefix(info.Name(), prefix) })
		if err := w.write(ctx, partial, c); err != nil {
			return none, err
		}
		if w.holds(ctx, name, c.Digest) { // Another run was faster.
			return none, nil
		}
		if err := w.root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return none, err
		}
		// A hard link would refuse the name with no check, but FAT has none.
		if _, err := w.root.Lstat(name); !replace && !errors.Is(err, fs.ErrNotExist) {
			return none, errors.New("a different file has that name; move it away")
		}
		return none, w.root.Rename(partial, name)
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", w.folder.Display(name), err)
	}
	return nil
}

func (w *Writer) holds(ctx context.Context, name string, want digest.Digest) bool {
	if info, err := w.root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := w.root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = cache.Copy(ctx, io.Discard, cache.Verify(file, want))
	return err == nil
}

func (w *Writer) write(ctx context.Context, name string, c Content) error {
	if err := w.root.MkdirAll(partialDir, 0o755); err != nil {
		return err
	}
	r, err := c.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	file, err := w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if _, err = cache.Copy(ctx, file, cache.Verify(io.NopCloser(io.LimitReader(r, c.Size)), c.Digest)); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
