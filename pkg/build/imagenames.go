package build

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/kubectl-accel/kubectl-accel/internal/build/origin"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// imageNamer finds the recipe's image for each image that the manifests name. A vendor's manifest has
// the vendor's reference, and the bundle stores the recipe's name in its place, which is all that install knows.
type imageNamer struct {
	*builder
	// known lists the names of the bundle's images.
	known []string
	// published holds the references that the recipe takes its images from. It is nil until one is needed.
	published []publishedImage
	// unread says why the references in some input are missing from published.
	unread error
	// taken holds, by image, the first reference in a manifest that stood for it.
	taken map[string]reference
}

// publishedImage is one of the recipe's images, under a reference that its vendor gave it.
type publishedImage struct {
	name string
	reference
}

// reference is an image reference in a form that can be compared: ubuntu equals docker.io/library/ubuntu:latest.
type reference struct {
	written, repository, tag, digest string
}

func parseReference(written string) (reference, bool) {
	r := reference{written: written}
	tagged, digest, _ := strings.Cut(strings.TrimPrefix(written, "oci://"), "@")
	tag, err := name.NewTag(tagged)
	if err != nil {
		return r, false
	}
	r.repository, r.tag, r.digest = tag.Context().Name(), tag.TagStr(), digest
	return r, true
}

// same reports whether two references of one repository name the same image. A digest outranks a tag.
func (r reference) same(other reference) bool {
	if r.digest != "" && other.digest != "" {
		return r.digest == other.digest
	}
	return r.tag == other.tag
}

func (b *builder) newImageNamer() *imageNamer {
	n := &imageNamer{builder: b, known: []string{bundle.AgentImage}, taken: map[string]reference{}}
	for _, image := range b.recipe.Images {
		n.known = append(n.known, image.Name)
	}
	return n
}

// resolve returns the name of the image that a manifest means, and what the bundle's copy of the manifest calls it.
// Its error continues the sentence "... names the image X, which".
func (n *imageNamer) resolve(ctx context.Context, written string) (image, stored string, err error) {
	own, tag, _ := strings.Cut(written, ":")
	// After the colon comes a registry's port if there is a slash, and then own is a host.
	if slices.Contains(n.known, own) && !strings.ContainsAny(tag, "/@") {
		return own, written, nil
	}
	ref, _ := parseReference(written) // one that does not parse has no repository, and matches nothing
	match, err := n.find(ctx, ref)
	if err != nil {
		return "", "", err
	}
	// Some vendors publish different programs as tags of one repository.
	if first, ok := n.taken[match.name]; ok && first.repository == ref.repository && !first.same(ref) {
		return "", "", fmt.Errorf("differs from %s, but the recipe has only the image %s for both; give each an image with its own from",
			first.written, match.name)
	}
	n.taken[match.name] = ref
	if !match.same(ref) && ref.tag != name.DefaultTag {
		n.warn(fmt.Sprintf("the manifests name %s, and get the recipe's image %s (%s) in its place", written, match.name, match.written))
	}
	return match.name, match.name, nil
}

// find returns the image that is taken from ref, or else the only one from its repository.
func (n *imageNamer) find(ctx context.Context, ref reference) (publishedImage, error) {
	n.listPublished(ctx)
	matches := slices.DeleteFunc(slices.Clone(n.published), func(p publishedImage) bool { return p.repository != ref.repository })
	if slices.ContainsFunc(matches, func(p publishedImage) bool { return p.same(ref) }) {
		matches = slices.DeleteFunc(matches, func(p publishedImage) bool { return !p.same(ref) })
	}
	if len(matches) == 0 && n.unread != nil {
		return publishedImage{}, fmt.Errorf("may be in an input that could not be read: %w", n.unread)
	}
	if len(matches) == 0 {
		return publishedImage{}, fmt.Errorf("is not in the bundle; give it as the from of one of the recipe's images, or use one of %s",
			strings.Join(n.known, ", "))
	}
	first := matches[0]
	if i := slices.IndexFunc(matches, func(p publishedImage) bool { return p.name != first.name }); i >= 0 {
		return publishedImage{}, fmt.Errorf("could be the recipe's image %s or %s; give exactly that reference as the from of just one",
			first.name, matches[i].name)
	}
	if ref.digest != "" && !slices.ContainsFunc(matches, func(p publishedImage) bool { return p.digest == ref.digest }) {
		return publishedImage{}, fmt.Errorf("pins a digest that the recipe's %s does not; give exactly that reference as the from of %s",
			first.written, first.name)
	}
	return first, nil
}

// listPublished collects the reference in each entry of from. Entries that the build values rule out count too,
// so the manifests need no edit when a value switches an image to a mirror, or to one that is assembled.
func (n *imageNamer) listPublished(ctx context.Context) {
	if n.published != nil {
		return
	}
	n.published = []publishedImage{}
	for _, image := range n.allImages {
		if !slices.Contains(n.known, image.Name) {
			continue
		}
		for _, source := range image.From {
			from, err := n.vars.Expand(source.Image)
			references := []string{from}
			if err == nil && origin.IsInput(from) {
				references, err = n.origins.References(ctx, from)
			}
			n.unread = cmp.Or(n.unread, err)
			for _, written := range references {
				if ref, ok := parseReference(written); ok {
					n.published = append(n.published, publishedImage{image.Name, ref})
				}
			}
		}
	}
}
