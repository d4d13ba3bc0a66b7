package blobstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote"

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
	// listing returns the repository's tags, as they were when it was first called.
	listing       func() ([]string, error)
	substitutions *Substitutions
	// indexingRepo is repo, but lists each referrer in the fallback index, even if the registry has the referrers API.
	indexingRepo *remote.Repository
	// proof is nil if every blob is to be hashed.
	proof *proof
}

func openRemoteSink(ctx context.Context, loc Location, opts SinkOptions) (*remoteSink, error) {
	r, err := openForPush(ctx, loc, opts.Registry)
	if err != nil {
		return nil, err
	}
	s := &remoteSink{Remote: r, recheck: opts.Recheck, substitutions: cmp.Or(opts.Substitutions, new(Substitutions))}
	s.currentDigest = once(func() (string, error) { return s.resolveTag(ctx, loc.Tag) })
	s.listing = once(func() ([]string, error) { return s.tags(ctx) })
	s.indexingRepo = &remote.Repository{Client: r.client, Reference: r.repo.Reference, SkipReferrersGC: true}
	if opts.MayLeaveHash {
		s.proof = newProof(ctx, s)
	}
	return s, s.indexingRepo.SetReferrersCapability(false)
}

func (s *remoteSink) Close() {
	if s.proof != nil {
		s.proof.stop()
	}
	s.Remote.Close()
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
	tagged, err := s.holdsManifest(ctx, p)
	if !tagged || p.Subject == "" || p.Tag != "" {
		return tagged, err
	}
	if listed, err := s.lists(ctx, p); listed || err != nil {
		return listed, err
	}
	return s.holdsWrapped(ctx, p)
}

// lists reports whether a referrer is listed for its subject. A run may have died between a referrer and the fallback index.
func (s *remoteSink) lists(ctx context.Context, p *Piece) (listed bool, err error) {
	note := func(a Attachment) error {
		listed = listed || a.Descriptor.Digest == p.Digest
		return nil
	}
	err = s.referrers(ctx, p.Subject, note)
	if err == nil && !listed {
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

func (s *remoteSink) Put(ctx context.Context, p *Piece, content io.ReadSeeker) (outcome Outcome, err error) {
	_, damaged := s.damaged.Load(p.Digest)
	if p.IsManifest() {
		err = s.putManifest(ctx, p)
	} else {
		outcome, err = (&upload{sink: s, piece: p, content: content, mayMount: !damaged}).run(s.access.Scope(ctx))
	}
	if err == nil && damaged && IsFault(Check(ctx, s.Remote, p.Descriptor, nil)) {
		err = fmt.Errorf("the registry keeps its damaged copy instead of the new one: remove %s from the registry's storage, "+
			"then run the command again", p.Digest)
	}
	return outcome, err
}

func (s *remoteSink) Commit(ctx context.Context) (bool, error) {
	if s.plan.Tag == "" {
		return false, nil
	}
	current, err := s.currentDigest()
	if withheld(err) {
		// The signatures that a pull policy asks for may have come since. If the tag stays hidden, it is written again.
		current, err = s.resolveTag(ctx, s.plan.Tag)
	}
	root := cmp.Or(s.substitutions.of(s.plan.Root.Digest), s.plan.Root)
	if current == root.Digest.String() || err != nil && !withheld(err) {
		return false, err
	}
	if err := s.explainPush(ctx, root, s.push(ctx, root, s.plan.Tag)); err != nil {
		return false, fmt.Errorf("writing the tag %s: %w", s.plan.Tag, err)
	}
	return true, nil
}
