package signature

import (
	"bytes"
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// PublicKey checks the public key in a text, and returns it in plain PEM form.
// The rest of the text is dropped, since the key is recorded in the cluster and the rest may be a private key.
func PublicKey(text []byte) ([]byte, error) {
	blocks, err := keyBlocks(text, "PUBLIC KEY")
	switch {
	case err != nil:
		return nil, err
	case len(blocks) == 0:
		return nil, errNotPublic
	case len(blocks) > 1:
		return nil, fmt.Errorf("there are %d public keys, and a bundle is checked with one; keep the key that signed it", len(blocks))
	}
	key := pem.EncodeToMemory(blocks[0])
	_, err = NewVerifier(key)
	return key, err
}

var errNotPublic = errors.New("the key is not a public key: give the cosign.pub that `cosign generate-key-pair` writes")

// keyBlocks returns the keys of one kind. A key that was pasted twice counts once.
func keyBlocks(text []byte, kind string) ([]*pem.Block, error) {
	blocks, err := textfile.PEM(text)
	blocks = slices.DeleteFunc(blocks, func(block *pem.Block) bool { return !strings.HasSuffix(block.Type, kind) })
	return slices.CompactFunc(blocks, func(a, b *pem.Block) bool { return bytes.Equal(a.Bytes, b.Bytes) }), err
}

func privateKey(text []byte, password func() ([]byte, error)) (crypto.PrivateKey, error) {
	blocks, err := keyBlocks(text, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	if len(blocks) == 0 || strings.HasPrefix(blocks[0].Type, "OPENSSH") {
		return nil, errors.New("it is not a private key that cosign uses: give the cosign.key that `cosign generate-key-pair` writes")
	}
	if len(blocks) > 1 {
		return nil, fmt.Errorf("there are %d private keys, and a bundle is signed with one; give a file that has only that key", len(blocks))
	}
	open := func(secret []byte) (crypto.PrivateKey, error) {
		return cryptoutils.UnmarshalPEMToPrivateKey(pem.EncodeToMemory(blocks[0]), cryptoutils.StaticPasswordFunc(append([]byte{}, secret...)))
	}
	if !textfile.IsEncrypted(blocks[0]) {
		return open(nil)
	}
	var secret []byte
	if password != nil {
		if secret, err = password(); err != nil {
			return nil, err
		}
	}
	// A password from a file comes with its line ending. That is part of the password only if cosign got it the same way.
	for _, secret := range slices.CompactFunc([][]byte{bytes.TrimRight(secret, "\r\n"), secret}, bytes.Equal) {
		if key, err := open(secret); err == nil {
			return key, nil
		}
	}
	return nil, ErrPassword
}
