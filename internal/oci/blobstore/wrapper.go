package blobstore

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// A wrapper is a substitute for an attachment of the root. It has no subject, and only the types of the bundle's own
// artifact, so a registry that holds the bundle takes it and does not treat it as an attachment. A tag links it to the root.
const (
	// wrapperSuffix follows the root's digest in the tag of a referrer's wrapper. The start of the referrer's digest ends the tag.
	wrapperSuffix = ".accel-referrer-"
	// spareSuffix is that of the wrapper for the root's signatures. It must not end in "sig", or zot takes it for cosign's tag.
	spareSuffix = ".accel-signatures"
)

// Types that wrappers share with the bundle's artifact and with cosign's signatures.
const (
	ArtifactType           = "application/vnd.kubectl-accel.bundle.v1"
	MediaTypeLock          = "application/vnd.kubectl-accel.lock.v1+json"
	MediaTypeSimpleSigning = "application/vnd.dev.cosign.simplesigning.v1+json"
)

// wrapperFor returns the wrapper of a referrer or of a manifest of signatures, which has its Data. For any other manifest it
// returns nil, because nodes cannot pull a wrapper. Its bytes are part of the bundle format, since readers compute them again.
func wrapperFor(original ocispec.Descriptor) *Piece {
	var m ocispec.Manifest
	if original.MediaType != ocispec.MediaTypeImageManifest || json.Unmarshal(original.Data, &m) != nil {
		return nil
	}
	referrer := m.Subject != nil && m.Config.MediaType == ocispec.MediaTypeEmptyJSON
	if !referrer && (len(m.Layers) == 0 || m.Layers[0].MediaType != MediaTypeSimpleSigning) {
		return nil
	}
	wrapper := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: ArtifactType,
		Config: ocispec.DescriptorEmptyJSON, Annotations: carrying(original),
	}
	// The layers keep the original's blobs from the registry's garbage collection.
	for _, blob := range append(m.Layers, m.Config) {
		if blob.Digest != wrapper.Config.Digest {
			wrapper.Layers = append(wrapper.Layers, ocispec.Descriptor{MediaType: MediaTypeLock, Digest: blob.Digest, Size: blob.Size})
		}
	}
	data, err := json.Marshal(wrapper)
	if err != nil {
		return nil
	}
	return NewPiece(wrapper.MediaType, data, "")
}

func wrapperTag(p *Piece) string {
	if p.Tag != "" {
		return DigestTag(p.Subject, spareSuffix)
	}
	return DigestTag(p.Subject, wrapperSuffix+p.Digest.Encoded()[:12])
}

// WrapRefused stores a referrer of the root in a wrapper, if failure says that the sink's registry does not take it as
// a referrer. Otherwise, and if the wrapper is refused too, it returns failure. The root must be in place.
func WrapRefused(ctx context.Context, sink Sink, p *Piece, failure error) error {
	s, isRegistry := sink.(*remoteSink)
	refusal, refused := registry.AsStatusError(failure)
	if !isRegistry || !refused || refusal.Temporary() || refusal.Status == http.StatusUnauthorized || errors.As(failure, &SourceError{}) {
		return failure
	}
	if s.putWrapper(ctx, p) != nil {
		return failure
	}
	s.substitutions.markWrapped()
	return nil
}

// putWrapper writes the tags that do not lead to p yet, since a registry may refuse to write a tag twice.
func (s *remoteSink) putWrapper(ctx context.Context, p *Piece) error {
	wrapper := wrapperFor(p.Descriptor)
	if wrapper == nil {
		return errors.ErrUnsupported
	}
	for _, tag := range []string{DigestTag(p.Digest, keepSuffix), wrapperTag(p)} {
		current, err := s.resolveTag(ctx, tag)
		if err == nil && current != p.Digest.String() && current != wrapper.Digest.String() {
			err = s.explainPush(ctx, wrapper, s.push(ctx, wrapper, tag))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putSpareSignatures also writes the root's signatures in a wrapper, if the root has a substitute.
// zot's retention setting deleteReferrers deletes the signatures of a manifest that zot does not hold.
func (s *remoteSink) putSpareSignatures(ctx context.Context, p *Piece) error {
	if p.Tag != DigestTag(p.Subject, SignatureSuffix) || p.Subject != s.plan.Root.Digest ||
		s.substitutions.of(p.Subject) == nil || wrapperFor(p.Descriptor) == nil {
		return nil
	}
	return s.putWrapper(ctx, p)
}

// holdsWrapped reports whether a referrer is in its wrapper. A recheck offers the referrer again, since the registry may take it by then.
func (s *remoteSink) holdsWrapped(ctx context.Context, p *Piece) (bool, error) {
	wrapper := wrapperFor(p.Descriptor)
	if wrapper == nil || s.recheck {
		return false, nil
	}
	if current, err := s.resolveTag(ctx, wrapperTag(p)); current != wrapper.Digest.String() {
		return false, err
	}
	s.substitutions.markWrapped()
	return true, nil
}

// wrappedReferrers finds the root's referrers that are in wrappers. A registry that does not list its tags has none to find.
// That hides no signature, because only the SBOM and the build records are wrapped.
func (r *Remote) wrappedReferrers(ctx context.Context, root digest.Digest, listing func() ([]string, error), add func(Attachment) error,
) error {
	tags, _ := listing()
	for _, tag := range tags {
		if !strings.HasPrefix(tag, DigestTag(root, wrapperSuffix)) {
			continue
		}
		desc, err := r.tagged(ctx, tag)
		if err == nil || errors.Is(err, ErrDamaged) { // the walk deals with the damage, so that a mirror can repair it
			err = add(Attachment{Descriptor: desc, Subject: root})
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// spareSignatures returns what [remoteSink.putSpareSignatures] has written, or [ErrNotFound].
func (r *Remote) spareSignatures(ctx context.Context, root digest.Digest, listing func() ([]string, error)) (ocispec.Descriptor, error) {
	tag := DigestTag(root, spareSuffix)
	if tags, _ := listing(); !slices.Contains(tags, tag) {
		return ocispec.Descriptor{}, ErrNotFound
	}
	return r.tagged(ctx, tag)
}
