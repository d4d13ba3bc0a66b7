package blobstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/registry"
)

const (
	// MaxAttachments bounds the signatures and other referrers of a bundle.
	MaxAttachments = 1024
	// MaxMetadataSize bounds all manifests of a bundle together, and its own files together.
	MaxMetadataSize = 32 << 20
	// maxListedTags is where listing a repository becomes dearer than asking for each tag.
	maxListedTags = 20000
)

// Suffixes of the tags that are named after a digest.
const (
	// SignatureSuffix is that of cosign's signatures.
	SignatureSuffix = ".sig"
	// keepSuffix is that of the tag that saves a manifest from a registry's clean-up.
	keepSuffix = ".accel"
)

func cosignSuffixes() []string { return []string{SignatureSuffix, ".att", ".sbom"} }

// DigestTag returns the tag for a digest. With no suffix it is the referrers API's fallback tag.
func DigestTag(d digest.Digest, suffix string) string {
	return strings.Replace(d.String(), ":", "-", 1) + suffix
}

// Attachments implements [Source]. The first subject is asked about tag by
// tag, since a pull-through cache lists only what it has seen; for the others
// one listing of the repository stands in for four requests each.
func (r *Remote) Attachments(ctx context.Context, subjects []ocispec.Descriptor) ([]Attachment, error) {
	group, ctx := errgroup.WithContext(r.scoped(ctx))
	group.SetLimit(Lookups)
	hasAPI := sync.OnceValues(func() (bool, error) { return r.hasReferrersAPI(ctx, subjects[0].Digest) })
	listing := sync.OnceValues(func() ([]string, error) { return r.tags(ctx) })

	var mu sync.Mutex
	var found []Attachment
	var size int
	add := func(a Attachment) error {
		mu.Lock()
		defer mu.Unlock()
		found, size = append(found, a), size+len(a.Descriptor.Data)
		if len(found) > MaxAttachments || size > MaxMetadataSize {
			return fmt.Errorf("its signatures and other referrers pass the limits of %d manifests and %d bytes", MaxAttachments, MaxMetadataSize)
		}
		return nil
	}
	for i, subject := range subjects {
		mayExist := func(tag string) bool {
			if i == 0 {
				return true
			}
			tags, err := listing()
			return err != nil || slices.Contains(tags, tag)
		}
		group.Go(func() error {
			if api, err := hasAPI(); err != nil || !api {
				return err
			}
			return r.referrers(ctx, subject, add)
		})
		// The fallback index is read either way: a registry may have gained the API since it was written.
		group.Go(func() error {
			if tag := DigestTag(subject.Digest, ""); mayExist(tag) {
				return r.fallbackReferrers(ctx, subject.Digest, add)
			}
			return nil
		})
		for _, suffix := range cosignSuffixes() {
			group.Go(func() error {
				tag := DigestTag(subject.Digest, suffix)
				if !mayExist(tag) {
					return nil
				}
				desc, err := r.manifest(ctx, tag)
				if err == nil || errors.Is(err, ErrDamaged) { // the damage shows when it is read by digest
					return add(Attachment{Descriptor: desc, Subject: subject.Digest, Tag: tag})
				}
				return r.unlessNone(err)
			})
		}
	}
	err := group.Wait()
	return found, err
}

// hasReferrersAPI takes any refusal for a no; oras-go takes only a 404.
func (r *Remote) hasReferrersAPI(ctx context.Context, subject digest.Digest) (bool, error) {
	resp, err := r.get(ctx, http.MethodGet, "referrers/"+subject.String(), 0)
	if _, refused := registry.AsRefusal(err); err != nil && !refused && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	supported := err == nil && strings.HasPrefix(resp.Header.Get("Content-Type"), ocispec.MediaTypeImageIndex)
	if err == nil {
		_ = resp.Body.Close()
	}
	return supported, nil
}

func (r *Remote) referrers(ctx context.Context, subject ocispec.Descriptor, add func(Attachment) error) error {
	pages := 0
	err := r.repo.Referrers(ctx, subject, "", func(page []ocispec.Descriptor) error {
		if pages++; pages > MaxAttachments {
			return errors.New("the registry's list of referrers does not end")
		}
		for _, desc := range page {
			desc.Data = nil
			if err := add(Attachment{Descriptor: desc, Subject: subject.Digest}); err != nil {
				return err
			}
		}
		return nil
	})
	return r.unlessNone(r.access.Explain(err))
}

// unlessNone drops the error of a look-up that found no attachment. What a
// destination cannot read gets replaced, but a source that fails must not pass for unsigned.
func (r *Remote) unlessNone(err error) error {
	if err == nil || absent(err) && (r.access.Push || errors.Is(err, ErrNotFound) || !IsFault(err)) {
		return nil
	}
	if !IsFault(err) {
		return err // the registry cannot be reached, whatever is asked of it
	}
	return fmt.Errorf("looking for signatures and other referrers: %w", err)
}

func (r *Remote) fallbackReferrers(ctx context.Context, subject digest.Digest, add func(Attachment) error) error {
	list, err := r.manifest(ctx, DigestTag(subject, ""))
	if err != nil {
		return r.unlessNone(err)
	}
	var index ocispec.Index
	if json.Unmarshal(list.Data, &index) != nil {
		return nil // something else has that tag
	}
	for _, desc := range index.Manifests {
		desc.Data = nil
		if err := add(Attachment{Descriptor: desc, Subject: subject}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Remote) tags(ctx context.Context) ([]string, error) {
	var tags []string
	seen := 0
	err := r.repo.Tags(r.scoped(ctx), "", func(page []string) error {
		tags = append(tags, page...)
		if seen += max(len(page), 50); seen > maxListedTags {
			return errors.New("too many tags to list")
		}
		return nil
	})
	return tags, err
}
