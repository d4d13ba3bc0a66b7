// Package origin finds the existing images that a recipe names: in a registry,
// an OCI layout or a docker save tar.
package origin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/layer"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
)

// Finder finds images. Its methods may be called at the same time.
type Finder struct {
	Inputs *inputs.Finder
	Layers *layer.Maker
	Remote []remote.Option

	pulled once.Map[*Found]
	stored once.Map[[]*Found]
}

// IsInput reports whether image names an input, and not a registry.
func IsInput(image string) bool {
	return strings.HasPrefix(image, "./") || slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz"}, func(suffix string) bool {
		return strings.HasSuffix(image, suffix) && !strings.Contains(image, ":")
	})
}

// Find returns the image that serves platform: from an input that fits one of
// archives if there is such, and else from its registry. A missing platform is a [*PlatformError].
func (f *Finder) Find(ctx context.Context, image string, archives []string, platform string) (*Found, error) {
	if IsInput(image) {
		return f.findInput(ctx, image, platform)
	}
	if strings.HasPrefix(image, "/") || strings.HasPrefix(image, "../") {
		return nil, fmt.Errorf("%s is a path; give its folder as --inputs, and name it NAME.tar or ./FOLDER", image)
	}
	ref, err := name.ParseReference(strings.TrimPrefix(image, "oci://"))
	if err != nil {
		return nil, errors.New("that is not an image reference; write HOST/NAME:TAG, NAME.tar, or ./FOLDER for an OCI layout")
	}
	held, damaged, err := f.search(ctx, archives)
	if err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(slices.Clone(held), func(found *Found) bool { return !found.answersTo(ref) })
	if found, err := choose(named, platform); found != nil || err != nil {
		return found, err
	}
	// The damaged file may be the very one that was meant, so a pull could bring other bytes.
	if damaged != nil {
		return nil, damaged
	}
	found, err := f.pulled.Do(ref.Name(), func() (*Found, error) { return f.pull(ref) })
	switch {
	case err != nil && len(named) > 0:
		return nil, fmt.Errorf("%s does not have it for %s, and its registry failed: %w", named[0].Where, platform, err)
	case err != nil && len(archives) > 0:
		return nil, fmt.Errorf("%w; to build without this registry, %s", err, offlineAdvice(ref, held, archives, platform))
	case err != nil:
		return nil, err
	}
	if _, ok := found.For(platform); !ok {
		return nil, lacks([]*Found{found}, platform)
	}
	return found, nil
}

// AtHand reports whether [Finder.Find] would take the image from the inputs. It asks no registry.
func (f *Finder) AtHand(ctx context.Context, image string, archives []string, platform string) bool {
	if IsInput(image) {
		_, err := f.findInput(ctx, image, platform)
		return err == nil
	}
	ref, err := name.ParseReference(strings.TrimPrefix(image, "oci://"))
	if err != nil {
		return false
	}
	// An input that cannot be read, or that another contradicts, is not at hand.
	held, _, _ := f.search(ctx, archives)
	found, _ := choose(slices.DeleteFunc(held, func(found *Found) bool { return !found.answersTo(ref) }), platform)
	return found != nil
}

// offlineAdvice says how to give ref as a file, when none of the images in held answers to it. Docker's classic image
// store saves no name for an image that was pulled by digest, and gives it a new manifest, so nothing ties it to ref.
func offlineAdvice(ref name.Reference, held []*Found, archives []string, platform string) string {
	for _, found := range held {
		if _, ok := found.For(platform); ok && len(found.names) == 0 {
			return fmt.Sprintf("tag the image before 'docker save' and name it by that tag, or name the file itself: "+
				"%s has an image with no name, and not this digest", found.Where)
		}
	}
	advice := fmt.Sprintf("put a 'docker save' tar of it for %s under --inputs, named like %s", platform, strings.Join(archives, " or "))
	if _, pinned := ref.(name.Digest); pinned {
		advice += ". Docker may not keep the digest; 'skopeo copy --all --preserve-digests' to an oci-archive does"
	}
	return advice
}

// References returns the names of the images in the inputs that fit pattern.
func (f *Finder) References(ctx context.Context, pattern string) ([]string, error) {
	held, err := f.listInputs(ctx, pattern)
	var names []string
	for _, found := range held {
		names = append(names, found.names...)
	}
	return names, err
}

