package clusterstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// attachment is a signature or another referrer of a bundle. The store has no tags, so the record says what each is about.
type attachment struct {
	MediaType string        `json:"mediaType"`
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
	Subject   digest.Digest `json:"subject"`
	Tag       string        `json:"tag,omitempty"`
}

// contentOf returns all that the store keeps of a bundle, and its attachments added to those that are known.
// Children come first, so a manifest that a node finds has all that it names.
func contentOf(tree *graph.Tree, known []attachment) ([]*blobstore.Piece, []attachment) {
	tops := append([]*blobstore.Piece{tree.Root}, tree.Indexes...)
	for _, p := range tree.Attachments {
		if p.Err != nil {
			continue // The bundle itself has lost this attachment.
		}
		tops = append(tops, p)
		if a := (attachment{p.MediaType, p.Digest, p.Size, p.Subject, p.Tag}); !slices.Contains(known, a) {
			known = append(known, a)
		}
	}
	return graph.Flatten(tops...), known
}

// bundleChanges words what the store would gain from a bundle, which may be nil.
func (s *Store) bundleChanges(ctx context.Context, b *bundle.Bundle) ([]string, error) {
	if b == nil {
		return nil, nil
	}
	if !s.Holds(b.Digest.String()) {
		return []string{"send the bundle to the store"}, nil
	}
	tree, err := graph.Of(b).Walk(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", b.Location, err)
	}
	if all, err := tree.AttachedIn(ctx, withAttachments{list: s.state.Attached[b.Digest.String()]}); all || err != nil {
		return nil, err
	}
	return []string{"send the bundle's new signatures and other referrers to the store"}, nil
}

// withAttachments is the store as a source, with the attachments that the record lists.
type withAttachments struct {
	blobstore.Source
	list []attachment
}

// Attachments implements [blobstore.Source].
func (w withAttachments) Attachments(_ context.Context, subjects []ocispec.Descriptor) ([]blobstore.Attachment, error) {
	var found []blobstore.Attachment
	for _, a := range w.list {
		if slices.ContainsFunc(subjects, func(subject ocispec.Descriptor) bool { return subject.Digest == a.Subject }) {
			found = append(found, blobstore.Attachment{
				Descriptor: ocispec.Descriptor{MediaType: a.MediaType, Digest: a.Digest, Size: a.Size}, Subject: a.Subject, Tag: a.Tag,
			})
		}
	}
	return found, nil
}
