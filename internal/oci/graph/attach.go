package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// subjects returns the manifests that something may be attached to, the root first.
func (t *Tree) subjects() []ocispec.Descriptor {
	return subjectsAmong(slices.Concat([]*blobstore.Piece{t.Root}, t.Root.Children, t.Indexes, t.Attachments))
}

// subjectsAmong leaves out cosign's manifests of signatures. Such a manifest gets another digest with each new
// signature, so nothing can stay attached to it, and looking would cost requests for every signed manifest.
func subjectsAmong(pieces []*blobstore.Piece) []ocispec.Descriptor {
	var all []ocispec.Descriptor
	for _, p := range pieces {
		if !isSignature(p) {
			all = append(all, p.Plain())
		}
	}
	return all
}

// Keep adds the attachments that another store has for this bundle, so that
// writing the tree there loses none. Only what that store has lost already is left out.
func (t *Tree) Keep(ctx context.Context, other blobstore.Source) error {
	found, err := other.Attachments(ctx, t.subjects())
	if err != nil {
		return err
	}
	return t.attach(ctx, other, found, true)
}

// attach adds attachments to the tree, then what is attached to those, and so on. With wholeOnly it leaves out damaged ones.
func (t *Tree) attach(ctx context.Context, src blobstore.Source, found []blobstore.Attachment, wholeOnly bool) error {
	for depth := 0; ; depth++ {
		level, err := t.addAttachments(src, found)
		if err != nil || len(level) == 0 {
			return err
		}
		if len(t.Attachments)+len(level) > blobstore.MaxAttachments {
			return fmt.Errorf("it has more than the limit of %d signatures and other referrers", blobstore.MaxAttachments)
		}
		if err := t.expand(ctx, level, depth); err != nil {
			return err
		}
		level = slices.DeleteFunc(level, func(p *blobstore.Piece) bool {
			if deleted(p, found) {
				delete(t.known, pieceKey{p.Digest, true}) // another store may still have it
				return true
			}
			return p.Subject == ""
		})
		if wholeOnly {
			if level, err = t.salvage(ctx, src, level); err != nil {
				return err
			}
		} else {
			t.observer.Attachments(level)
		}
		for _, p := range level {
			if err := t.enter(p); err != nil {
				return err
			}
		}
		subjects := subjectsAmong(level)
		if len(subjects) == 0 {
			return ctx.Err()
		}
		if found, err = src.Attachments(ctx, subjects); err != nil {
			return err
		}
	}
}

func (t *Tree) addAttachments(src blobstore.Source, found []blobstore.Attachment) (fresh []*blobstore.Piece, err error) {
	slices.SortFunc(found, func(a, b blobstore.Attachment) int {
		return cmp.Or(cmp.Compare(a.Descriptor.Digest, b.Descriptor.Digest), cmp.Compare(a.Tag, b.Tag))
	})
	for _, a := range found {
		if !blobstore.IsManifest(a.Descriptor.MediaType) {
			return nil, fmt.Errorf("the referrer %.80q is a %.80q, which cannot be read or copied: "+
				"attach it again as an image manifest, and remove this one", a.Descriptor.Digest, a.Descriptor.MediaType)
		}
		kind := "referrer"
		if a.Tag != "" {
			kind = "cosign " + strings.TrimPrefix(path.Ext(a.Tag), ".")
		}
		p, isNew, err := t.add(a.Descriptor, fmt.Sprintf("%s of %s manifest", kind, t.subjectName(a.Subject)), src)
		if err != nil {
			return nil, err
		}
		if isNew {
			p.Subject, p.Tag, p.Data, p.Essential = a.Subject, a.Tag, a.Descriptor.Data, true
			fresh = append(fresh, p)
		}
	}
	return fresh, nil
}

// subjectName names a part of the bundle in words, and the root or an attachment by its digest.
func (t *Tree) subjectName(subject digest.Digest) string {
	if p := t.known[pieceKey{subject, true}]; p != nil && p != t.Root && p.Subject == "" {
		return strings.TrimSuffix(p.Name, " manifest")
	}
	return fmt.Sprintf("%.19s", subject)
}

// deleted reports whether a missing referrer was removed on purpose. That is assumed if only a fallback index lists it.
func deleted(p *blobstore.Piece, found []blobstore.Attachment) bool {
	return errors.Is(p.Err, blobstore.ErrNotFound) &&
		!slices.ContainsFunc(found, func(a blobstore.Attachment) bool { return a.Descriptor.Digest == p.Digest && !a.MayBeDeleted })
}

// enter adds p to t.Attachments. cosign keeps all signatures of a subject as the
// layers of one tagged manifest, so two under the same tag are merged.
func (t *Tree) enter(p *blobstore.Piece) error {
	at := slices.IndexFunc(t.Attachments, func(other *blobstore.Piece) bool { return p.Tag != "" && other.Tag == p.Tag })
	if at < 0 {
		t.Attachments = append(t.Attachments, p)
	} else {
		merged, err := t.merge(t.Attachments[at], p)
		if err != nil {
			return err
		}
		t.Attachments[at] = merged
	}
	slices.SortFunc(t.Attachments, func(a, b *blobstore.Piece) int { return cmp.Compare(a.Digest, b.Digest) })
	return nil
}

// merge returns a cosign manifest with the signatures of both. It prefers one that exists, so that a rerun writes nothing.
func (t *Tree) merge(earlier, later *blobstore.Piece) (*blobstore.Piece, error) {
	for _, p := range []*blobstore.Piece{earlier, later} {
		if p.Err != nil && !blobstore.IsLoss(p.Err) {
			return nil, fmt.Errorf("%s: %w", p, p.Err)
		}
	}
	if earlier.Err != nil {
		return later, nil
	} else if later.Err != nil {
		return earlier, nil
	}
	var a, b node
	if err := cmp.Or(json.Unmarshal(earlier.Data, &a), json.Unmarshal(later.Data, &b)); err != nil {
		return nil, err
	}
	switch added := lacks(a.Layers, b.Layers); {
	case len(lacks(b.Layers, a.Layers)) == 0:
		return later, nil
	case len(added) == 0:
		return earlier, nil
	default:
		return t.cosignManifest(earlier.Subject, earlier.Tag, append(a.Layers, added...))
	}
}

// lacks returns those of others that are not among the layers. Signatures of one payload differ only in their annotations.
func lacks(layers, others []ocispec.Descriptor) []ocispec.Descriptor {
	return slices.DeleteFunc(slices.Clone(others), func(other ocispec.Descriptor) bool {
		return slices.ContainsFunc(layers, func(layer ocispec.Descriptor) bool {
			return layer.Digest == other.Digest && maps.Equal(layer.Annotations, other.Annotations)
		})
	})
}

// AttachedIn reports whether another store lists all the tree's attachments, so that writing the tree there would add none.
func (t *Tree) AttachedIn(ctx context.Context, other blobstore.Source) (bool, error) {
	if len(t.Attachments) == 0 {
		return true, nil
	}
	found, err := other.Attachments(ctx, t.subjects())
	if err != nil {
		return false, err
	}
	for _, p := range t.Attachments {
		covers := func(a blobstore.Attachment) bool {
			var ours, theirs node
			return a.Tag == p.Tag && (a.Descriptor.Digest == p.Digest || p.Tag != "" && json.Unmarshal(p.Data, &ours) == nil &&
				json.Unmarshal(a.Descriptor.Data, &theirs) == nil && len(lacks(theirs.Layers, ours.Layers)) == 0)
		}
		if p.Err == nil && !slices.ContainsFunc(found, covers) {
			return false, nil
		}
	}
	return true, nil
}
