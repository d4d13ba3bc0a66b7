package blobstore

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// A substitute is a manifest in OCI format that a registry holds in place of one that it refuses. Quay before 3.17.4 refuses
// an OCI index that lists a manifest in Docker's format, and zot refuses Docker's format altogether.
//
// The substitute has the original's bytes in an annotation, and the original's own tag. [Remote] reads the original out of it,
// so the bundle keeps its digest and its signatures. Converting the bundle would lose both.
const (
	annotationOriginal     = "kubectl-accel.dev/original"
	annotationOriginalType = "kubectl-accel.dev/original-type"
)

// IsDockerFormat reports whether the media type is that of Docker's manifest or manifest list.
func IsDockerFormat(mediaType string) bool {
	return mediaType == mediaTypeDockerManifest || mediaType == mediaTypeDockerList
}

// substituteFor returns the substitute of a manifest that has its Data, or nil if Docker's format has no part in it.
// Its bytes are part of the bundle format, since readers compute them again.
func substituteFor(original ocispec.Descriptor) *Piece {
	annotations := carrying(original)
	var (
		index     ocispec.Index
		manifest  ocispec.Manifest
		mediaType string
		data      []byte
		err       error
	)
	inDockerFormat := func(entry ocispec.Descriptor) bool { return IsDockerFormat(entry.MediaType) }
	switch {
	case IsIndex(original.MediaType) && json.Unmarshal(original.Data, &index) == nil &&
		(inDockerFormat(original) || slices.ContainsFunc(index.Manifests, inDockerFormat)):
		// Nodes never pull this index. The entries that it leaves out have tags of their own.
		index = ocispec.Index{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Annotations: annotations,
			Manifests: append([]ocispec.Descriptor{}, slices.DeleteFunc(index.Manifests, inDockerFormat)...),
		}
		mediaType = index.MediaType
		data, err = json.Marshal(index)
	case original.MediaType == mediaTypeDockerManifest && json.Unmarshal(original.Data, &manifest) == nil:
		manifest.MediaType, manifest.Annotations = ocispec.MediaTypeImageManifest, annotations
		manifest.Config.MediaType = ociType(manifest.Config.MediaType)
		for i, layer := range manifest.Layers {
			manifest.Layers[i].MediaType = ociType(layer.MediaType)
		}
		mediaType = manifest.MediaType
		data, err = json.Marshal(manifest)
	}
	if data == nil || err != nil {
		return nil
	}
	return NewPiece(mediaType, data, "")
}

// carrying returns the annotations that hold a manifest.
func carrying(original ocispec.Descriptor) map[string]string {
	return map[string]string{annotationOriginal: base64.StdEncoding.EncodeToString(original.Data), annotationOriginalType: original.MediaType}
}

// ImageSubstitute returns the digest that pods name where a registry refuses an image manifest, or "" if none would refuse it.
func ImageSubstitute(p *Piece) digest.Digest {
	if substitute := substituteFor(p.Descriptor); substitute != nil && !IsIndex(p.MediaType) {
		return substitute.Digest
	}
	return ""
}

// ociType returns OCI's name for one of Docker's types of blob. The content is the same under both.
func ociType(mediaType string) string {
	switch types.MediaType(mediaType) { //nolint:exhaustive // any other type stays
	case types.DockerConfigJSON:
		return ocispec.MediaTypeImageConfig
	case types.DockerLayer:
		return ocispec.MediaTypeImageLayerGzip
	case types.DockerUncompressedLayer:
		return ocispec.MediaTypeImageLayer
	case "application/vnd.docker.image.rootfs.diff.tar.zstd":
		return ocispec.MediaTypeImageLayerZstd
	case types.DockerForeignLayer:
		return string(types.OCIRestrictedLayer)
	}
	return mediaType
}

// originalOf returns the manifest that a substitute or a wrapper carries. Any other manifest is its own original.
func originalOf(stored ocispec.Descriptor) (ocispec.Descriptor, error) {
	var manifest struct{ Annotations map[string]string }
	if json.Unmarshal(stored.Data, &manifest) != nil || manifest.Annotations[annotationOriginal] == "" {
		return stored, nil //nolint:nilerr // what is no manifest is no substitute, and the caller checks it
	}
	data, err := base64.StdEncoding.DecodeString(manifest.Annotations[annotationOriginal])
	original := NewPiece(manifest.Annotations[annotationOriginalType], data, "").Descriptor
	// Nodes pull the substitute and signatures cover the original, so the one must follow from the other.
	if wanted := cmp.Or(substituteFor(original), wrapperFor(original)); err != nil || wanted == nil || wanted.Digest != stored.Digest {
		return stored, fmt.Errorf("%w: the substitute %s does not match the manifest that it carries", ErrDamaged, stored.Digest)
	}
	return original, nil
}

