package signature

import (
	"bytes"
	"context"
	"crypto"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/payload"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// cosign's newer format: a referrer that holds a Sigstore bundle around an in-toto statement.
const (
	mediaTypeBundlePrefix = "application/vnd.dev.sigstore.bundle"
	payloadTypeInToto     = "application/vnd.in-toto+json"
	predicateTypeSign     = "https://sigstore.dev/cosign/sign/v1"
	annotationPredicate   = "dev.sigstore.bundle.predicateType"
)

const (
	maxSignatures    = 256
	maxSignatureSize = 1 << 20
)

// ErrUntrusted is a digest that the key has not signed.
var ErrUntrusted = errors.New("not trusted")

// Verifier checks signatures against a public key.
type Verifier struct {
	// verifiers holds the key with SHA-256, and with the hash that cosign 3 pairs it with.
	verifiers []sigstore.Verifier
}

// NewVerifier reads a PEM public key.
func NewVerifier(key []byte) (*Verifier, error) {
	if block, _ := pem.Decode(key); block == nil || !strings.HasSuffix(block.Type, "PUBLIC KEY") {
		return nil, errNotPublic
	}
	public, err := cryptoutils.UnmarshalPEMToPublicKey(key)
	if err != nil {
		return nil, fmt.Errorf("reading the public key: %w", err)
	}
	return newVerifier(public)
}

func newVerifier(public crypto.PublicKey) (*Verifier, error) {
	classic, err := sigstore.LoadVerifier(public, crypto.SHA256)
	if err != nil {
		return nil, fmt.Errorf("reading the public key: %w", err)
	}
	v := &Verifier{verifiers: []sigstore.Verifier{classic}}
	if paired, err := sigstore.LoadDefaultVerifier(public); err == nil {
		v.verifiers = append(v.verifiers, paired)
	}
	return v, nil
}

// Verify returns nil if src holds a signature of root by the key, in either of cosign's formats.
func (v *Verifier) Verify(ctx context.Context, src blobstore.Source, root ocispec.Descriptor) error {
	attachments, err := src.Attachments(ctx, []ocispec.Descriptor{root})
	if err != nil {
		return err
	}
	return v.VerifyAmong(ctx, src, root.Digest, attachments)
}

// VerifyAmong is [Verifier.Verify] for any manifest whose attachments are known already.
func (v *Verifier) VerifyAmong(ctx context.Context, src blobstore.Source, subject digest.Digest, found []blobstore.Attachment) error {
	seen, reader := 0, reader{src: src}
	for _, a := range found {
		for _, layer := range Layers(reader.manifest(ctx, a)) {
			seen++
			if seen > maxSignatures {
				return fmt.Errorf("%w: none of its first %d signatures, which is the limit, was made with this key",
					ErrUntrusted, maxSignatures)
			}
			if v.signs(layer, reader.read(ctx, layer), subject) {
				return nil
			}
		}
	}
	const remedy = "get it again with `kubectl accel mirror`, or sign it"
	switch {
	case reader.failed != nil:
		return fmt.Errorf("reading a signature: %w", reader.failed)
	case reader.lost != nil:
		return fmt.Errorf("%w: %s has no whole signature by this key, and %s: %s", ErrUntrusted, subject, reader.lost.Error(), remedy)
	case seen == 0:
		return fmt.Errorf("%w: %s has no signature; it was never signed, was changed after signing, "+
			"or was copied by a tool that does not copy signatures: %s", ErrUntrusted, subject, remedy)
	}
	return fmt.Errorf("%w: %s is signed, but not by this key: check that it is the publisher's public key", ErrUntrusted, subject)
}

// reader reads signatures, and keeps its errors for the end. A broken signature
// must not hide a good one beside it, and must not be reported as no signature.
type reader struct {
	src blobstore.Source
	// lost is about a piece that is missing or damaged, and failed about one that could not be read.
	lost, failed error
}

func (r *reader) manifest(ctx context.Context, a blobstore.Attachment) []byte {
	if a.Descriptor.Data != nil {
		return a.Descriptor.Data
	}
	lost := r.lost
	data := r.read(ctx, a.Descriptor)
	if a.MayBeDeleted && errors.Is(r.lost, blobstore.ErrNotFound) {
		r.lost = lost
	}
	return data
}

func (r *reader) read(ctx context.Context, desc ocispec.Descriptor) []byte {
	unreachable := r.failed != nil && !blobstore.IsFault(r.failed)
	if unreachable || blobstore.CheckDescriptor(desc) != nil || desc.Size > maxSignatureSize {
		return nil
	}
	data, err := blobstore.ReadAll(ctx, r.src, desc, maxSignatureSize)
	switch {
	case err == nil:
		return data
	case blobstore.IsLoss(err):
		r.lost = fmt.Errorf("%.19s, which may be a signature, is %w", desc.Digest, err)
	default:
		r.failed = err
	}
	return nil
}

// Layers returns the layers of an attachment's manifest that claim to be signatures.
func Layers(manifest []byte) []ocispec.Descriptor {
	var parsed ocispec.Manifest
	if json.Unmarshal(manifest, &parsed) != nil {
		return nil
	}
	if predicate := parsed.Annotations[annotationPredicate]; predicate != "" && predicate != predicateTypeSign {
		return nil
	}
	return slices.DeleteFunc(parsed.Layers, func(layer ocispec.Descriptor) bool {
		return layer.MediaType != mediaTypeSimpleSigning && !strings.HasPrefix(layer.MediaType, mediaTypeBundlePrefix)
	})
}

func (v *Verifier) signs(layer ocispec.Descriptor, data []byte, subject digest.Digest) bool {
	if layer.MediaType != mediaTypeSimpleSigning {
		return v.bundleSigns(data, subject)
	}
	var claim payload.SimpleContainerImage
	signed, err := base64.StdEncoding.DecodeString(layer.Annotations[annotationSignature])
	return err == nil && v.valid(signed, data) && json.Unmarshal(data, &claim) == nil &&
		claim.Critical.Type == payload.CosignSignatureType && claim.Critical.Image.DockerManifestDigest == subject.String()
}

func (v *Verifier) bundleSigns(data []byte, subject digest.Digest) bool {
	type signature struct{ Sig []byte }
	var bundle struct {
		DSSEEnvelope struct {
			PayloadType string
			Payload     []byte
			Signatures  []signature
		}
	}
	if json.Unmarshal(data, &bundle) != nil {
		return false
	}
	envelope := bundle.DSSEEnvelope
	if envelope.PayloadType != payloadTypeInToto || len(envelope.Signatures) != 1 ||
		!v.valid(envelope.Signatures[0].Sig, dsse.PAE(envelope.PayloadType, envelope.Payload)) {
		return false
	}
	type resource struct{ Digest map[string]string }
	var statement struct {
		PredicateType string
		Subject       []resource
	}
	// An attestation by the same key, such as a scan report, says something about the bundle but does not vouch for it.
	return json.Unmarshal(envelope.Payload, &statement) == nil && statement.PredicateType == predicateTypeSign &&
		slices.ContainsFunc(statement.Subject, func(r resource) bool { return r.Digest["sha256"] == subject.Encoded() })
}

func (v *Verifier) valid(signed, message []byte) bool {
	return slices.ContainsFunc(v.verifiers, func(verifier sigstore.Verifier) bool {
		return verifier.VerifySignature(bytes.NewReader(signed), bytes.NewReader(message)) == nil
	})
}
