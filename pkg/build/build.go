// Package build makes a bundle from a recipe. It needs no Docker, no emulation
// and no root, and the same inputs and program give the same digest.
package build

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/manifests"
	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
	"github.com/kubectl-accel/kubectl-accel/internal/build/self"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// maxJobs is how many images are worked on at once. Each compresses on several cores.
const maxJobs = 4

// Options are the settings of a build. The zero value works.
type Options struct {
	// Inputs is a folder to search, at any depth, for the files that the recipe names.
	Inputs string
	// Values gives build values by name.
	Values map[string]string
	// Parts names optional parts that an install will turn on. Such a part is held, even if its inputs must be fetched.
	Parts []string
	// Platforms narrows the recipe's platforms. The node agent is always built for all.
	Platforms []string
	// Registry says how to reach the registries of images. Its CA and proxy also serve downloads.
	Registry bundle.RegistryOptions
	// CacheDir keeps downloads and layers between builds. The default is
	// $KUBECTL_ACCEL_CACHE_DIR, or else kubectl-accel in the user's cache folder.
	CacheDir string
	// Progress is told of each step, and Warn of what the user should look into.
	// Either may be nil. They are never called at the same time, nor after [Bundle] returns.
	Progress, Warn func(message string)
}

// Bundle builds the bundle that src describes. The result reads its layers
// from the cache, the inputs and registries only when it is copied somewhere,
// so ctx must last until then. A [*MissingError] names all inputs that could not be had.
func Bundle(ctx context.Context, src *Source, opts Options) (*bundle.Bundle, error) {
	b, err := newBuilder(ctx, src, opts, false)
	if err != nil {
		return nil, err
	}
	defer b.silence()
	built, err := b.bundle(ctx)
	if err != nil && ctx.Err() == nil && len(b.unasked) > 0 {
		err = fmt.Errorf("%w\nIf this is about an optional part that you do not need, leave it out with --set NAME=false: %s",
			err, strings.Join(b.unasked, ", "))
	}
	return built, err
}

func (b *builder) bundle(ctx context.Context) (*bundle.Bundle, error) {
	// The manifests are read first, so that a mistake in them is reported before any download.
	// Manifests that are imported from an input need that input before them.
	gather := sync.OnceValue(func() error { return b.gather(ctx) })
	if slices.ContainsFunc(b.recipe.Workloads, func(w recipe.Workload) bool { return len(w.Imports) > 0 }) && gather() != nil {
		return nil, gather()
	}
	workloads, err := b.workloads(ctx)
	if err == nil || isAbsent(err) {
		err = cmp.Or(gather(), err)
	}
	if err != nil {
		return nil, err
	}
	images, err := b.images(ctx)
	if err != nil {
		return nil, err
	}
	packages, err := b.packages(ctx)
	if err != nil {
		return nil, err
	}
	files, err := b.hostFiles(ctx)
	if err != nil {
		return nil, err
	}
	agents, err := b.agentImages(ctx, packages, files)
	if err != nil {
		return nil, err
	}
	b.cache.Trim()
	b.forgetRepositories()

	slices.SortFunc(b.used, func(x, y bundle.Input) int {
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Digest, y.Digest), cmp.Compare(x.Source, y.Source))
	})
	contents := pack.Contents{Recipe: b.recipe, Manifests: workloads, Images: append(images, agents...), Inputs: slices.Compact(b.used)}
	contents.HostFiles, contents.BuiltBy = files.locked, self.Version()
	for _, p := range packages {
		contents.Packages = append(contents.Packages, p.Package)
		b.note(buildrecord.Entry{Name: p.Path, Digest: p.Digest, From: p.From, SignedIndex: p.From != "", KeyPinned: p.KeyPinned})
	}
	contents.Scanner = b.layers.Scanner
	contents.Record = buildrecord.Of(b.noted)
	return pack.Bundle(ctx, contents)
}

// builder is the state of one build.
type builder struct {
	// recipe is narrowed to vars and to the platforms being built.
	recipe    *recipe.Recipe
	downloads []recipe.Download
	vars      recipe.Vars
	// allImages also has the images that vars rule out.
	allImages []recipe.Image
	// unasked names the optional parts that are held only because their files are among the inputs.
	unasked []string
	// source and settings let another machine list the same inputs. settings holds the values that were given or detected.
	source   *Source
	settings map[string]string
	// sets holds the package sets by host step.
	sets map[string][]*pkgrepo.Set

	plugin    self.Plugin
	cache     *cache.Cache
	inputs    *inputs.Finder
	layers    *layer.Maker
	origins   *origin.Finder
	manifests *manifests.Loader

	progress, warn func(message string)

	mu    sync.Mutex // guards used, noted and said, and the callbacks
	used  []bundle.Input
	noted []buildrecord.Entry
	said  map[string]bool
}

