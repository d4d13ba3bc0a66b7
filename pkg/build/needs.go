package build

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/internal/build/pkgrepo"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// need is an input with the means to get it. Both the build and [Inputs] go by one list of needs.
type need struct {
	Input
	// find is the build's own lookup, whose result is kept for the build. It adds what it learns to the need.
	find func(context.Context, *need) error
	// fetch puts the input into the folder. It is nil if there is no place to fetch it from.
	fetch func(context.Context, *inputs.Writer) error

	// partial marks an image that is at hand for each platform, but whose index has more that the bundle would keep.
	partial bool
	err     error
}

// needs lists what the build reads, once for each place that names it. It reads no input.
func (b *builder) needs() ([]*need, error) {
	var all []*need
	for _, spec := range b.recipe.Images {
		some, err := b.imageNeeds(spec)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	for _, w := range b.recipe.Workloads {
		vars := b.importVars()
		for _, from := range w.Imports {
			if !from.When.Holds(vars) {
				continue
			}
			file, err := importedFile(from, vars)
			if err == nil {
				all, err = b.addFileNeeds(all, []recipe.File{file}, b.recipe.Platforms[0])
			}
			if err != nil {
				return nil, fmt.Errorf("workload %s: %w", w.Name, err)
			}
		}
	}
	for _, step := range b.recipe.Host {
		some, err := b.hostNeeds(step)
		if err != nil {
			return nil, fmt.Errorf("host step %s: %w", step.Name, err)
		}
		all = append(all, some...)
	}
	return all, nil
}

func (b *builder) imageNeeds(written recipe.Image) ([]*need, error) {
	platforms, err := b.platformsOf(written)
	if err != nil || len(platforms) == 0 {
		return nil, err
	}
	if len(written.From) > 0 {
		source, err := b.sourceOf(written)
		if err != nil {
			return nil, fmt.Errorf("image %s: %w", written.Name, err)
		}
		return []*need{b.takenNeed(written, source, platforms)}, nil
	}
	var all []*need
	for _, platform := range platforms {
		spec, err := expandImage(written, withPlatform(b.vars, platform))
		if err == nil {
			all, err = b.addFileNeeds(all, spec.Files, platform)
		}
		if err != nil {
			return nil, fmt.Errorf("image %s for %s: %w", written.Name, platform, err)
		}
		if spec.Base[0].Image != scratch {
			all = append(all, b.baseNeed(spec.Base[0], platform))
		}
	}
	return all, nil
}

func (b *builder) hostNeeds(step recipe.HostStep) ([]*need, error) {
	sets, err := b.packageSets(step)
	if err != nil {
		return nil, err
	}
	var all []*need
	for _, set := range sets {
		all = append(all, b.packagesNeed(step, set))
	}
	for _, platform := range b.recipe.Platforms {
		if !hasHostFiles(step) {
			break
		}
		spec, err := expandHostFiles(step, withPlatform(b.vars, platform))
		if err == nil {
			all, err = b.addFileNeeds(all, spec.Files, platform)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (b *builder) addFileNeeds(all []*need, specs []recipe.File, platform string) ([]*need, error) {
	vars := withPlatform(b.vars, platform)
	for _, spec := range specs {
		name := cmp.Or(spec.Archive, spec.Path)
		if name == "" {
			continue
		}
		url, pin, err := b.downloadOf(name, vars)
		if err != nil {
			return nil, err
		}
		n := &need{Input: Input{
			Kind: InputFile, Name: name, Platforms: []string{platform}, Source: redact.URL(url), Pin: pin,
			Path: inputs.DownloadName(name, url), Optional: spec.Optional && spec.Archive == "" && url == "",
		}}
		if slices.ContainsFunc(all, func(other *need) bool { return other.sameAs(&n.Input) && other.Platforms[0] == platform }) {
			continue
		}
		n.find = func(ctx context.Context, n *need) error {
			files, err := b.findFiles(ctx, []recipe.File{spec}, vars)
			if err != nil {
				return err
			}
			for _, file := range files[0].inputs {
				n.Found = append(n.Found, file.String())
			}
			return nil
		}
		if url != "" {
			n.fetch = func(ctx context.Context, w *inputs.Writer) error {
				if strings.ContainsAny(n.Path, `*?[`) {
					return fmt.Errorf("the last part of its URL does not fit %s; download it yourself, and give it a name that does", name)
				}
				file, err := b.inputs.Download(ctx, name, url, pin)
				if err != nil {
					return err
				}
				return w.Add(ctx, n.Path, inputs.Content{Digest: file.Digest, Size: file.Size, Open: file.Entries[0].Open})
			}
		}
		all = append(all, n)
	}
	return all, nil
}

// imageNeed describes an existing image. fetch is used only if the image is in a registry.
func (b *builder) imageNeed(source recipe.Source, platforms []string, fetch func(context.Context, *inputs.Writer) error) *need {
	n := &need{Input: Input{Kind: InputImage, Name: source.Image, Platforms: platforms, Path: path.Clean(source.Image)}}
	if ref, err := origin.ParseReference(source.Image); err == nil && !origin.IsInput(source.Image) {
		n.Source, n.Pin, n.Path, n.Archives = origin.FullName(ref), pinOf(source.Image), b.origins.FolderOf(source.Image), source.Archives
		n.fetch = func(ctx context.Context, w *inputs.Writer) error {
			b.progress("pulling " + source.Image)
			return fetch(ctx, w)
		}
	}
	return n
}

func (b *builder) baseNeed(source recipe.Source, platform string) *need {
	n := b.imageNeed(source, []string{platform}, func(ctx context.Context, w *inputs.Writer) error {
		pulled, err := b.origins.Pull(ctx, source.Image)
		if err != nil {
			return err
		}
		kept, _ := pulled.Narrow([]string{platform})
		return b.origins.Save(ctx, w, pulled, kept)
	})
	n.find = func(ctx context.Context, n *need) error {
		found, err := b.origins.Find(ctx, source.Image, source.Archives, platform)
		if err == nil {
			n.Found = []string{found.Where}
		}
		return err
	}
	return n
}

func (b *builder) takenNeed(spec recipe.Image, source recipe.Source, platforms []string) *need {
	n := b.imageNeed(source, platforms, func(ctx context.Context, w *inputs.Writer) error { return b.saveTaken(ctx, w, source, platforms) })
	n.find = func(ctx context.Context, n *need) error {
		origins, serves, err := b.findPlatforms(ctx, spec, source, platforms)
		if err != nil {
			atHand := func(platform string) bool { return b.origins.AtHand(ctx, source.Image, source.Archives, platform) }
			n.Platforms = slices.DeleteFunc(slices.Clone(platforms), atHand)
			return err
		}
		n.Platforms = nil
		for _, found := range origins {
			n.Found, n.Platforms = append(n.Found, found.Where), append(n.Platforms, serves[found]...)
		}
		n.partial = len(origins) == 1 && origins[0].IsCopy && origins[0].IsPartial() && slices.Equal(platforms, recipe.Platforms())
		return nil
	}
	return n
}

func (b *builder) packagesNeed(step recipe.HostStep, set *pkgrepo.Set) *need {
	n := &need{Input: Input{
		Kind: InputPackages, Name: strings.TrimSpace(strings.Join(set.Names, ", ") + " " + set.Version),
		System: set.System, Platforms: []string{set.Platform}, Path: set.Folder(),
	}}
	for _, r := range set.Repositories {
		n.Repositories = append(n.Repositories, Repository{URL: redact.URL(r.URL), Suites: r.Suites, Key: redact.URL(r.Key)})
	}
	n.find = func(ctx context.Context, n *need) error {
		b.progress("finding the packages of host step " + step.Name)
		packages, err := set.Find(ctx)
		for _, p := range packages {
			n.Found = append(n.Found, p.File)
		}
		return err
	}
	if len(set.Repositories) > 0 {
		n.fetch = func(ctx context.Context, w *inputs.Writer) error {
			b.progress(fmt.Sprintf("downloading the packages for %s on %s", set.System, set.Platform))
			return set.Fetch(ctx, w)
		}
	}
	return n
}
