package blobstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

func ownTag(p *Piece) string { return cmp.Or(p.Tag, DigestTag(p.Digest, keepSuffix)) }

// holdsManifest reports whether a manifest's own tag names it, its substitute or its wrapper.
// It asks by tag and not by digest, to restore a tag that another tool's copy has dropped.
func (s *remoteSink) holdsManifest(ctx context.Context, p *Piece) (bool, error) {
	current, err := s.resolveTag(ctx, ownTag(p))
	if withheld(err) {
		// A pull policy hides the manifest and not its tag, and this tag has the digest in its name.
		tags, err := s.listing()
		return err == nil && p.Tag == "" && slices.Contains(tags, ownTag(p)), nil
	}
	if current == "" || current == p.Digest.String() {
		return current != "", err
	}
	if wrapper := wrapperFor(p.Descriptor); wrapper != nil && current == wrapper.Digest.String() {
		return p.Subject != "" && p.Tag == "", nil
	}
	// A recheck offers the original again, since the registry may have learnt to take it.
	substitute := substituteFor(p.Descriptor)
	if substitute == nil || current != substitute.Digest.String() || s.recheck {
		return false, nil
	}
	s.substitutions.add(p, substitute)
	return true, nil
}

// withheld reports whether a policy of the registry keeps a manifest from being read.
func withheld(err error) bool {
	refusal, refused := registry.AsStatusError(err)
	return refused && refusal.Status == http.StatusPreconditionFailed
}

// resolveTag returns the digest that a tag names, or "" if the registry does not say.
func (s *remoteSink) resolveTag(ctx context.Context, tag string) (string, error) {
	resp, err := s.get(ctx, http.MethodHead, "manifests/"+tag, 0)
	if mustSend(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	return resp.Header.Get("Docker-Content-Digest"), nil
}

// putManifest writes a manifest under its own tag. If the registry refuses its format, it writes the substitute.
func (s *remoteSink) putManifest(ctx context.Context, p *Piece) error {
	if err := s.putSpareSignatures(ctx, p); err != nil {
		return err
	}
	substitute := substituteFor(p.Descriptor)
	// No registry takes an index that lists a manifest which it has refused.
	listsRefused := slices.ContainsFunc(p.Children, func(child *Piece) bool { return s.substitutions.of(child.Digest) != nil })
	if substitute == nil || !listsRefused {
		if err := s.push(ctx, p, ownTag(p)); substitute == nil || !refusesFormat(err) {
			return s.explainPush(ctx, p, err)
		}
	}
	// The first tag keeps the substitute for the pods that name it, even if the original takes the second one later.
	for _, tag := range slices.Compact([]string{ownTag(substitute), DigestTag(p.Digest, keepSuffix), ownTag(p)}) {
		if err := s.push(ctx, substitute, tag); err != nil {
			return s.explainPush(ctx, substitute, err)
		}
	}
	s.substitutions.add(p, substitute)
	return nil
}

func (s *remoteSink) push(ctx context.Context, p *Piece, tag string) error {
	repo := s.repo
	// Quay lists no referrers of a manifest that it lacks, so those of a substituted one also go into the fallback index.
	if s.substitutions.of(p.Subject) != nil {
		repo = s.indexingRepo
	}
	return repo.PushReference(s.access.Scope(ctx), p.Plain(), bytes.NewReader(p.Data), tag)
}

// refusesFormat reports whether a registry has refused a manifest for what it is, and not for its name or its blobs.
func refusesFormat(err error) bool {
	refusal, refused := registry.AsStatusError(err)
	if !refused || refusal.Immutable() || refusal.HasCode(errcode.ErrorCodeManifestBlobUnknown, errcode.ErrorCodeBlobUnknown,
		errcode.ErrorCodeNameInvalid, errcode.ErrorCodeNameUnknown, errcode.ErrorCodeDenied, "TAG_INVALID") {
		return false
	}
	return refusal.HasCode(errcode.ErrorCodeManifestInvalid) ||
		slices.Contains([]int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType}, refusal.Status)
}

// explainPush adds the cause and the next step to the failure of a manifest, if it has failed.
func (s *remoteSink) explainPush(ctx context.Context, p *Piece, err error) error {
	refusal, refused := registry.AsStatusError(err)
	switch {
	case err == nil:
		return nil
	case !refused:
	case refusal.HasCode(errcode.ErrorCodeManifestBlobUnknown, errcode.ErrorCodeBlobUnknown):
		return fmt.Errorf("%w; the registry has lost something that it had a moment ago, perhaps in its garbage collection: "+
			"run the command again", refusal)
	case refusesFormat(err) && (refusal.Status != http.StatusMethodNotAllowed || s.takesUploads(ctx)):
		return fmt.Errorf("%w; %s", refusal, formatRemedy(p))
	}
	return s.access.Explain(err)
}

// takesUploads tells the two meanings of a 405 apart: ECR refuses a manifest so, and a read-only registry every write.
func (s *remoteSink) takesUploads(ctx context.Context) bool {
	_, err := (&upload{sink: s}).do(s.access.Scope(ctx), http.MethodPost, s.url("blobs/uploads/"), 0)
	return err == nil
}

func formatRemedy(p *Piece) string {
	rejected := "the registry rejects the media type " + p.MediaType
	switch {
	case p.Subject != "" && p.Tag == "":
		return fmt.Sprintf("the registry rejects this referrer, a manifest with the artifact type %q and a subject: "+
			"allow that type there, or use a registry that takes the referrers of OCI 1.1, such as Harbor, zot or distribution", p.ArtifactType)
	case IsIndex(p.MediaType):
		return rejected + ": use one that takes OCI indexes, " +
			"such as Harbor, zot, distribution or `kubectl accel registry serve` (Huawei's shared SWR does not)"
	case p.ArtifactType != "":
		return fmt.Sprintf("%s with the artifact type %q: add that type and %s to the registry's allowed types, "+
			"or use one that takes any OCI artifact, such as Harbor, zot, distribution or Quay from 3.12",
			rejected, p.ArtifactType, ocispec.MediaTypeEmptyJSON)
	default:
		return rejected + ": allow OCI images there, or use a registry that takes them, such as Harbor, zot or distribution"
	}
}