// newBuilder settles the values and the parts. An offline builder only lists inputs: it fetches nothing, and checks more.
func newBuilder(ctx context.Context, src *Source, opts Options, offline bool) (*builder, error) {
	platforms, err := choosePlatforms(src.Recipe, opts.Platforms)
	if err != nil {
		return nil, err
	}
	beside, under, err := src.folders(opts.Inputs)
	if err != nil {
		return nil, err
	}
	// Downloads get their own client: a registry's client certificate and its insecure setting must not apply to them.
	r := opts.Registry
	web, err := registry.New(registry.Options{
		CAFile: r.CAFile, ConfigFile: r.ConfigFile, Proxy: r.Proxy, Timeout: r.Timeout, Retries: r.Retries, Transport: r.Transport,
	})
	if err != nil {
		return nil, err
	}
	b := &builder{downloads: src.Recipe.Downloads, allImages: src.Recipe.Images, plugin: src.plugin, said: map[string]bool{}}
	b.source, b.settings, b.sets = src, map[string]string{}, map[string][]*pkgrepo.Set{}
	maps.Copy(b.settings, opts.Values)
	b.progress, b.warn = b.reporter(opts.Progress), b.reporter(opts.Warn)
	if b.cache, err = cache.Open(opts.CacheDir); err != nil {
		return nil, err
	}
	gate := reach.NewGate(ctx, r.Timeout)
	b.inputs = &inputs.Finder{Inputs: under, Recipe: beside, Cache: b.cache, Progress: b.progress, Warn: b.warn}
	b.inputs.Client, b.inputs.Offline, gate.Offline = gate.Client(web.HTTPClient()), offline, offline
	b.manifests = &manifests.Loader{Folder: beside}
	b.layers = layer.NewMaker(b.cache)
	b.origins = &origin.Finder{Inputs: b.inputs, Layers: b.layers, Gate: gate, Thorough: offline}

	if b.vars, err = b.resolveValues(src.Recipe, platforms); err != nil {
		return nil, err
	}
	if packsPlugin(src.Recipe) {
		platforms = b.pluginPlatforms(platforms)
	}
	if err := b.narrow(ctx, src.Recipe, opts, platforms); err != nil {
		return nil, err
	}
	r.InsecureHost = cmp.Or(r.InsecureHost, b.insecureHost())
	client, err := registry.New(registry.Options(r))
	if err != nil {
		return nil, err
	}
	b.origins.Remote = client.RemoteOptions(ctx)
	return b, nil
}

// reporter returns a function that passes each message on once, and one at a time.
func (b *builder) reporter(report func(string)) func(string) {
	return func(message string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if report != nil && b.said != nil && !b.said[message] {
			b.said[message] = true
			report(message)
		}
	}
}

// silence ends the reports. A damaged layer is made again during a later copy, when the callbacks must not be called.
func (b *builder) silence() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.said = nil
}

// record adds an input to the lock and to the build record. from is where it was fetched, or empty if it was supplied.
func (b *builder) record(input bundle.Input, from string) {
	b.note(buildrecord.Entry{Name: input.Name, Digest: input.Digest, From: from})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = append(b.used, input)
}

func (b *builder) note(entry buildrecord.Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.noted = append(b.noted, entry)
}

func (b *builder) images(ctx context.Context) ([]pack.Image, error) {
	images := make([]pack.Image, len(b.recipe.Images))
	assembled := make([][]platformImage, len(images))
	var jobs []func() error
	for i, spec := range b.recipe.Images {
		platforms, err := b.platformsOf(spec)
		if err != nil {
			return nil, err
		}
		if len(spec.From) > 0 {
			jobs = append(jobs, func() (err error) {
				if images[i], err = b.take(ctx, spec, platforms); err != nil {
					return fmt.Errorf("image %s: %w", spec.Name, err)
				}
				return nil
			})
			continue
		}
		assembled[i] = make([]platformImage, len(platforms))
		for j, platform := range platforms {
			jobs = append(jobs, func() (err error) {
				if assembled[i][j], err = b.assemble(ctx, spec, platform); err != nil {
					return fmt.Errorf("image %s for %s: %w", spec.Name, platform, err)
				}
				return nil
			})
		}
	}
	if err := runAll(ctx, jobs); err != nil {
		return nil, err
	}
	for i, children := range assembled {
		if children != nil {
			images[i] = pack.Image{Name: b.recipe.Images[i].Name, Index: newIndex(children)}
		}
	}
	return images, nil
}

// runAll lets every job finish even if one fails: what they finish stays in the cache, and one run reports every mistake.
func runAll(ctx context.Context, jobs []func() error) error {
	errs := make([]error, len(jobs))
	var group errgroup.Group
	group.SetLimit(maxJobs)
	for i, job := range jobs {
		group.Go(func() error {
			errs[i] = job()
			return errs[i]
		})
	}
	if group.Wait() != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return joinOnce(errs)
}
