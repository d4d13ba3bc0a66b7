package clusterstore

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// keySecret holds the key by which the store and its forwarders know each other.
// One key serves both ends, since a kubelet that mounts part of a Secret may read all of it.
const keySecret = name + "-key"

// readKey returns the Secret, or nil if there is none, and the hash of its certificate, or "" if it holds no key that works.
func (s *Store) readKey(ctx context.Context) (*corev1.Secret, string, error) {
	found, err := s.cluster.Client.CoreV1().Secrets(record.Namespace).Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the store's key: %w", err)
	}
	if _, err := tls.X509KeyPair(found.Data[corev1.TLSCertKey], found.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return found, "", nil
	}
	return found, record.Hash(found.Data[corev1.TLSCertKey]), nil
}

// ensureKey makes the key, unless there is one that works, and returns the hash of its certificate.
func (s *Store) ensureKey(ctx context.Context) (string, error) {
	found, hash, err := s.readKey(ctx)
	if err != nil || hash != "" {
		return hash, err
	}
	secrets := s.cluster.Client.CoreV1().Secrets(record.Namespace)
	secret := &corev1.Secret{ObjectMeta: meta(keySecret, partRecord), Type: corev1.SecretTypeTLS}
	if secret.Data, err = newKey(); err != nil {
		return "", fmt.Errorf("creating the store's key: %w", err)
	}
	if found == nil {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		found.Data = secret.Data
		_, err = secrets.Update(ctx, found, metav1.UpdateOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("writing the store's key, Secret %s/%s: %w", record.Namespace, keySecret, err)
	}
	return record.Hash(secret.Data[corev1.TLSCertKey]), nil
}

// newKey returns a key and its own certificate, as a TLS Secret holds them. The
// certificate holds at any time that a node's clock can show, since no one may be there to renew it.
func newKey() (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: protocol.StoreName}, DNSNames: []string{protocol.StoreName},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's date for "never"
		KeyUsage:  x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return map[string][]byte{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, err
}
