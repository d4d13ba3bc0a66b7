// Package signature makes and checks cosign signatures with key files, offline.
package signature

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/payload"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// cosign's older format, which every version of cosign reads.
const (
	mediaTypeSimpleSigning = blobstore.MediaTypeSimpleSigning
	annotationSignature    = "dev.cosignproject.cosign/signature"
)

// ErrPassword is an encrypted key that the password does not open.
var ErrPassword = errors.New("it cannot be decrypted with that password")

// Signer signs with a private key.
type Signer struct {
	key    crypto.PrivateKey
	signer sigstore.Signer
	// Verifier checks this key's signatures.
	Verifier *Verifier
}

// NewSigner reads a PEM private key: cosign's encrypted form, or a plain one.
// It calls password, which may be nil, only for a key that is encrypted.
func NewSigner(key []byte, password func() ([]byte, error)) (*Signer, error) {
	private, err := privateKey(key, password)
	if err != nil {
		return nil, err
	}
	s := &Signer{key: private}
	if s.signer, err = sigstore.LoadSigner(private, crypto.SHA256); err != nil {
		return nil, err
	}
	public, err := s.signer.PublicKey()
	if err != nil {
		return nil, err
	}
	s.Verifier, err = newVerifier(public)
	return s, err
}

// Sign returns the layer, with its Data, that signs a digest. Identity says what the digest is of.
func (s *Signer) Sign(identity string, subject digest.Digest) (ocispec.Descriptor, error) {
	data, err := json.Marshal(payload.SimpleContainerImage{Critical: payload.Critical{
		Identity: payload.Identity{DockerReference: identity},
		Image:    payload.Image{DockerManifestDigest: subject.String()},
		Type:     payload.CosignSignatureType,
	}})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	signed, err := s.signMessage(data)
	return ocispec.Descriptor{
		MediaType: mediaTypeSimpleSigning, Digest: digest.FromBytes(data), Size: int64(len(data)), Data: data,
		Annotations: map[string]string{annotationSignature: base64.StdEncoding.EncodeToString(signed)},
	}, err
}

// signMessage gives the same signature each time, by RFC 6979 for ECDSA; RSA and Ed25519 do so anyway. The releases of a
// bundle share images, and random signatures would add a layer to such an image's signatures with every release.
func (s *Signer) signMessage(data []byte) ([]byte, error) {
	if key, ok := s.key.(*ecdsa.PrivateKey); ok {
		sum := sha256.Sum256(data)
		return key.Sign(nil, sum[:], crypto.SHA256)
	}
	return s.signer.SignMessage(bytes.NewReader(data))
}
