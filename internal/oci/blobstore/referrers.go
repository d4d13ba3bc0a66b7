package blobstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

const (
	// MaxAttachments bounds the signatures and other referrers of a bundle.
	MaxAttachments = 1024
	// MaxMetadataSize bounds all manifests of a bundle together, and its own files together.
	MaxMetadataSize = 32 << 20
	// maxListedTags is the number of tags beyond which listing a repository is slower than asking for each tag.
	maxListedTags = 20000
)

// Suffixes of the tags that are named after a digest.
const (
	// SignatureSuffix is that of cosign's signatures.
	SignatureSuffix = ".sig"
	// keepSuffix is that of the tag that keeps a registry's garbage collection from deleting a manifest.
	keepSuffix = ".accel"
)

func cosignSuffixes() []string { return []string{SignatureSuffix, ".att", ".sbom"} }

// DigestTag returns the tag for a digest. With no suffix it is the referrers API's fallback tag.
func DigestTag(d digest.Digest, suffix string) string {
	return strings.Replace(d.String(), ":", "-", 1) + suffix
}

// Attachments implements [Source]. A look-up that fails is an error: it may have hidden a signature.
//
// It asks the referrers API, the API's fallback tag, and cosign's tags, which oras-go does not know:
// https://github.com/sigstore/cosign/blob/main/specs/SIGNATURE_SPEC.md#tag-based-discovery.
func (r *Remote) Attachments(ctx context.Context, subjects []ocispec.Descriptor) ([]Attachment, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Lookups)
	listing := once(func() ([]string, error) { return r.tags(ctx) })

	var mu sync.Mutex
	var found []Attachment
	var size int
	add := func(a Attachment) error {
		mu.Lock()
		defer mu.Unlock()
		found, size = append(found, a), size+len(a.Descriptor.Data)
		if len(found) > MaxAttachments || size > MaxMetadataSize {
			return fmt.Errorf("its signatures and other referrers exceed the limits of %d manifests and %d bytes",
				MaxAttachments, MaxMetadataSize)
		}
		return nil
	}
	// The list of tags is read anyway for the further subjects. A search for the root's signature alone does not wait for it.
	if len(subjects) > 1 {
		group.Go(func() error { return r.wrappedReferrers(ctx, subjects[0].Digest, listing, add) })
	}
	for i, subject := range subjects {
		group.Go(func() error { return r.referrers(ctx, subject.Digest, add) })
		// The fallback index is read either way: a registry may have gained the API since it was written.
		for _, suffix := range append(cosignSuffixes(), "") {
			group.Go(func() (err error) {
				tag := DigestTag(subject.Digest, suffix)
				switch {
				case i > 0 && rulesOut(listing, subject.Digest, tag):
				case suffix == "":
					err = r.fallbackReferrers(ctx, subject.Digest, add)
				default:
					err = r.cosignAttachment(ctx, subject, tag, listing, add)
				}
				// Artifactory answers 403 for a tag that is yet to be pushed, and its list of tags tells that from a refusal.
				if r.access.Push && forbidden(err) && lacks(listing, tag) {
					return nil
				}
				return err
			})
		}
	}
	err := group.Wait()
	// These are the first requests to a destination, so a refused login has nothing to do with signatures.
	if denial, ok := registry.AsStatusError(err); ok && r.access.Push && denial.Status == http.StatusUnauthorized {
		return nil, r.access.Explain(denial)
	}
	return found, err
}

// rulesOut reports whether the list of tags proves that a tag is absent, which saves a request. A pull-through cache
// lists only the tags that it was asked for, so the list is trusted only if it has the subject's own tag.
func rulesOut(listing func() ([]string, error), subject digest.Digest, tag string) bool {
	tags, err := listing()
	return err == nil && slices.Contains(tags, DigestTag(subject, keepSuffix)) && !slices.Contains(tags, tag)
}

// lacks reports whether the repository is known to be without a tag.
func lacks(listing func() ([]string, error), tag string) bool {
	tags, err := listing()
	if refusal, refused := registry.AsStatusError(err); refused {
		return refusal.HasCode(errcode.ErrorCodeNameUnknown)
	}
	return err == nil && !slices.Contains(tags, tag)
}

// lookUpError adds where the search failed. It leaves a network error as it is, since that is not about the search.
func lookUpError(where string, err error) error {
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable || registry.CannotConnect(err) {
		return err
	}
	return fmt.Errorf("looking for signatures and other referrers %s: %w", where, err)
}

// tagged returns the manifest under a tag. If the error is [ErrDamaged], the descriptor is set.
func (r *Remote) tagged(ctx context.Context, tag string) (ocispec.Descriptor, error) {
	desc, err := r.manifest(ctx, tag)
	if err == nil && !IsManifest(desc.MediaType) {
		err = errNoManifest
	}
	if err != nil {
		return desc, lookUpError("under the tag "+tag, err)
	}
	return desc, nil
}

func (r *Remote) cosignAttachment(ctx context.Context, subject ocispec.Descriptor, tag string, listing func() ([]string, error),
	add func(Attachment) error,
) error {
	desc, err := r.tagged(ctx, tag)
	if errors.Is(err, ErrNotFound) && subject.ArtifactType == ArtifactType && strings.HasSuffix(tag, SignatureSuffix) {
		desc, err = r.spareSignatures(ctx, subject.Digest, listing)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err == nil, errors.Is(err, ErrDamaged): // the damage shows when it is read by digest
		return add(Attachment{Descriptor: desc, Subject: subject.Digest, Tag: tag})
	}
	return err
}

func (r *Remote) fallbackReferrers(ctx context.Context, subject digest.Digest, add func(Attachment) error) error {
	list, err := r.tagged(ctx, DigestTag(subject, ""))
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case !IsIndex(list.MediaType) || list.Digest == subject:
		return nil // something else has that tag
	}
	var index ocispec.Index
	if err := json.Unmarshal(list.Data, &index); err != nil {
		return lookUpError("under the tag "+DigestTag(subject, ""), err)
	}
	for _, desc := range index.Manifests {
		desc.Data = nil
		if err := add(Attachment{Descriptor: desc, Subject: subject, MayBeDeleted: true}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Remote) tags(ctx context.Context) ([]string, error) {
	var tags []string
	seen := 0
	err := r.repo.Tags(r.access.Scope(ctx), "", func(page []string) error {
		tags = append(tags, page...)
		seen += max(len(page), 50) // short pages count too, so that a list of empty ones ends
		if seen > maxListedTags {
			return errors.New("too many tags to list")
		}
		return nil
	})
	return tags, err
}
