package origin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Limits on an index.
const (
	maxNesting  = 4
	maxChildren = 1000
)

// Found is an existing image, for one platform or for several.
type Found struct {
	// Where is the registry or the input that holds it.
	Where string
	// Digest is that of its index or its only manifest. A docker save tar has none.
	Digest v1.Hash
	// Index is its own index, if that is flat and all of Children are at hand.
	Index    v1.ImageIndex
	Children []Child
	// From is the reference that it was pulled by. It is empty for an input.
	From string
	// IsCopy marks an input that [Finder.Save] wrote.
	IsCopy bool

	// root and indexes are what a copy needs beside the children. absent lists the manifests that an input lacks.
	root    v1.Descriptor
	indexes [][]byte
	absent  []v1.Descriptor
	names   []string
	visited int
}

func (f *Found) String() string {
	if len(f.names) == 0 {
		return "an image with no name in " + f.Where
	}
	return f.names[0] + " in " + f.Where
}

// Child is one manifest of an image.
type Child struct {
	// Descriptor always has a Platform.
	v1.Descriptor
	Image func() (v1.Image, error)

	config v1.Hash // the config's digest, if that is known without calling Image
}

// For returns the manifest that a node of the platform runs. That is never an
// attestation, nor one for a variant that only some processors have.
func (f *Found) For(platform string) (Child, bool) {
	i := slices.IndexFunc(f.Children, func(c Child) bool { return c.runnable() && c.nodePlatform() == platform })
	if i < 0 {
		return Child{}, false
	}
	return f.Children[i], true
}

// Narrow returns the children for platforms, with their attestations, and whether that leaves another platform out.
func (f *Found) Narrow(platforms []string) (kept []Child, narrowed bool) {
	wanted := map[string]bool{}
	for _, c := range f.Children {
		if c.runnable() {
			// An image that holds only data may have one manifest for several platforms.
			fits := slices.Contains(platforms, c.Platform.OS+"/"+c.Platform.Architecture)
			wanted[c.Digest.String()] = wanted[c.Digest.String()] || fits
			narrowed = narrowed || !fits
		}
	}
	for _, c := range f.Children {
		if c.runnable() && wanted[c.Digest.String()] || wanted[c.Annotations[attestedAnnotation]] {
			kept = append(kept, c)
		}
	}
	return kept, narrowed
}

// attestedAnnotation names the manifest that one of BuildKit's attestations describes.
const attestedAnnotation = "vnd.docker.reference.digest"

func (c Child) runnable() bool {
	return c.Platform.OS != "" && c.Platform.OS != "unknown" && c.Annotations[attestedAnnotation] == ""
}

func (c Child) nodePlatform() string {
	platform, _ := recipe.ParsePlatform(strings.TrimSuffix(c.Platform.OS+"/"+c.Platform.Architecture+"/"+c.Platform.Variant, "/"))
	return platform
}

func (c Child) configDigest() (v1.Hash, error) {
	if c.config != (v1.Hash{}) {
		return c.config, nil
	}
	image, err := c.Image()
	if err != nil {
		return v1.Hash{}, err
	}
	return image.ConfigName()
}

// answersTo reports whether an image from an input is the one that ref names. A digest in ref outranks its tag.
func (f *Found) answersTo(ref name.Reference) bool {
	if pinned, ok := ref.(name.Digest); ok {
		return pinned.DigestStr() == f.Digest.String()
	}
	return slices.ContainsFunc(f.names, func(text string) bool {
		tag, err := name.NewTag(text)
		return err == nil && tag.Name() == ref.Name()
	})
}

// addIndex adds the manifests under index for which present is true.
func (f *Found) addIndex(index v1.ImageIndex, present func(v1.Hash) bool) error {
	f.Index = index
	return f.addChildren(index, present, 1)
}

func (f *Found) addChildren(index v1.ImageIndex, present func(v1.Hash) bool, depth int) error {
	manifest, err := index.IndexManifest()
	if err != nil {
		return err
	}
	raw, err := index.RawManifest()
	if err != nil {
		return err
	}
	f.indexes = append(f.indexes, raw)
	f.visited += len(manifest.Manifests)
	if depth > maxNesting || f.visited > maxChildren {
		return fmt.Errorf("its index exceeds the limit of %d levels or %d manifests", maxNesting, maxChildren)
	}
	for _, d := range manifest.Manifests {
		switch {
		case d.MediaType.IsImage() && present(d.Digest):
			err = f.addImage(d, func() (v1.Image, error) { return index.Image(d.Digest) })
		case d.MediaType.IsIndex() && present(d.Digest):
			f.Index = nil
			var inner v1.ImageIndex
			if inner, err = index.ImageIndex(d.Digest); err == nil {
				err = f.addChildren(inner, present, depth+1)
			}
		case d.MediaType.IsImage() || d.MediaType.IsIndex():
			f.Index, f.absent = nil, append(f.absent, d)
		default:
			f.Index = nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Found) addImage(d v1.Descriptor, load func() (v1.Image, error)) error {
	if d.Platform == nil {
		image, err := load()
		if err != nil {
			return err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return fmt.Errorf("reading the config of %s: %w", d.Digest, err)
		}
		d.Platform = config.Platform()
		if d.Platform == nil {
			d.Platform = &v1.Platform{OS: "unknown", Architecture: "unknown"}
		}
	}
	f.Children = append(f.Children, Child{Descriptor: d, Image: load})
	return nil
}
