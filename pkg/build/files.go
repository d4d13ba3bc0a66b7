package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// foundFile is an entry of an image's files, with the inputs that it reads.
type foundFile struct {
	recipe.File
	inputs []*inputs.File
}

func (b *builder) findFiles(ctx context.Context, specs []recipe.File, vars recipe.Vars) ([]foundFile, error) {
	files := make([]foundFile, len(specs))
	for i, spec := range specs {
		files[i].File = spec
		name := cmp.Or(spec.Archive, spec.Path)
		if name == "" {
			continue
		}
		program, err := b.runningProgram(ctx, spec, vars)
		if err != nil {
			return nil, err
		}
		if program != nil {
			files[i].Archive, files[i].inputs = "", []*inputs.File{program}
			continue
		}
		found, err := b.findInput(ctx, name, vars)
		switch {
		case err != nil:
			return nil, err
		case len(found) == 0 && (spec.Archive != "" || !spec.Optional):
			return nil, b.inputs.Missing(name)
		case len(found) > 1 && spec.Archive != "":
			return nil, fmt.Errorf("both %s and %s match %s; remove one, or name the archive exactly", found[0], found[1], name)
		}
		files[i].inputs = found
	}
	return files, nil
}

// findInput returns what fits name, or else its download if it has one, and enters that in the lock.
func (b *builder) findInput(ctx context.Context, name string, vars recipe.Vars) ([]*inputs.File, error) {
	url, pin, err := b.downloadOf(name, vars)
	if err != nil {
		return nil, err
	}
	found, err := b.inputs.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 && url != "" {
		file, err := b.inputs.Download(ctx, name, url, pin)
		if err != nil {
			return nil, err
		}
		found = append(found, file)
	}
	for _, file := range found {
		if pin != "" && file.Digest != pin {
			return nil, fmt.Errorf("%s has the checksum %s, but the recipe pins %s; remove it, and fetch it again from %s",
				file, file.Digest, pin, redact.URL(url))
		}
		// The lock is the same whether the file was at hand or not.
		b.record(bundle.Input{Name: file.Name, Source: redact.URL(url), Size: file.Size, Digest: file.Digest, Pinned: pin != ""}, file.From)
	}
	return found, nil
}

// downloadOf returns the URL and the checksum that the recipe gives for an input, if any.
func (b *builder) downloadOf(name string, vars recipe.Vars) (url string, pin digest.Digest, err error) {
	e := &expander{vars: vars}
	i := slices.IndexFunc(b.downloads, func(d recipe.Download) bool {
		e.text(&d.File)
		return d.File == name && d.When.Holds(vars)
	})
	if i < 0 {
		return "", "", e.err
	}
	d := b.downloads[i]
	e.text(&d.URL, &d.SHA256)
	if d.SHA256 == "" {
		return d.URL, "", e.err
	}
	pin = digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(strings.ToLower(d.SHA256), "sha256:"))
	if pin.Validate() != nil {
		return "", "", fmt.Errorf("the sha256 of %s is %q; a checksum has 64 hex digits", name, d.SHA256)
	}
	return d.URL, pin, e.err
}
