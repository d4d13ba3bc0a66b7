package registry

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestCertificatesAsPeopleSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, certErr := x509.CreateCertificate(strings.NewReader(strings.Repeat("a", 64)), &x509.Certificate{}, &x509.Certificate{},
		private.Public(), private)
	pkcs8, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}))
	indent := func(text string) string { return strings.ReplaceAll("\n"+text, "\n", "\r\n    ") }
	for _, c := range []struct{ cert, key, refusal string }{
		{indent(cert), indent(key), ""},
		{string(der), key, ""},
		{strings.TrimSpace(cert) + key, strings.TrimSpace(cert) + key, ""},
		{cert[:80] + "\n" + cert, key, "a.crt: line 1: the PEM block"},
		{cert, string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("sealed")})), "a.key is encrypted"},
	} {
		if err := errors.Join(os.WriteFile("a.crt", []byte(c.cert), 0o600), os.WriteFile("a.key", []byte(c.key), 0o600)); err != nil {
			t.Fatal(err)
		}
		_, err := tlsConfig(Options{CAFile: "a.crt", CertFile: "a.crt", KeyFile: "a.key"})
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}
