package graph

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// annotationSigns, on a layer among the signatures of an image manifest, names the manifest's substitute, which that layer signs.
// Such a signature travels with the original's, since Harbor refuses a tag for signatures of a manifest that it does not hold.
const annotationSigns = "kubectl-accel.dev/signs"

// Claim is a digest that a bundle's signer signs.
type Claim struct {
	// Manifest holds the signature among its own.
	Manifest *blobstore.Piece
	// Digest is that of the manifest or of its substitute.
	Digest digest.Digest
}

// Claims returns one claim for each of [Tree.Covered].
func (t *Tree) Claims() (claims []Claim) {
	for _, p := range t.Covered() {
		claims = append(claims, Claim{p, p.Digest})
	}
	return claims
}

// SubstituteClaims returns the digests that pods name where a registry refuses the bundle's images in Docker's format.
func (t *Tree) SubstituteClaims() (claims []Claim) {
	for _, p := range t.Covered() {
		if substitute := blobstore.ImageSubstitute(p); substitute != "" {
			claims = append(claims, Claim{p, substitute})
		}
	}
	return claims
}

// SignSubstitutes attaches to the substitutes that dst holds the signatures that were made for them, beside those that
// dst has. It returns the manifests of those signatures. The map has the substitutes by the digests of their originals.
func (t *Tree) SignSubstitutes(ctx context.Context, dst blobstore.Source, substitutes map[digest.Digest]ocispec.Descriptor,
) ([]*blobstore.Piece, error) {
	var signed []ocispec.Descriptor
	for _, p := range slices.Clone(t.Attachments) {
		var n node
		substitute, held := substitutes[p.Subject]
		if !held || !isSignature(p) || json.Unmarshal(p.Data, &n) != nil {
			continue
		}
		layers := slices.DeleteFunc(n.Layers, func(layer ocispec.Descriptor) bool {
			return layer.Annotations[annotationSigns] != substitute.Digest.String()
		})
		if len(layers) == 0 {
			continue
		}
		signatures, err := t.cosignManifest(substitute.Digest, signatureTag(substitute.Digest), layers)
		if err == nil {
			err = t.enter(signatures)
		}
		if err != nil {
			return nil, err
		}
		signed = append(signed, substitute)
	}
	if len(signed) == 0 {
		return nil, nil
	}
	found, err := dst.Attachments(ctx, signed)
	if err == nil {
		err = t.attach(ctx, dst, found, true)
	}
	return slices.DeleteFunc(slices.Clone(t.Attachments), func(p *blobstore.Piece) bool {
		return !isSignature(p) || !slices.ContainsFunc(signed, func(substitute ocispec.Descriptor) bool { return substitute.Digest == p.Subject })
	}), err
}
