package origin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
)

// FolderOf returns the place under the inputs for the fetched copy of a registry's image, or "" if image is no reference.
func (f *Finder) FolderOf(image string) string {
	ref, err := ParseReference(image)
	if err != nil {
		return ""
	}
	match, _ := f.Inputs.ImageFolder(folderName(ref))
	return match.Path
}

// folderName is short and has no colon, for Windows. Its hash keeps two references apart, also on a disk that ignores case.
func folderName(ref name.Reference) string {
	readable := path.Base(ref.Context().RepositoryStr()) + "_" + strings.TrimPrefix(ref.Identifier(), "sha256:")
	return fmt.Sprintf("%.48s_%.8s", regexp.MustCompile(`[^\w.-]`).ReplaceAllString(readable, "_"), digest.FromString(ref.Name()).Encoded())
}

// fetchedCopy returns what [Finder.Save] has written for ref, or nil. It leaves out what is damaged, as if that was never fetched.
func (f *Finder) fetchedCopy(ctx context.Context, ref name.Reference) *Found {
	found, _ := f.copies.Do(ref.Name(), func() (*Found, error) {
		match, ok := f.Inputs.ImageFolder(folderName(ref))
		if !ok {
			return nil, nil
		}
		s, err := f.openStore(ctx, match)
		if err != nil {
			return nil, err
		}
		top, _, err := readJSON[v1.IndexManifest](s, "index.json")
		if err != nil || len(top.Manifests) != 1 {
			return nil, err
		}
		d := top.Manifests[0]
		d.Annotations = nil
		found := &Found{Where: s.where, Digest: d.Digest, IsCopy: true}
		if _, pinned := ref.(name.Digest); pinned && !found.answersTo(ref) {
			return nil, nil
		}
		whole := func(h v1.Hash) bool { return f.isWhole(ctx, s, h) }
		switch {
		case !whole(d.Digest):
			found.absent = []v1.Descriptor{{}}
		case d.MediaType.IsIndex():
			var index v1.ImageIndex
			if index, err = s.index(d); err == nil {
				err = found.addIndex(index, whole)
			}
		default:
			err = found.addImage(d, func() (v1.Image, error) { return s.image(d) })
		}
		if err != nil {
			return nil, err
		}
		return found, nil
	})
	return found
}

// isWhole reports whether a store has an index, or a manifest with its config and its layers.
func (f *Finder) isWhole(ctx context.Context, s store, h v1.Hash) bool {
	raw, err := s.document(h)
	var manifest v1.Manifest
	if err != nil || json.Unmarshal(raw, &manifest) != nil {
		return false
	}
	return !slices.ContainsFunc(blobsOf(&manifest), func(blob v1.Descriptor) bool {
		r, err := s.open(blobName(blob.Digest))
		if err != nil {
			return true
		}
		defer r.Close()
		if file, ok := r.(fs.File); ok && !f.Thorough {
			info, err := file.Stat()
			return err != nil || info.Size() != blob.Size
		}
		_, err = cache.Copy(ctx, io.Discard, cache.Verify(r, digest.Digest(blob.Digest.String())))
		return err != nil
	})
}

// blobsOf returns the config and the layers that a registry holds for a manifest.
func blobsOf(manifest *v1.Manifest) []v1.Descriptor {
	return slices.DeleteFunc(append([]v1.Descriptor{manifest.Config}, manifest.Layers...), func(blob v1.Descriptor) bool {
		return blob.Digest == v1.Hash{} || !blob.MediaType.IsDistributable()
	})
}

// mayOffer reports whether a fetched copy lacks a manifest that could be for platform. If not, the registry has none either.
func (f *Found) mayOffer(platform string) bool {
	return slices.ContainsFunc(f.absent, func(d v1.Descriptor) bool {
		return d.Platform == nil || Child{Descriptor: d}.nodePlatform() == platform
	})
}

// IsPartial reports whether an input lacks some of the manifests that its index lists.
func (f *Found) IsPartial() bool { return len(f.absent) > 0 }

// Save writes an image that was pulled into its OCI layout under the inputs, with the given children. The index keeps its bytes, so a
// build from the copy has the digest of a build from the registry. Each manifest follows its blobs, so Save can be killed at any point.
func (f *Finder) Save(ctx context.Context, w *inputs.Writer, pulled *Found, children []Child) error {
	dir := f.FolderOf(pulled.From)
	document := func(name string, data []byte) error {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		if name == "" {
			name = path.Join(ocispec.ImageBlobsDir, "sha256", digest.FromBytes(data).Encoded())
		}
		return w.Repair(ctx, path.Join(dir, name), inputs.Content{Digest: digest.FromBytes(data), Size: int64(len(data)), Open: open})
	}
	if pulled.root.MediaType.IsImage() {
		children = pulled.Children // Only its config says which platform it is for.
	}
	var documents [][]byte
	for _, child := range children {
		raw, err := saveBlobs(ctx, w, dir, child)
		if err != nil {
			return err
		}
		// A platform counts as fetched once its manifest is there, so its attestation must come before that.
		if child.runnable() {
			documents = append(documents, raw)
		} else {
			documents = slices.Insert(documents, 0, raw)
		}
	}
	for _, raw := range slices.Concat(pulled.indexes, documents) {
		if err := document("", raw); err != nil {
			return err
		}
	}
	root := v1.Descriptor{MediaType: pulled.root.MediaType, Digest: pulled.root.Digest, Size: pulled.root.Size}
	root.Annotations = map[string]string{ocispec.AnnotationRefName: pulled.From}
	top, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{root}})
	if err != nil {
		return err
	}
	if err := document(ocispec.ImageLayoutFile, []byte(`{"imageLayoutVersion":"`+ocispec.ImageLayoutVersion+`"}`)); err != nil {
		return err
	}
	return document(ocispec.ImageIndexFile, top)
}

// saveBlobs writes a child's config and layers, and returns its manifest.
func saveBlobs(ctx context.Context, w *inputs.Writer, dir string, child Child) ([]byte, error) {
	image, err := child.Image()
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	for _, blob := range blobsOf(manifest) {
		open := func() (io.ReadCloser, error) {
			l, err := image.LayerByDigest(blob.Digest)
			if err != nil {
				return nil, err
			}
			return l.Compressed()
		}
		content := inputs.Content{Digest: digest.Digest(blob.Digest.String()), Size: blob.Size, Open: open}
		if err := w.Repair(ctx, path.Join(dir, blobName(blob.Digest)), content); err != nil {
			return nil, err
		}
	}
	return image.RawManifest()
}
