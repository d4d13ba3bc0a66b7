package signature

import (
	"bytes"
	"crypto/elliptic"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

func newPair(t testing.TB, password cryptoutils.PassFunc) (private, public string) {
	t.Helper()
	a, b, err := cryptoutils.GeneratePEMEncodedECDSAKeyPair(elliptic.P256(), password)
	if err != nil {
		t.Fatal(err)
	}
	return string(a), string(b)
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	private, public := newPair(t, nil)
	// openssl ecparam -genkey writes the curve before the key.
	const curve = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
	for _, saved := range []string{
		private + public, curve + public + private, strings.ReplaceAll("\n"+public+private, "\n", "\n  "), strings.Repeat(private+public, 2),
	} {
		if got, err := PublicKey([]byte(saved)); string(got) != public {
			t.Errorf("the public key in %q is %q: %v", saved, got, err)
		}
		if _, err := NewSigner([]byte(saved), nil); err != nil {
			t.Errorf("the private key in %q: %v", saved, err)
		}
	}
	otherPrivate, other := newPair(t, nil)
	if _, err := NewSigner([]byte(otherPrivate+private), nil); !strings.Contains(fmt.Sprint(err), "2 private keys") {
		t.Errorf("two private keys: got %v", err)
	}
	for saved, want := range map[string]string{private: "not a public key", public + other: "2 public keys", public[:80]: "line 1: the PEM"} {
		if _, err := PublicKey([]byte(saved)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", saved, err, want)
		}
	}
}

func TestAPasswordMayComeWithItsLineEnding(t *testing.T) {
	for _, c := range []struct {
		set, given string
		want       error
	}{{"sesame", "sesame\r", nil}, {"sesame\n", "sesame\n", nil}, {"sesame", "sesame ", ErrPassword}} {
		private, _ := newPair(t, cryptoutils.StaticPasswordFunc([]byte(c.set)))
		if _, err := NewSigner([]byte(private), func() ([]byte, error) { return []byte(c.given), nil }); !errors.Is(err, c.want) {
			t.Errorf("%q for %q: got %v, want %v", c.given, c.set, err, c.want)
		}
	}
}

func FuzzPublicKey(f *testing.F) {
	private, public := newPair(f, nil)
	f.Add([]byte(public))
	f.Add([]byte(strings.ReplaceAll(private+public, "\n", " ")))
	f.Fuzz(func(t *testing.T, text []byte) {
		key, err := PublicKey(text)
		if err != nil {
			return
		}
		if again, err := PublicKey(key); !bytes.Equal(again, key) {
			t.Errorf("%q is read as %q: %v", key, again, err)
		}
	})
}