// substituted looks for a manifest in a substitute. It returns the original and the substitute's digest, or [ErrNotFound].
func (r *Remote) substituted(ctx context.Context, wanted digest.Digest) (original ocispec.Descriptor, as digest.Digest, err error) {
	stored, err := r.storedManifest(ctx, DigestTag(wanted, keepSuffix))
	if err == nil {
		original, err = originalOf(stored)
	}
	if err == nil && (stored.Digest == wanted || original.Digest != wanted) {
		err = ErrNotFound
	}
	return original, stored.Digest, err
}

// FindSubstitutes returns the digests of the substitutes that a repository holds, by the digests of the given manifests.
func FindSubstitutes(ctx context.Context, loc Location, opts registry.Options, manifests []digest.Digest,
) (map[digest.Digest]digest.Digest, error) {
	r, err := openRemote(loc, opts)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	found := map[digest.Digest]digest.Digest{}
	for _, manifest := range manifests {
		_, as, err := r.substituted(ctx, manifest)
		switch {
		case err == nil:
			found[manifest] = as
		case errors.Is(err, ErrNotFound), forbidden(err), withheld(err): // Artifactory and Harbor take Docker's format
		default:
			return nil, fmt.Errorf("looking for a substitute of %s: %w", manifest, err)
		}
	}
	return found, nil
}

// Substitutions collects the substitutes that a copy has written or found. It is safe for concurrent use.
type Substitutions struct {
	mu  sync.Mutex
	all []substitution
	// signed holds the digests of the substitutes that got a signature from the bundle.
	signed []digest.Digest
	// wrapped is set if a referrer is in a wrapper.
	wrapped bool
}

type substitution struct{ original, substitute *Piece }

func (s *Substitutions) add(original, substitute *Piece) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, substitution{original, substitute})
}

// of returns the substitute for a manifest, or nil.
func (s *Substitutions) of(original digest.Digest) *Piece {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range s.all {
		if one.original.Digest == original {
			return one.substitute
		}
	}
	return nil
}

// Images returns the substitutes for image manifests, by the digests of those.
func (s *Substitutions) Images() map[digest.Digest]ocispec.Descriptor {
	s.mu.Lock()
	defer s.mu.Unlock()
	images := map[digest.Digest]ocispec.Descriptor{}
	for _, one := range s.all {
		if !IsIndex(one.original.MediaType) {
			images[one.original.Digest] = one.substitute.Plain()
		}
	}
	return images
}

// MarkSigned notes that a substitute has a signature, so that the warning does not ask for one.
func (s *Substitutions) MarkSigned(substitute digest.Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signed = append(s.signed, substitute)
}

func (s *Substitutions) markWrapped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wrapped = true
}

// Warning tells the user what the substitutes and wrappers in a repository mean for them. It is empty if there are none.
func (s *Substitutions) Warning(repository string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	warning := s.formatWarning(repository)
	if !s.wrapped {
		return warning
	}
	return strings.TrimPrefix(warning+". Also, ", ". Also, ") + "the registry refuses the SBOM or the build record as a referrer, " +
		"so it holds that file under a tag. kubectl accel finds it there, but other tools do not. To give the SBOM to a scanner, " +
		"run `kubectl accel sbom`"
}

func (s *Substitutions) formatWarning(repository string) string {
	var images, unsigned int
	for _, one := range s.all {
		if !IsIndex(one.original.MediaType) {
			images++
			if !slices.Contains(s.signed, one.substitute.Digest) {
				unsigned++
			}
		}
	}
	const (
		kept = "The bundle keeps its digest and its signatures. " +
			"Give cosign that digest and not the tag, and copy the bundle only with mirror"
		converted = "the registry refuses images in Docker's format, so it holds substitutes in OCI format, with the same layers. " + kept +
			". On zot, leave the retention setting deleteReferrers off, since it would delete the bundle's referrers. "
	)
	switch {
	case unsigned > 0:
		return converted + "Pods name the substitutes, and the bundle has no signatures for them. If your cluster admits only signed images, " +
			"run `kubectl accel sign` on the bundle in " + repository
	case images > 0:
		return converted + "Pods name the substitutes, which are signed too"
	case len(s.all) > 0:
		return "the registry refuses an OCI index that lists images in Docker's format, so it holds a substitute for that index. " + kept
	}
	return ""
}
