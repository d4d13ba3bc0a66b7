// Package pkgrepo finds system packages and their dependencies, among a
// build's inputs or in signed apt and yum repositories.
package pkgrepo

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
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
	// Open reads the file.
	Open func() (io.ReadCloser, error)
}

// Find returns the step's packages and all that they need, for each of its
// systems and platforms, dependencies first. vars holds the build values.
func Find(ctx context.Context, step *recipe.HostPackages, vars recipe.Vars, opts Options) ([]Package, error) {
	systems, err := vars.ExpandList(step.Systems)
	if err != nil {
		return nil, err
	}
	slices.Sort(systems)
	own, err := vars.ExpandList(step.Platforms)
	if err != nil {
		return nil, err
	}
	platforms := slices.Sorted(slices.Values(opts.Platforms))
	if len(own) > 0 {
		platforms = slices.DeleteFunc(platforms, func(p string) bool { return !slices.Contains(own, p) })
	}

	f := &fetcher{Options: opts}
	var found []Package
	for _, system := range slices.Compact(systems) {
		for _, platform := range platforms {
			packages, err := findFor(ctx, f, step, vars, target{system: system, platform: platform})
			if err != nil {
				return nil, fmt.Errorf("packages for %s on %s: %w", system, platform, err)
			}
			found = append(found, packages...)
		}
	}
	return found, nil
}

// target is a kind of node.
type target struct{ system, platform string }

// arch is the architecture as Go and Debian name it.
func (t target) arch() string { return path.Base(t.platform) }

// machine is the architecture as the kernel and rpm name it.
func (t target) machine() string { return protocol.Machine(t.arch()) }

// folder is where the inputs hold the target's packages.
func (t target) folder() string { return "packages/" + t.system }

func findFor(ctx context.Context, f *fetcher, step *recipe.HostPackages, vars recipe.Vars, t target) ([]Package, error) {
	vars = maps.Clone(vars)
	if vars == nil {
		vars = recipe.Vars{}
	}
	vars["arch"], vars["machine"] = []string{t.arch()}, []string{t.machine()}
	want, err := expandRequest(step, vars)
	if err != nil {
		return nil, err
	}

	// Inputs are never topped up from the network: an offline build must fail with what it lacks.
	known, err := readInputs(f.Inputs, t)
	if err == nil && known == nil {
		if err := checkLooseFiles(f, want.names); err != nil {
			return nil, err
		}
		known, err = readRepositories(ctx, f, step.Repositories, vars, t)
	}
	if err != nil {
		return nil, err
	}
	chosen, err := known.resolve(want)
	if err != nil {
		return nil, err
	}
	packages := make([]Package, len(chosen))
	for i, c := range chosen {
		if packages[i], err = c.obtain(ctx, f, t); err != nil {
			return nil, err
		}
	}
	return packages, nil
}

func readRepositories(ctx context.Context, f *fetcher, all []recipe.PackageRepository, vars recipe.Vars, t target) (*catalog, error) {
	var urls []string
	known := &catalog{}
	for _, written := range all {
		system, err := vars.Expand(written.System)
		if err != nil {
			return nil, err
		}
		if system != t.system {
			continue
		}
		repo, err := openRepository(ctx, f, written, vars)
		if err == nil {
			err = repo.read(ctx, t, known)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; to build without this repository, put the package files in %s under --inputs", err, t.folder())
		}
		urls = append(urls, public(repo.url))
	}
	if len(urls) == 0 {
		return nil, fmt.Errorf("the recipe names no repository for this system; put the package files in %s under --inputs", t.folder())
	}
	known.place = strings.Join(urls, " or ")
	known.advice = "name a repository that has it, or put the package files in " + t.folder() + " under --inputs"
	return known, nil
}

// obtain downloads the file, unless it is among the inputs.
func (c *candidate) obtain(ctx context.Context, f *fetcher, t target) (Package, error) {
	p := Package{File: c.fileName(), Open: c.open, Package: bundle.Package{
		System: t.system, Platform: t.platform, Name: c.name, Version: c.version, Source: c.location, Size: c.size, Digest: c.digest,
	}}
	if c.repo == nil {
		return p, nil
	}
	file, err := c.repo.download(ctx, c.remoteFile)
	if err != nil {
		return Package{}, err
	}
	p.Source = public(c.repo.url.JoinPath(c.location))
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

func expandRequest(step *recipe.HostPackages, vars recipe.Vars) (want request, err error) {
	if want.names, err = vars.ExpandList(step.Names); err != nil {
		return request{}, err
	}
	if want.assume, err = vars.ExpandList(step.Assume); err != nil {
		return request{}, err
	}
	want.version, err = vars.Expand(step.Version)
	return want, err
}
