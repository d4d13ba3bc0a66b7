package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
)

// maxLookups is how many inputs are looked for at once. It is high, so that all hosts are tried at the same time.
const maxLookups = 32

// The settings of [Input.Kind].
const (
	InputFile     = "file"
	InputImage    = "image"
	InputPackages = "packages"
)

// Input is something that a build reads: a file, an existing image, or the host packages for one system. It holds no login.
type Input struct {
	Kind string `json:"kind"`
	// Name is a file's name or pattern, an image's reference, or the names and the version of packages.
	Name      string   `json:"name"`
	System    string   `json:"system,omitempty"`
	Platforms []string `json:"platforms"`
	// Source is the URL of a file, or the full reference of an image. It is empty if the recipe gives none.
	Source string `json:"source,omitempty"`
	// Pin is the checksum or the digest that the recipe gives.
	Pin digest.Digest `json:"pin,omitempty"`
	// Repositories are where packages, and all that they depend on, come from.
	Repositories []Repository `json:"repositories,omitempty"`
	// Path is where it goes in the folder of inputs. An image may also be in a tar that fits one of Archives.
	Path     string   `json:"path"`
	Archives []string `json:"archives,omitempty"`
	// Optional marks a file that the build can do without.
	Optional bool `json:"optional,omitempty"`

	// AtHand says that the build needs no network and no cache for it. Found lists the files that it will use.
	AtHand bool     `json:"atHand"`
	Found  []string `json:"found,omitempty"`
	// Fetched says that this call of [Fetch] brought it.
	Fetched bool `json:"fetched,omitempty"`
	// Problem says why it could not be fetched, or what is wrong with the file that is there.
	Problem string `json:"problem,omitempty"`
}

// Repository is an apt or yum repository. A build reads its signed index and its key only for packages that are not at hand.
type Repository struct {
	URL    string   `json:"url"`
	Suites []string `json:"suites,omitempty"`
	// Key is a URL, or the name of a file among the inputs.
	Key string `json:"key"`
}

// InputList lists the inputs of one build.
type InputList struct {
	Name      string   `json:"name"`
	Version   string   `json:"version"`
	Platforms []string `json:"platforms"`
	Inputs    []Input  `json:"inputs"`
	// Missing counts the inputs that are neither at hand nor optional.
	Missing int `json:"missing"`
	// Parts names the optional parts that the build would leave out. Their inputs are listed only if a value turns them on.
	Parts []string `json:"optionalParts,omitempty"`
}

// Inputs lists what [Bundle] would read with the same arguments, and what of that is at hand. It uses no network.
// If something is missing, it returns a [*MissingError] with the list.
func Inputs(ctx context.Context, src *Source, opts Options) (*InputList, error) {
	b, needs, err := survey(ctx, src, opts)
	if err != nil {
		return nil, err
	}
	return b.list(needs), b.missing(needs, adviseFetch)
}

// Fetch is [Inputs], after it has put what is missing into the folder opts.Inputs. A build from that folder needs no network and no
// cache, and has the digest of a build with a network. Fetch changes no file of the user's, and goes on after an input has failed.
func Fetch(ctx context.Context, src *Source, opts Options) (*InputList, error) {
	if opts.Inputs == "" {
		return nil, errors.New("there is no folder to fetch into; give one with --inputs")
	}
	if err := os.MkdirAll(opts.Inputs, 0o755); err != nil {
		return nil, fmt.Errorf("creating the folder for --inputs: %w", err)
	}
	b, before, err := survey(ctx, src, opts)
	if err != nil {
		return nil, err
	}
	// A builder remembers what it has looked up, so each step needs a new one. All report through the first, which drops repeats.
	opts.Progress, opts.Warn = b.progress, b.warn
	tried, err := fetchMissing(ctx, src, opts, before)
	if err != nil {
		return nil, err
	}
	if len(tried) == 0 {
		return b.list(before), b.missing(before, adviseRest)
	}
	b, after, err := survey(ctx, src, opts)
	if err != nil {
		return nil, err
	}
	for _, n := range after {
		for _, try := range tried {
			if n.Kind != try.Kind || n.Name != try.Name || n.Source != try.Source || n.System != try.System {
				continue
			}
			n.Fetched = n.AtHand && (n.Fetched || try.err == nil)
			if !n.AtHand && try.err != nil {
				n.err = try.err
			}
		}
	}
	return b.list(after), b.missing(after, adviseRest)
}

// survey looks for each need without the network.
func survey(ctx context.Context, src *Source, opts Options) (*builder, []*need, error) {
	b, err := newBuilder(ctx, src, opts, true)
	if err != nil {
		return nil, nil, err
	}
	needs, err := b.findNeeds(ctx)
	return b, needs, err
}