func (f *Finder) pull(ref name.Reference) (*Found, error) {
	puller, err := remote.NewPuller(f.Remote...)
	if err != nil {
		return nil, err
	}
	options := append(slices.Clone(f.Remote), remote.Reuse(puller))
	descriptor, err := remote.Get(ref, options...)
	if err != nil {
		return nil, err
	}
	found := &Found{Where: ref.Context().RegistryStr(), Digest: descriptor.Digest}
	from := repository{ref.Context(), options}
	switch {
	case descriptor.MediaType.IsIndex():
		index, err := descriptor.ImageIndex()
		if err != nil {
			return nil, err
		}
		return found, found.addIndex(pulledIndex{index, from, new(once.Map[v1.Image])}, func(v1.Hash) bool { return true })
	case descriptor.MediaType.IsImage():
		return found, found.addImage(descriptor.Descriptor, func() (v1.Image, error) { return from.image(descriptor.Image()) })
	}
	return nil, fmt.Errorf("it has the media type %s, which is not an image that a current runtime takes", descriptor.MediaType)
}

func (f *Finder) findInput(ctx context.Context, pattern, platform string) (*Found, error) {
	all, err := f.listInputs(ctx, pattern)
	if err != nil {
		return nil, err
	}
	found, err := choose(all, platform)
	if found == nil && err == nil {
		return nil, lacks(all, platform)
	}
	return found, err
}

// listInputs returns the images in the inputs that fit pattern. It fails if none fits, or one cannot be read.
func (f *Finder) listInputs(ctx context.Context, pattern string) ([]*Found, error) {
	matches, err := f.Inputs.Search(pattern)
	if err != nil {
		return nil, err
	}
	if len(matches) == 0 {
		return nil, f.Inputs.Missing(pattern)
	}
	var all []*Found
	for _, match := range matches {
		held, err := f.list(ctx, match)
		if err != nil {
			return nil, err
		}
		all = append(all, held...)
	}
	return all, nil
}

// search returns the images in the inputs that fit patterns, and the first such input that could not be read.
func (f *Finder) search(ctx context.Context, patterns []string) (all []*Found, damaged, err error) {
	for _, pattern := range patterns {
		matches, err := f.Inputs.Search(pattern)
		if err != nil {
			return nil, nil, err
		}
		for _, match := range matches {
			held, err := f.list(ctx, match)
			all = append(all, held...)
			if damaged == nil && !errors.Is(err, errNoImages) && !errors.Is(err, archive.ErrFormat) {
				damaged = err
			}
		}
	}
	return all, damaged, nil
}

func (f *Finder) list(ctx context.Context, match inputs.Match) ([]*Found, error) {
	return f.stored.Do(match.String(), func() ([]*Found, error) {
		s, err := f.openStore(ctx, match)
		var held []*Found
		switch {
		case err != nil:
		case s.has("index.json"):
			held, err = s.listLayout()
			if err == nil && s.has("manifest.json") {
				held, err = s.addSaved(ctx, f.Layers, held)
			}
		case s.has("manifest.json"):
			held, err = s.addSaved(ctx, f.Layers, nil)
		default:
			err = errNoImages
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", match, err)
		}
		return held, nil
	})
}

// choose returns the one candidate that serves platform, or nil. Copies of an image count once.
func choose(candidates []*Found, platform string) (*Found, error) {
	var chosen *Found
	var first v1.Hash
	for _, candidate := range candidates {
		child, ok := candidate.For(platform)
		if !ok {
			continue
		}
		config, err := child.configDigest()
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", candidate.Where, err)
		case chosen == nil:
			chosen, first = candidate, config
		case config != first:
			return nil, fmt.Errorf("both %s and %s are for %s, and they differ; "+
				"keep only one, or name the image by its tag and list the file under archives", chosen, candidate, platform)
		}
	}
	return chosen, nil
}

// PlatformError reports an image that exists, but not for the platform wanted.
type PlatformError struct {
	want string
	have []string
}

func (e *PlatformError) Error() string {
	if len(e.have) == 0 {
		return "it has no image for " + e.want + ", nor for any other platform"
	}
	return fmt.Sprintf("it has no image for %s, only for %s", e.want, strings.Join(e.have, ", "))
}

func lacks(candidates []*Found, platform string) *PlatformError {
	e := &PlatformError{want: platform}
	for _, found := range candidates {
		for _, child := range found.Children {
			if child.runnable() {
				e.have = append(e.have, child.Platform.String())
			}
		}
	}
	slices.Sort(e.have)
	e.have = slices.Compact(e.have)
	return e
}
