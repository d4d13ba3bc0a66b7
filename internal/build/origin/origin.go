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
	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
)

// Finder finds images. Its methods may be called at the same time.
type Finder struct {
	Inputs *inputs.Finder
	Layers *layer.Maker
	Remote []remote.Option
	Gate   *reach.Gate
	// Thorough checks the checksums of a fetched copy's layers. Otherwise only their sizes are checked, until they are copied.
	Thorough bool

	pulled once.Map[*Found]
	copies once.Map[*Found]
	stored once.Map[[]*Found]
}

// IsInput reports whether image names an input, and not a registry.
func IsInput(image string) bool {
	return strings.HasPrefix(image, "./") || slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz"}, func(suffix string) bool {
		return strings.HasSuffix(image, suffix) && !strings.Contains(image, ":")
	})
}

// ParseReference reads an image that is no input.
func ParseReference(image string) (name.Reference, error) {
	if strings.HasPrefix(image, "/") || strings.HasPrefix(image, "../") {
		return nil, fmt.Errorf("%s is a path; give its folder as --inputs, and name it NAME.tar or ./FOLDER", image)
	}
	ref, err := name.ParseReference(strings.TrimPrefix(image, "oci://"))
	if err != nil {
		return nil, errors.New("that is not an image reference; write HOST/NAME:TAG, NAME.tar, or ./FOLDER for an OCI layout")
	}
	return ref, nil
}

// Find returns the image that serves platform: from an input that fits one of archives if there is such, else
// from its fetched copy among the inputs, and else from its registry. A missing platform is a [*PlatformError].
func (f *Finder) Find(ctx context.Context, image string, archives []string, platform string) (*Found, error) {
	if found, err := f.Supplied(ctx, image, archives, platform); found != nil || err != nil {
		return found, err
	}
	found, err := f.Pull(ctx, image)
	if err != nil {
		return nil, f.absent(ctx, image, archives, platform, err)
	}
	if _, ok := found.For(platform); !ok {
		return nil, lacks([]*Found{found}, platform)
	}
	return found, nil
}

// Supplied is [Finder.Find] without the registry. It returns nil if that would have to be asked.
func (f *Finder) Supplied(ctx context.Context, image string, archives []string, platform string) (*Found, error) {
	if IsInput(image) {
		return f.findInput(ctx, image, platform)
	}
	ref, err := ParseReference(image)
	if err != nil {
		return nil, err
	}
	held, damaged, err := f.search(ctx, archives)
	if err != nil {
		return nil, err
	}
	named := slices.DeleteFunc(held, func(found *Found) bool { return !found.answersTo(ref) })
	if found, err := choose(named, platform); found != nil || err != nil {
		return found, err
	}
	// The damaged file may be the very one that was meant, so another source could bring other bytes.
	if damaged != nil {
		return nil, damaged
	}
	found := f.fetchedCopy(ctx, ref)
	if found == nil {
		return nil, nil
	}
	if _, ok := found.For(platform); ok {
		return found, nil
	}
	if !found.mayOffer(platform) {
		return nil, lacks([]*Found{found}, platform)
	}
	return nil, nil
}

// AtHand reports whether [Finder.Find] would take the image from the inputs. It asks no registry.
// An input that cannot be read, or that another contradicts, is not at hand.
func (f *Finder) AtHand(ctx context.Context, image string, archives []string, platform string) bool {
	found, _ := f.Supplied(ctx, image, archives, platform)
	return found != nil
}

// absent explains that the inputs lack an image whose pull has failed.
func (f *Finder) absent(ctx context.Context, image string, archives []string, platform string, cause error) error {
	ref, _ := ParseReference(image) // Supplied has reported these errors.
	held, _, _ := f.search(ctx, archives)
	err := &inputs.AbsentError{Message: cause.Error(), Cause: cause}
	named := slices.IndexFunc(held, func(found *Found) bool { return found.answersTo(ref) })
	// Docker's classic image store saves no name for an image that was pulled by digest, and gives it a new manifest.
	nameless := slices.IndexFunc(held, func(found *Found) bool {
		_, ok := found.For(platform)
		return ok && len(found.names) == 0
	})
	_, pinned := ref.(name.Digest)
	switch copied := f.fetchedCopy(ctx, ref); {
	case named >= 0:
		err.Note = fmt.Sprintf("%s does not have it for %s", held[named].Where, platform)
	case copied != nil:
		err.Note = fmt.Sprintf("%s does not have it whole for %s; to start again from the tag, remove that folder", copied.Where, platform)
	case nameless >= 0:
		err.Note = fmt.Sprintf("tag the image before 'docker save' and name it by that tag, or name the file itself: "+
			"%s has an image with no name, and not this digest", held[nameless].Where)
	case pinned && len(archives) > 0:
		err.Note = "Docker may not keep the digest; 'skopeo copy --all --preserve-digests' to an oci-archive does"
	}
	return err
}

// Pull returns the image from its registry. If the inputs have a part of it, it returns the same image, even if the tag has moved.
func (f *Finder) Pull(ctx context.Context, image string) (*Found, error) {
	ref, err := ParseReference(image)
	if err != nil {
		return nil, err
	}
	return f.pulled.Do(ref.Name(), func() (*Found, error) {
		found := &Found{Where: ref.Context().RegistryStr(), From: FullName(ref)}
		if copied := f.fetchedCopy(ctx, ref); copied != nil {
			ref = ref.Context().Digest(copied.Digest.String())
		}
		return found, f.pull(ctx, ref, found)
	})
}

// FullName returns a reference with its registry, under the name by which Docker Hub is known to runtimes and people.
func FullName(ref name.Reference) string {
	if rest, ok := strings.CutPrefix(ref.Name(), name.DefaultRegistry+"/"); ok {
		return "docker.io/" + rest
	}
	return ref.Name()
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

func (f *Finder) pull(ctx context.Context, ref name.Reference, found *Found) error {
	puller, err := remote.NewPuller(f.Remote...)
	if err != nil {
		return err
	}
	var descriptor *remote.Descriptor
	err = f.Gate.Try(ctx, ref.Context().RegistryStr(), func(ctx context.Context) (err error) {
		descriptor, err = puller.Get(ctx, ref)
		return err
	})
	if err != nil {
		return err
	}
	found.Digest, found.root = descriptor.Digest, descriptor.Descriptor
	from := repository{ref.Context(), append(slices.Clone(f.Remote), remote.Reuse(puller))}
	switch {
	case descriptor.MediaType.IsIndex():
		index, err := descriptor.ImageIndex()
		if err != nil {
			return err
		}
		return found.addIndex(pulledIndex{index, from, new(once.Map[v1.Image])}, func(v1.Hash) bool { return true })
	case descriptor.MediaType.IsImage():
		return found.addImage(descriptor.Descriptor, func() (v1.Image, error) { return from.image(descriptor.Image()) })
	}
	return fmt.Errorf("it has the media type %s, which is not an image that a current runtime accepts", descriptor.MediaType)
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
