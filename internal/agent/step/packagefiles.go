package step

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/pkgmgr"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const (
	maxKeySize = 1 << 20
	keyTimeout = 30 * time.Second
)

// fetch puts package files where the node's tools can read them.
func (job *packageJob) fetch(ctx context.Context, tx *Tx, installed pkgmgr.Inventory, wanted []string) ([]string, error) {
	scratch, err := tx.Scratch()
	if err != nil {
		return nil, err
	}
	dir := scratch + "/packages"
	if err := errors.Join(tx.Host.RemoveAll(dir), tx.Host.Mkdir(dir, host.Perm{Mode: 0o700})); err != nil {
		return nil, err
	}
	if job.repository != nil {
		return job.download(ctx, tx, installed, wanted, dir)
	}
	var files []string
	for _, f := range job.Files {
		name := path.Join(dir, path.Base(f.Path))
		if err := stage(tx.Host, f, name); err != nil {
			return nil, fmt.Errorf("copying the package %s to the node: %w", f.Name, err)
		}
		files = append(files, name)
	}
	return files, nil
}

func stage(h *host.Host, f protocol.PackageFile, name string) error {
	source, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer source.Close()
	sum := sha256.New()
	if err := h.WriteFile(name, io.TeeReader(source, sum), host.Perm{Mode: 0o600}); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != f.SHA256 {
		return fmt.Errorf("its SHA-256 sum is %s, and the bundle's lock says %s: build the bundle again", got, f.SHA256)
	}
	return nil
}

func (job *packageJob) download(ctx context.Context, tx *Tx, before pkgmgr.Inventory, wanted []string, dir string) ([]string, error) {
	key, err := signingKey(ctx, tx.Host, *job.repository)
	if err != nil {
		return nil, fmt.Errorf("getting the repository's key %s: %w", job.repository.Key, err)
	}
	source := job.manager.Source("kubectl-accel-"+tx.Bundle+"-"+tx.step, *job.repository, key)
	for _, f := range source.Files {
		if err := tx.WriteFile(ctx, f.Path, f.Data, host.Perm{Mode: 0o644}); err != nil {
			return nil, err
		}
	}
	files, err := job.manager.Download(ctx, source, wanted, job.Version, dir)
	if job.kind == journal.RPM {
		err = errors.Join(err, job.recordKeys(ctx, tx, before))
	}
	return files, err
}

// recordKeys journals the keys that dnf had rpm trust. Their names are not known beforehand.
func (job *packageJob) recordKeys(ctx context.Context, tx *Tx, before pkgmgr.Inventory) error {
	after, err := job.manager.Installed(context.WithoutCancel(ctx), pkgmgr.KeyPrefix)
	if err != nil {
		return err
	}
	var entries []*journal.Entry
	for name := range after {
		if _, known := before[name]; !known && strings.HasPrefix(name, pkgmgr.KeyPrefix) {
			entries = append(entries, tx.entry(journal.RPM, name))
		}
	}
	return tx.change(ctx, func() error { return nil }, entries...)
}

func signingKey(ctx context.Context, h *host.Host, r protocol.Repository) (key []byte, err error) {
	if path.IsAbs(r.Key) {
		key, err = h.ReadFile(r.Key)
	} else {
		key, err = downloadKey(ctx, h, r.Key, r.KeySHA256 != "")
	}
	if sum := fmt.Sprintf("%x", sha256.Sum256(key)); err == nil && r.KeySHA256 != "" && sum != r.KeySHA256 {
		return nil, fmt.Errorf("its SHA-256 sum is %s, not the pinned %s: if the key was changed on purpose, pin the new sum", sum, r.KeySHA256)
	}
	return key, err
}

// downloadKey trusts the authorities that the node trusts; the agent's image has none.
func downloadKey(ctx context.Context, h *host.Host, url string, pinned bool) ([]byte, error) {
	roots := x509.NewCertPool()
	for _, name := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		roots.AppendCertsFromPEM([]byte(h.Text(name)))
	}
	secure := func(req *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		if req.URL.Scheme != "https" && !pinned {
			return errors.New("it would come by plain HTTP: use HTTPS, or pin its SHA-256 sum")
		}
		return nil
	}
	client := &http.Client{
		Timeout: keyTimeout, CheckRedirect: secure,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true},
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if err := secure(req, nil); err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w; behind a proxy, put the key on the nodes and give its path", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s: check the address", resp.Status)
	}
	key, err := io.ReadAll(io.LimitReader(resp.Body, maxKeySize+1))
	if len(key) > maxKeySize {
		return nil, fmt.Errorf("it is larger than %d MiB, so it cannot be a key: check the address", maxKeySize>>20)
	}
	return key, err
}
