package pkgrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/download"
	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// repository is an apt or yum repository whose key has been loaded.
type repository struct {
	*fetcher
	url                *url.URL
	suites, components []string
	signer             keyring
	keyPinned          bool
}

// remoteFile is a file that a signed index vouches for.
type remoteFile struct {
	// location is relative to the repository.
	location string
	size     int64
	digest   digest.Digest
}

func openRepository(ctx context.Context, f *fetcher, written recipe.PackageRepository) (*repository, error) {
	r := &repository{fetcher: f, suites: written.Suites, components: written.Components, keyPinned: written.KeySHA256 != ""}
	var err error
	if r.url, err = parseURL(written.URL); err != nil {
		return nil, fmt.Errorf("repository: %w", err)
	}
	if len(r.components) == 0 {
		r.components = []string{"main"}
	}
	r.signer, err = f.keys.Do(written.Key+"\x00"+written.KeySHA256, func() (keyring, error) {
		return f.loadKey(ctx, written.Key, written.KeySHA256)
	})
	return r, err
}

// read adds the repository's packages to known.
func (r *repository) read(ctx context.Context, t target, known *catalog) error {
	if len(r.suites) == 0 {
		return r.readYum(ctx, t, known)
	}
	for _, suite := range r.suites {
		if err := r.readApt(ctx, suite, t, known); err != nil {
			return err
		}
	}
	return nil
}

func (r *repository) adder(t target, known *catalog) func(*candidate) error {
	return func(c *candidate) error {
		if c.runsOn(t) {
			c.repo = r
			known.add(c)
		}
		if known.packages > maxListed || known.relations > maxRelations {
			return fmt.Errorf("the indexes exceed the limit of %d packages or %d dependencies and provides", maxListed, maxRelations)
		}
		return nil
	}
}

// getSigned returns a file whose detached signature, under the same name with suffix, is good.
func (r *repository) getSigned(ctx context.Context, name, suffix string) ([]byte, error) {
	address := r.url.JoinPath(name)
	text, err := r.get(ctx, address)
	if err != nil {
		return nil, err
	}
	signature, err := r.get(ctx, r.url.JoinPath(name+suffix))
	if errors.Is(err, download.ErrNotFound) {
		return nil, fmt.Errorf("%s is not signed: there is no %s beside it", public(address), path.Base(name+suffix))
	}
	if err != nil {
		return nil, err
	}
	var packets io.Reader = bytes.NewReader(signature)
	if block, err := armor.Decode(bytes.NewReader(signature)); err == nil {
		packets = block.Body
	}
	if err := r.verify(address, text, packets); err != nil {
		return nil, err
	}
	return text, nil
}

func (r *repository) verify(address *url.URL, text []byte, signature io.Reader) error {
	if _, err := openpgp.CheckDetachedSignature(r.signer.keys, bytes.NewReader(text), signature, nil); err != nil {
		return fmt.Errorf("%s has no good signature by the key %s: %w", public(address), r.signer.name, err)
	}
	return nil
}

// download returns the path of a checked local copy of file, and the URL that it came from.
func (r *repository) download(ctx context.Context, file remoteFile) (local, from string, err error) {
	if !fs.ValidPath(path.Clean(file.location)) || file.location == "" {
		return "", "", fmt.Errorf("the index of %s points outside the repository, to %q", public(r.url), file.location)
	}
	address := r.url.JoinPath(file.location)
	if file.digest.Validate() != nil || file.size <= 0 {
		return "", "", fmt.Errorf("the index gives no size and SHA-2 checksum for %s", public(address))
	}
	return r.fetch(ctx, address, file.size, file.digest)
}

// readIndex downloads an index and passes its unpacked text to parse.
func (r *repository) readIndex(ctx context.Context, index remoteFile, parse func(io.Reader) error) error {
	local, _, err := r.download(ctx, index)
	if err != nil {
		return err
	}
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := unpack.Stream(file, path.Ext(index.location))
	if err == nil {
		defer text.Close()
		limited := &io.LimitedReader{R: expansion.NewLimit(index.size, expansion.Small).Reader(text), N: maxIndexSize}
		err = parse(limited)
		if limited.N == 0 {
			err = fmt.Errorf("it unpacks to more than the limit of %d GiB", maxIndexSize>>30)
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", public(r.url.JoinPath(index.location)), err)
	}
	return nil
}
