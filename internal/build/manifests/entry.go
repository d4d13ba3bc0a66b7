package manifests

import (
	"fmt"
	"io"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// LoadEntry reads the objects of one file in an archive. Messages call it name.
func (l *Loader) LoadEntry(name string, entry archive.Entry) ([]Object, error) {
	if entry.Size > maxFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a manifest", name, maxFile>>20)
	}
	r, err := entry.Open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	if err == nil {
		text, err = textfile.Decode(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	objects, err := parse(&l.read, name, text)
	if len(objects) > maxObjects {
		return nil, tooManyObjects(name)
	}
	return objects, err
}