// fetchMissing fetches the needs that a survey did not find, and returns those that it tried.
func fetchMissing(ctx context.Context, src *Source, opts Options, surveyed []*need) (tried []*need, err error) {
	b, err := newBuilder(ctx, src, opts, false)
	if err != nil {
		return nil, err
	}
	needs, err := b.needs()
	if err != nil {
		return nil, err
	}
	if len(needs) != len(surveyed) {
		return nil, fmt.Errorf("the files under %s changed while they were read; run the command again", opts.Inputs)
	}
	w, err := inputs.OpenWriter(opts.Inputs)
	if err != nil {
		return nil, err
	}
	for i, n := range needs {
		// A file that is there but wrong is the user's to remove.
		if n.fetch != nil && (isAbsent(surveyed[i].err) || surveyed[i].partial) {
			n.partial = surveyed[i].partial
			tried = append(tried, n)
		}
	}
	each(tried, func(n *need) {
		if slices.ContainsFunc(needs, func(o *need) bool { return n.Kind == InputFile && o.Path == n.Path && o.Source != n.Source }) {
			n.err = errors.New("the recipe gives this name to several downloads, but a folder can hold only one file with that name; " +
				"put ${arch} into the name")
			return
		}
		if n.err = n.fetch(ctx, w); n.err != nil && n.partial && ctx.Err() == nil {
			b.warn(fmt.Sprintf("%s is available, but the images of its other platforms were not fetched, "+
				"so the bundle may get another digest: %v",
				n.Name, n.err))
		}
	})
	return tried, errors.Join(ctx.Err(), w.Close())
}

// findNeeds lists the needs, and looks for all of them at once.
func (b *builder) findNeeds(ctx context.Context) ([]*need, error) {
	needs, err := b.needs()
	if err != nil {
		return nil, err
	}
	each(needs, func(n *need) {
		n.err = n.find(ctx, n)
		n.AtHand = n.err == nil && (len(n.Found) > 0 || !n.Optional)
	})
	return needs, ctx.Err()
}

func each(needs []*need, work func(*need)) {
	var group errgroup.Group
	group.SetLimit(maxLookups)
	for _, n := range needs {
		group.Go(func() error {
			work(n)
			return nil
		})
	}
	_ = group.Wait() // Each need keeps its own error.
}

// gather gets hold of all inputs before any is worked on, so that one error names all that are missing.
// If none is, it leaves other mistakes to the step that meets them, which knows the place in the recipe.
func (b *builder) gather(ctx context.Context) error {
	needs, err := b.findNeeds(ctx)
	if err != nil || !slices.ContainsFunc(needs, func(n *need) bool { return isAbsent(n.err) }) {
		return err
	}
	b.origins.Gate.Hurry()
	return b.missing(needs, adviseFetch)
}

func isAbsent(err error) bool { return errors.As(err, new(*inputs.AbsentError)) }

func (b *builder) list(needs []*need) *InputList {
	list := &InputList{Name: b.recipe.Name, Version: b.recipe.Version, Platforms: b.recipe.Platforms}
	list.Inputs = merged(needs, func(error) bool { return true })
	for _, input := range list.Inputs {
		if !input.AtHand && (!input.Optional || input.Problem != "") {
			list.Missing++
		}
	}
	for _, value := range b.recipe.Values {
		if value.Lacking() && len(value.Part.Files) > 0 {
			list.Parts = append(list.Parts, value.Name)
		}
	}
	return list
}

// merged returns the needs as inputs, sorted, and joins those that differ only in their platform. shown filters their causes.
func merged(needs []*need, shown func(cause error) bool) []Input {
	all := []Input{}
	for _, n := range needs {
		input := n.Input
		input.Problem = problemOf(n.err, shown)
		i := slices.IndexFunc(all, func(other Input) bool { return other.sameAs(&input) })
		if i < 0 {
			all, i = append(all, input), len(all)
		}
		all[i].Platforms = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[i].Platforms, input.Platforms))))
		all[i].Found = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all[i].Found, input.Found))))
	}
	slices.SortStableFunc(all, func(a, b Input) int { return strings.Compare(a.Kind+" "+a.Name, b.Kind+" "+b.Name) })
	return all
}

// sameAs reports whether two inputs differ only in their platforms and in the files that were found for those.
func (in *Input) sameAs(other *Input) bool {
	if in.Name != other.Name { // A recipe may name thousands of files, and the full comparison is slow.
		return false
	}
	a, b := *in, *other
	a.Platforms, a.Found, b.Platforms, b.Found = nil, nil, nil, nil
	return reflect.DeepEqual(a, b)
}

// problemOf returns the part of an error that the other fields of an [Input] do not already say.
func problemOf(err error, shown func(cause error) bool) string {
	absent, ok := errors.AsType[*inputs.AbsentError](err)
	if !ok {
		absent = &inputs.AbsentError{Cause: err}
	}
	cause := absent.Cause
	if unreachable, ok := errors.AsType[*reach.Error](cause); ok {
		cause = unreachable
	}
	if cause == nil || errors.Is(cause, reach.ErrOffline) || !shown(cause) {
		return absent.Note
	}
	return strings.TrimPrefix(absent.Note+"; "+cause.Error(), "; ")
}
