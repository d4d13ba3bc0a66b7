package pkgrepo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Set is a step's packages, with all that they need, for one system on one platform.
type Set struct {
	System, Platform string
	// Names and Version are what the step asks for.
	Names   []string
	Version string
	// Repositories are those of the system, with the build values put in. Their URLs may hold logins.
	Repositories []recipe.PackageRepository

	assume  []string
	fetcher *fetcher

	once  sync.Once
	found []Package
	err   error
}

// Sets returns a Set for each of a step's systems and platforms. It reads no file and uses no network. vars holds the build values.
func Sets(step *recipe.HostPackages, vars recipe.Vars, opts Options) ([]*Set, error) {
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
	var sets []*Set
	for _, system := range slices.Compact(systems) {
		for _, platform := range platforms {
			s := &Set{System: system, Platform: platform, fetcher: f}
			if err := s.expand(step, vars); err != nil {
				return nil, s.named(err)
			}
			sets = append(sets, s)
		}
	}
	return sets, nil
}

func (s *Set) target() target { return target{system: s.System, platform: s.Platform} }

// Folder is where the inputs hold the set's files.
func (s *Set) Folder() string { return s.target().folder() }

func (s *Set) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("packages for %s on %s: %w", s.System, s.Platform, err)
}

func (s *Set) expand(step *recipe.HostPackages, values recipe.Vars) error {
	vars := recipe.Vars{}
	maps.Copy(vars, values)
	vars["arch"], vars["machine"] = []string{s.target().arch()}, []string{s.target().machine()}
	var first error
	text := func(written string) string {
		expanded, err := vars.Expand(written)
		first = cmp.Or(first, err)
		return expanded
	}
	list := func(written []string) []string {
		expanded, err := vars.ExpandList(written)
		first = cmp.Or(first, err)
		return expanded
	}
	s.Names, s.Version, s.assume = list(step.Names), text(step.Version), list(step.Assume)
	for _, r := range step.Repositories {
		if text(r.System) == s.System {
			r.URL, r.Key, r.KeySHA256, r.Suites, r.Components = text(r.URL), text(r.Key), text(r.KeySHA256), list(r.Suites), list(r.Components)
			s.Repositories = append(s.Repositories, r)
		}
	}
	return first
}

// Find returns the packages of all the sets, in their order.
func Find(ctx context.Context, sets []*Set) ([]Package, error) {
	var all []Package
	for _, s := range sets {
		found, err := s.Find(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// Find returns the packages, dependencies first. Later calls return the same result.
// A folder among the inputs is never topped up from the network, so a build from it is the same with and without one.
func (s *Set) Find(ctx context.Context) ([]Package, error) {
	s.once.Do(func() {
		known, err := readInputs(s.fetcher.Inputs, s.target())
		if err == nil && known == nil {
			known = new(catalog)
			err = s.readRepositories(ctx, known)
		}
		if err == nil {
			s.found, _, err = s.obtain(ctx, known)
		}
		s.err = s.named(err)
	})
	return s.found, s.err
}

// Fetch adds to the first folder of the inputs what it lacks of the set. It keeps to the packages that are there, where they fit.
func (s *Set) Fetch(ctx context.Context, w *inputs.Writer) error {
	known, err := readInputs(s.fetcher.Inputs[:1], s.target())
	if err != nil {
		return err
	}
	known = cmp.Or(known, new(catalog))
	if err := s.readRepositories(ctx, known); err != nil {
		return err
	}
	packages, assumed, err := s.obtain(ctx, known)
	if err != nil {
		return err
	}
	// An assumed package is not bundled. But a build with no index needs its file, to see which dependencies it meets.
	for _, c := range assumed {
		p, err := c.obtain(ctx, s.target())
		if err != nil {
			return err
		}
		packages = slices.Insert(packages, 0, p)
	}
	for _, p := range packages {
		if p.From == "" {
			continue
		}
		if err := w.Add(ctx, p.Source, inputs.Content{Digest: p.Digest, Size: p.Size, Open: p.Open}); err != nil {
			return err
		}
	}
	return nil
}

// obtain also returns the packages that met a dependency but are left out, because every node has them.
func (s *Set) obtain(ctx context.Context, known *catalog) ([]Package, []*candidate, error) {
	chosen, assumed, err := known.resolve(request{names: s.Names, assume: s.assume, version: s.Version})
	if err != nil {
		return nil, nil, &inputs.AbsentError{Message: err.Error(), Cause: err}
	}
	packages := make([]Package, len(chosen))
	for i, c := range chosen {
		if packages[i], err = c.obtain(ctx, s.target()); err != nil {
			return nil, nil, &inputs.AbsentError{Message: err.Error(), Cause: err}
		}
	}
	return packages, assumed, nil
}

func (s *Set) readRepositories(ctx context.Context, known *catalog) error {
	if err := checkLooseFiles(s.fetcher, s.Names); err != nil {
		return err
	}
	advice := "put the package files in " + s.Folder() + " under --inputs"
	if len(s.Repositories) == 0 {
		return &inputs.AbsentError{Message: "the recipe names no repository for this system; " + advice}
	}
	var urls []string
	for _, written := range s.Repositories {
		repo, err := openRepository(ctx, s.fetcher, written)
		if err == nil {
			err = repo.read(ctx, s.target(), known)
		}
		if err != nil {
			return inputs.Absent(err, "to build without this repository, "+advice)
		}
		urls = append(urls, public(repo.url))
	}
	known.place, known.advice = strings.Join(urls, " or "), "name a repository that has it, or "+advice
	return nil
}
