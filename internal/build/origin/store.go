package origin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync/atomic"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
)

// Limits on a manifest, an index or a config, and on all that are read from one input, which may list one many times.
const (
	maxDocument  = 8 << 20
	maxDocuments = 128 << 20
)

var errNoImages = errors.New("neither an OCI layout nor a 'docker save' tar, since it has no index.json and no manifest.json")

// store is a folder or a tar that holds images.
type store struct {
	where string
	open  func(name string) (io.ReadCloser, error)
	// parsed counts the bytes of the documents read.
	parsed *atomic.Int64
}

func (f *Finder) openStore(ctx context.Context, match inputs.Match) (store, error) {
	s := store{where: match.String(), parsed: new(atomic.Int64)}
	if info, err := fs.Stat(match.Folder.FS, match.Path); err != nil {
		return s, err
	} else if info.IsDir() {
		s.open = func(name string) (io.ReadCloser, error) {
			if !fs.ValidPath(path.Clean(name)) {
				return nil, fmt.Errorf("%q leads outside the image's folder", name)
			}
			return match.Folder.FS.Open(path.Join(match.Path, name))
		}
		return s, nil
	}
	a, err := f.Inputs.Archive(ctx, match)
	if err != nil {
		return s, err
	}
	defer a.Close()
	if !a.IsTar() {
		return s, errNoImages
	}
	s.open = func(name string) (io.ReadCloser, error) {
		entry, ok := a.Lookup(name)
		if !ok || entry.Type != 0 {
			return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		return entry.Open()
	}
	return s, nil
}

// has reports whether a file exists. One that cannot be opened counts, so that reading it reports the reason.
func (s store) has(name string) bool {
	r, err := s.open(name)
	if err == nil {
		r.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

func (s store) read(name string) ([]byte, error) {
	r, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(data) > maxDocument {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxDocument>>20)
	}
	if s.parsed.Add(int64(len(data))) > maxDocuments {
		return nil, fmt.Errorf("its manifests and configs exceed the limit of %d MiB; save only the images that the recipe needs",
			maxDocuments>>20)
	}
	return data, err
}

func readJSON[T any](s store, name string) (document T, raw []byte, err error) {
	if raw, err = s.read(name); err != nil {
		return document, nil, err
	}
	if err := json.Unmarshal(raw, &document); err != nil {
		return document, nil, fmt.Errorf("%s is damaged: %w", name, err)
	}
	return document, raw, nil
}
