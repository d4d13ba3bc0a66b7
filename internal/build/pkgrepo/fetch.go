package pkgrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/download"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

// maxSmallFile bounds what is read before a signature vouches for it: keys, Release files and repomd.xml.
const maxSmallFile = 16 << 20

// fetcher downloads for one call of [Sets].
type fetcher struct {
	Options
	// Several systems may share a key or a signed index.
	keys  once.Map[keyring]
	small once.Map[[]byte]
}

func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		// The text is not repeated, since it may hold a password.
		return nil, errors.New("its address is not an http:// or https:// URL")
	}
	return address, nil
}

// public is a URL as messages and the lock show it: with no login and no query.
func public(address *url.URL) string { return redact.URL(address.String()) }

// get returns a small file. The error for a missing one is [download.ErrNotFound].
func (f *fetcher) get(ctx context.Context, address *url.URL) ([]byte, error) {
	return f.small.Do(address.String(), func() ([]byte, error) {
		var data bytes.Buffer
		err := f.copy(ctx, &data, address, maxSmallFile)
		if errors.Is(err, download.ErrTooLarge) {
			return nil, fmt.Errorf("%s is larger than %d MiB, which is too large for a key or an index summary",
				public(address), maxSmallFile>>20)
		}
		return data.Bytes(), err
	})
}

// fetch returns the path of a file with this size and digest, and its source. It downloads the file unless the cache holds it.
func (f *fetcher) fetch(ctx context.Context, address *url.URL, size int64, want digest.Digest) (local, from string, err error) {
	const cause = "the mirror is damaged or halfway through an update"
	blob, from, err := f.Cache.Fetch(ctx, want, public(address), func(w io.Writer) error { return f.copy(ctx, w, address, size) })
	if mismatch, ok := errors.AsType[*cache.MismatchError](err); ok {
		return "", "", fmt.Errorf("%s has the checksum %s, but the signed index says %s: %s", public(address), mismatch.Got, want, cause)
	}
	if errors.Is(err, download.ErrTooLarge) {
		return "", "", fmt.Errorf("%s is larger than the signed index says: %s", public(address), cause)
	}
	return blob.Path, from, err
}

func (f *fetcher) copy(ctx context.Context, w io.Writer, address *url.URL, limit int64) error {
	request := download.Request{URL: address.String(), Limit: limit, HTTPSOnly: address.Scheme == "https"}
	if err := request.To(ctx, f.Client, w); err != nil {
		return fmt.Errorf("downloading %s: %w", public(address), err)
	}
	return nil
}
