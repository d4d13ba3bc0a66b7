package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// maxFileSize bounds files of certificates and keys.
const maxFileSize = 4 << 20

// LoadKeyPair reads a certificate and its private key.
func LoadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return tls.Certificate{}, errors.New("a certificate and its key go together: give both files")
	}
	cert, _, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, encrypted, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil && encrypted {
		return pair, fmt.Errorf("%s is encrypted; give a copy with no password, which `openssl pkey -in %[1]s -out COPY` writes", keyFile)
	} else if err != nil {
		return pair, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return pair, nil
}

// readPEM returns certificates and keys in plain PEM form. Windows exports a certificate in DER form unless told otherwise.
func readPEM(path string) (plain []byte, encrypted bool, err error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= maxFileSize {
		if der, err := os.ReadFile(path); err == nil {
			if _, err := x509.ParseCertificate(der); err == nil {
				return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), false, nil
			}
		}
	}
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, false, err
	}
	blocks, err := textfile.PEM(text)
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", path, err)
	}
	for _, block := range blocks {
		plain = append(plain, pem.EncodeToMemory(block)...)
		encrypted = encrypted || textfile.IsEncrypted(block)
	}
	return plain, encrypted, nil
}
