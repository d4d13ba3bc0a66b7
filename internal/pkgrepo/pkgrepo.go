// Package pkgrepo finds system packages and their dependencies, among a
// build's inputs or in signed apt and yum repositories.
package pkgrepo

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Options says where to look.
type Options struct {
	// Inputs are searched in order for packages/<system> and for key files.
	Inputs []fs.FS
	// Platforms are the bundle's.
	Platforms []string
	// Dir holds downloads under their checksums. It may outlive the build, as a cache.
	Dir string
	// Client makes the requests; the default is [http.DefaultClient].
	Client *http.Client
	// Warn is told of keys that are not pinned. It may be nil.
	Warn func(message string)
}

// Package is a package file that has been found and checked.
type Package struct {
	System   string
	Platform string
	Name     string
	// Version is written as the system's package manager does: [epoch:]version[-release].
	Version string
	// File is a safe base name that ends in .deb or .rpm.
	File string
	// Source is the URL that it came from, or its name among the inputs.
	Source string
	Size   int64
	Digest digest.Digest
	// Open reads the file.
	Open func() (io.ReadCloser, error)
}

// Find returns the step's packages and all that they need, for each of its
// systems and platforms, dependencies first. vars holds the build values.
func Find(ctx context.Context, step *recipe.HostPackages, vars recipe.Vars, opts Options) ([]Package, error) {
	return nil, errors.ErrUnsupported
}
