// Package pkgrepo finds system packages and their dependencies, among a
// build's inputs or in signed apt and yum repositories.
package pkgrepo

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Options says where to look.
type Options struct {
	// Inputs are searched in order for packages/<system> and for key files.
	Inputs []fs.FS
	// Platforms are the bundle's.
	Platforms []string
	// Cache holds the downloads.
	Cache *cache.Cache
	// Client makes the requests, and sees to retries.
	Client *http.Client
	// Warn is told of keys that are not pinned.
	Warn func(message string)
}

// Package is a package file that has been found and checked.
type Package struct {
	// Package is its entry in the lock, but for Step and Path. Version is [epoch:]version[-release].
	bundle.Package
	// File is a safe base name that ends in .deb or .rpm.
	File string
	// From is the URL that it was fetched from, after a signed index vouched for it. It is empty for a file among the inputs.
	From string
	// KeyPinned says that the recipe pins the key which signed that index.
	KeyPinned bool
	// Open reads the file.
	Open func() (io.ReadCloser, error)
}

// target is a kind of node.
type target struct{ system, platform string }

// arch is the architecture as Go and Debian name it.
func (t target) arch() string { return path.Base(t.platform) }

// machine is the architecture as the kernel and rpm name it.
func (t target) machine() string { return protocol.Machine(t.arch()) }

// folder is where the inputs hold the target's packages.
func (t target) folder() string { return "packages/" + t.system }

// obtain downloads the file, unless it is among the inputs.
func (c *candidate) obtain(ctx context.Context, t target) (Package, error) {
	p := Package{File: c.fileName(), Open: c.open, Package: bundle.Package{
		System: t.system, Platform: t.platform, Name: c.name, Version: c.version, Size: c.size, Digest: c.digest,
	}}
	// The lock is the same whether the file was fetched or supplied, and whatever it was called.
	p.Source = path.Join(t.folder(), p.File)
	if c.repo == nil {
		return p, nil
	}
	file, from, err := c.repo.download(ctx, c.remoteFile)
	if err != nil {
		return Package{}, err
	}
	p.From, p.KeyPinned = from, c.repo.keyPinned
	p.Open = func() (io.ReadCloser, error) { return os.Open(file) }
	if p.Digest.Algorithm() == digest.SHA256 {
		return p, nil
	}
	// An index may give SHA-512, but the lock and the agent know only SHA-256.
	content, err := p.Open()
	if err != nil {
		return Package{}, err
	}
	defer content.Close()
	p.Digest, _, err = cache.Sum(ctx, content)
	return p, err
}
