package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"os"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// The first release signed the archive in testdata, with the key that follows from the text below and with one other key.
func TestSigningABundleOfTheFirstReleaseAgainAddsTheRest(t *testing.T) {
	archive, err := os.ReadFile("testdata/signed-by-first-release.tar")
	d := newDesk(t)
	d.must(err)
	d.write("old.tar", archive)
	seed := sha256.Sum256([]byte("a key for tests"))
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
	d.must(err)
	private, err := cryptoutils.MarshalPrivateKeyToPEM(key)
	d.must(err)
	public, err := cryptoutils.MarshalPublicKeyToPEM(key.Public())
	d.must(err)
	d.write("cosign.key", private)
	d.write("cosign.pub", public)

	d.run("verify old.tar --key cosign.pub", exitDone, "verified with the key\n", "Unsigned:  bundle files manifest, plugin linux/amd64",
		"not 7 of its manifests", "kubectl accel sign old.tar --key cosign.key")
	d.run("verify old.tar --key cosign.pub -o json", exitDone, `"unsigned": [`)
	d.run("sign old.tar --key cosign.key", exitDone, "Signed example 1.0")
	if out := d.run("verify old.tar --key cosign.pub", exitDone, "for each image"); strings.Contains(out, "Unsigned") {
		t.Error(out)
	}
	d.run("inspect old.tar", exitDone, "2, not checked (pass --key); 7 of its images")

	before, err := os.Stat("old.tar")
	d.must(err)
	d.run("sign old.tar --key cosign.key", exitDone, "already signed")
	if after, err := os.Stat("old.tar"); err != nil || !os.SameFile(before, after) {
		t.Errorf("the archive was written again: %v", err)
	}
}
