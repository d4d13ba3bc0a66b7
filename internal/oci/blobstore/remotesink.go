package blobstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// remoteSink writes to a registry. Every manifest gets a tag of its own, because some registries delete untagged
// manifests even if an index lists them: https://github.com/distribution/distribution/issues/3178.
type remoteSink struct {
	*Remote
	recheck bool
	plan    Plan
	// currentDigest returns the digest that the location's tag names. Holds asks for it early,
	// which saves Commit a round trip at the end of the copy.
	currentDigest func() (string, error)
	// damaged holds the digests that the registry has with the wrong content.
	damaged sync.Map
	// bodyLimit is shared by the uploads: see [chunking].
	bodyLimit atomic.Int64
}

func openRemoteSink(ctx context.Context, loc Location, opts SinkOptions) (*remoteSink, error) {
	remote, err := openRemote(loc, opts.Registry)
	if err != nil {
		return nil, err
	}
	remote.access.Push = true
	s := &remoteSink{Remote: remote, recheck: opts.Recheck}
	s.currentDigest = sync.OnceValues(func() (string, error) { return s.resolveTag(ctx, loc.Tag) })
	return s, nil
}

func (s *remoteSink) Existing() Source { return s.Remote }

func (s *remoteSink) Begin(plan Plan) error {
	s.plan = plan
	return nil
}

func (s *remoteSink) Holds(ctx context.Context, p *Piece) (bool, error) {
	var ahead sync.WaitGroup
	defer ahead.Wait()
	if IsIndex(p.MediaType) && s.loc.Tag != "" {
		ahead.Go(func() { _, _ = s.currentDigest() }) // Commit takes the result
	}
	var err error
	switch {
	case s.recheck:
		err = Check(ctx, s.Remote, p.Descriptor, nil)
	case !p.IsManifest():
		err = s.Stat(ctx, p.Descriptor)
	}
	if IsFault(err) && !errors.Is(err, ErrNotFound) {
		s.damaged.Store(p.Digest, true)
	}
	if mustSend(err) {
		return false, nil
	} else if err != nil || !p.IsManifest() {
		return err == nil, err
	}
	// Ask by tag and not by digest, to restore a tag that another tool's copy has dropped.
	current, err := s.resolveTag(ctx, ownTag(p))
	tagged := current == p.Digest.String()
	if !tagged || p.Subject == "" || p.Tag != "" {
		return tagged, err
	}
	// A run may have died between a referrer and the fallback index that lists it.
	listed := false
	note := func(a Attachment) error {
		listed = listed || a.Descriptor.Digest == p.Digest
		return nil
	}
	hasAPI, err := s.referrers(ctx, p.Subject, note)
	if err == nil && !hasAPI {
		err = s.fallbackReferrers(ctx, p.Subject, note)
	}
	return listed, err
}

// mustSend reports whether a failed look-up means that the piece has to be sent. That includes a 403,
// which Artifactory answers for what it lacks: sending a piece twice does no harm.
func mustSend(err error) bool { return IsFault(err) || forbidden(err) }

func forbidden(err error) bool {
	refusal, refused := registry.AsStatusError(err)
	return refused && refusal.Status == http.StatusForbidden
}

func ownTag(p *Piece) string { return cmp.Or(p.Tag, DigestTag(p.Digest, keepSuffix)) }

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

func (s *remoteSink) Put(ctx context.Context, p *Piece, content io.ReadSeeker) (outcome Outcome, err error) {
	_, damaged := s.damaged.Load(p.Digest)
	if p.IsManifest() {
		err = s.putManifest(ctx, p, ownTag(p))
	} else {
		outcome, err = (&upload{sink: s, piece: p, content: content, mayMount: !damaged}).run(s.access.Scope(ctx))
	}
	if err == nil && damaged && IsFault(Check(ctx, s.Remote, p.Descriptor, nil)) {
		err = fmt.Errorf("the registry keeps its damaged copy in place of the new one: "+
			"remove %s from the registry's storage, then run the command again", p.Digest)
	}
	return outcome, err
}

func (s *remoteSink) Commit(ctx context.Context) (bool, error) {
	if s.plan.Tag == "" {
		return false, nil
	}
	if current, err := s.currentDigest(); current == s.plan.Root.Digest.String() || err != nil {
		return false, err
	}
	if err := s.putManifest(ctx, s.plan.Root, s.plan.Tag); err != nil {
		return false, fmt.Errorf("writing the tag %s: %w", s.plan.Tag, err)
	}
	return true, nil
}

func (s *remoteSink) putManifest(ctx context.Context, p *Piece, tag string) error {
	err := s.repo.PushReference(s.access.Scope(ctx), p.Plain(), bytes.NewReader(p.Data), tag)
	if err == nil {
		return nil
	}
	refusal, refused := registry.AsStatusError(err)
	switch {
	case !refused:
	case refusal.HasCode(errcode.ErrorCodeManifestBlobUnknown, errcode.ErrorCodeBlobUnknown):
		return fmt.Errorf("%w; the registry has lost something that it had a moment ago, "+
			"perhaps to its clean-up: run the command again", refusal)
	case refusal.Status == http.StatusUnsupportedMediaType || refusal.HasCode(errcode.ErrorCodeManifestInvalid) ||
		refusal.Status == http.StatusBadRequest && !refusal.HasCode(errcode.ErrorCodeNameInvalid, errcode.ErrorCodeDenied, "TAG_INVALID"):
		return fmt.Errorf("%w; %s", refusal, mediaTypeRemedy(p))
	}
	return s.access.Explain(err)
}

func mediaTypeRemedy(p *Piece) string {
	rejected := "the registry rejects the media type " + p.MediaType
	switch {
	case p.MediaType == mediaTypeDockerManifest || p.MediaType == mediaTypeDockerList:
		return rejected + `: allow Docker types there (zot: add "docker2s2" to http.compat), or build from OCI images`
	case p.MediaType == ocispec.MediaTypeImageIndex:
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
