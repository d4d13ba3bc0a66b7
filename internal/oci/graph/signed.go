package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// Covered returns the manifests that are signed with a bundle, each once: the root, its entries, the images' indexes,
// the SBOM and the build records. It leaves out other referrers, because anyone who may push can attach an image as one.
func (t *Tree) Covered() []*blobstore.Piece {
	records := t.files(func(file ocispec.Descriptor) bool { return file.MediaType == MediaTypeBuildRecord })
	var covered []*blobstore.Piece
	for _, p := range slices.Concat([]*blobstore.Piece{t.Root}, t.Root.Children, t.Indexes, t.SBOM(), records) {
		if !slices.Contains(covered, p) {
			covered = append(covered, p)
		}
	}
	return covered
}

// SBOM returns the referrers of the root that hold the blob that the lock names as the SBOM, and nothing else.
func (t *Tree) SBOM() []*blobstore.Piece {
	return t.files(func(file ocispec.Descriptor) bool { return file.Digest == t.graph.sbom })
}

// files returns the referrers of the root that hold one wanted file. They have the empty config, so no runtime can start them.
func (t *Tree) files(wanted func(file ocispec.Descriptor) bool) []*blobstore.Piece {
	return slices.DeleteFunc(slices.Clone(t.Attachments), func(p *blobstore.Piece) bool {
		var m ocispec.Manifest
		if p.Subject != t.Root.Digest || p.Tag != "" || json.Unmarshal(p.Data, &m) != nil {
			return true
		}
		// An unknown or repeated key could make another program read other content from the same bytes.
		plain, err := json.Marshal(m)
		emptyConfig := m.Config.MediaType == ocispec.MediaTypeEmptyJSON && m.Config.Digest == ocispec.DescriptorEmptyJSON.Digest
		return err != nil || !bytes.Equal(plain, p.Data) || !emptyConfig || len(m.Layers) != 1 || !wanted(m.Layers[0])
	})
}

// AttachedTo returns what the tree has attached to a manifest.
func (t *Tree) AttachedTo(subject digest.Digest) []blobstore.Attachment {
	var found []blobstore.Attachment
	for _, p := range t.Attachments {
		if p.Subject == subject {
			found = append(found, blobstore.Attachment{Descriptor: p.Descriptor, Subject: subject, Tag: p.Tag})
		}
	}
	return found
}

// AddSignature attaches a cosign signature of a claim to its manifest, beside those that it has. The layer holds its Data.
//
// It refuses an image that could also be opened as a bundle. The signature would make that bundle trusted, with its host steps.
func (t *Tree) AddSignature(claim Claim, layer ocispec.Descriptor) error {
	subject := claim.Manifest
	var index ocispec.Index
	if subject != t.Root && json.Unmarshal(subject.Data, &index) == nil &&
		len(index.Manifests) > 0 && index.Annotations[blobstore.AnnotationBundle] != "" {
		return fmt.Errorf("%s is marked as the bundle %.80q, and a signature of it could be mistaken for a signature of that bundle: "+
			"build from an image that has no annotation %s",
			subject, index.Annotations[blobstore.AnnotationBundle], blobstore.AnnotationBundle)
	}
	if claim.Digest != subject.Digest {
		layer.Annotations[annotationSigns] = claim.Digest.String()
	}
	payload := t.intern(blobstore.NewPiece(layer.MediaType, layer.Data, "signature payload"))
	payload.Data, layer.Data = layer.Data, nil
	p, err := t.cosignManifest(subject.Digest, signatureTag(subject.Digest), []ocispec.Descriptor{layer})
	if err != nil {
		return err
	}
	return t.enter(p)
}

func signatureTag(subject digest.Digest) string {
	return blobstore.DigestTag(subject, blobstore.SignatureSuffix)
}

func isSignature(p *blobstore.Piece) bool { return p.Tag == signatureTag(p.Subject) }

// cosignManifest makes the image in which cosign keeps signatures. The tree must have the layers.
func (t *Tree) cosignManifest(subject digest.Digest, tag string, layers []ocispec.Descriptor) (*blobstore.Piece, error) {
	config, err := t.cosignConfig(layers)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    config.Plain(),
		Layers:    layers,
	})
	if err != nil {
		return nil, err
	}
	p := t.intern(blobstore.NewPiece(ocispec.MediaTypeImageManifest, data, "signature manifest"))
	p.Subject, p.Tag, p.Essential, p.Children, p.Data, p.Err = subject, tag, true, nil, data, nil
	_, err = t.link(p)
	return p, err
}

// cosignConfig adds the config that [Tree.cosignManifest] gives to these layers, with its Data.
func (t *Tree) cosignConfig(layers []ocispec.Descriptor) (*blobstore.Piece, error) {
	image := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, layer.Digest)
	}
	data, err := json.Marshal(image)
	if err != nil {
		return nil, err
	}
	config := t.intern(blobstore.NewPiece(ocispec.MediaTypeImageConfig, data, "signature config"))
	config.Data = data
	return config, nil
}
