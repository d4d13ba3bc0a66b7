package pkgrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
)

const (
	// maxSmallFile bounds what is read before a signature vouches for it: keys, Release files and repomd.xml.
	maxSmallFile = 16 << 20
	attempts     = 3
	// stallTimeout is how long a server may send nothing.
	stallTimeout = time.Minute
)

// fetcher downloads for one call of [Find].
type fetcher struct {
	Options
	// small remembers keys and signed indexes, which several systems share.
	small  map[string][]byte
	warned map[string]bool
}

func newFetcher(opts Options) *fetcher {
	if opts.Client == nil {
		opts.Client = http.DefaultClient
	}
	return &fetcher{Options: opts, small: map[string][]byte{}, warned: map[string]bool{}}
}

func (f *fetcher) warnOnce(message string) {
	if f.Warn != nil && !f.warned[message] {
		f.warned[message] = true
		f.Warn(message)
	}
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
func public(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}

// get returns a small file. The error for a missing one is [fs.ErrNotExist].
func (f *fetcher) get(ctx context.Context, address *url.URL) ([]byte, error) {
	if data, ok := f.small[address.String()]; ok {
		return data, nil
	}
	var data bytes.Buffer
	err := f.request(ctx, address, func(body io.Reader) error {
		data.Reset()
		_, err := data.ReadFrom(io.LimitReader(body, maxSmallFile+1))
		return err
	})
	if err != nil {
		return nil, err
	}
	if data.Len() > maxSmallFile {
		return nil, fmt.Errorf("%s is larger than %d MiB, which no key or index summary is", public(address), maxSmallFile>>20)
	}
	f.small[address.String()] = data.Bytes()
	return data.Bytes(), nil
}

// fetch returns the path of a file with this size and digest, and downloads it unless Dir holds it already.
func (f *fetcher) fetch(ctx context.Context, address *url.URL, size int64, want digest.Digest) (string, error) {
	name := filepath.Join(f.Dir, want.Algorithm().String()+"-"+want.Encoded())
	if holds(name, want) {
		return name, nil
	}
	if err := os.MkdirAll(f.Dir, 0o750); err != nil {
		return "", err
	}
	part, err := os.CreateTemp(f.Dir, ".part-")
	if err != nil {
		return "", err
	}
	defer os.Remove(part.Name())

	var got digest.Digest
	err = f.request(ctx, address, func(body io.Reader) (err error) {
		if err := part.Truncate(0); err != nil {
			return err
		}
		got, err = want.Algorithm().FromReader(io.TeeReader(io.LimitReader(body, size+1), io.NewOffsetWriter(part, 0)))
		return err
	})
	if err := errors.Join(err, part.Close()); err != nil {
		return "", err
	}
	if got != want {
		return "", fmt.Errorf("%s has the checksum %s, but the signed index says %s: the mirror is damaged or halfway through an update",
			public(address), got, want)
	}
	return name, os.Rename(part.Name(), name)
}

func holds(name string, want digest.Digest) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	got, err := want.Algorithm().FromReader(file)
	return err == nil && got == want
}

// request passes a response's body to read, and starts over if the transfer breaks or the server is busy.
func (f *fetcher) request(ctx context.Context, address *url.URL, read func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		again, err := f.try(ctx, address, read)
		if err == nil {
			return nil
		}
		if !again || attempt == attempts {
			return fmt.Errorf("downloading %s: %w", public(address), err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(attempt) * 250 * time.Millisecond):
		}
	}
}

func (f *fetcher) try(ctx context.Context, address *url.URL, read func(io.Reader) error) (again bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("the server sent nothing for %s", stallTimeout)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return false, err
	}
	// Some servers label a .gz file as gzip-encoded, and Go would then unpack it before its checksum is taken.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := f.Client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// Its text repeats the URL, query and all.
		return false, failure.Err
	}
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if address.Scheme == "https" && response.Request.URL.Scheme != "https" {
		return false, errors.New("the server redirects to plain HTTP")
	}
	if code := response.StatusCode; code != http.StatusOK {
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests, statusError(code)
	}
	return true, read(watchedReader{response.Body, watchdog})
}

// statusError is an HTTP status other than 200.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e)))
}

// Is counts 403 as missing too, which is how object stores answer for a key that they lack.
func (e statusError) Is(target error) bool {
	return target == fs.ErrNotExist && (e == http.StatusNotFound || e == http.StatusForbidden)
}

// watchedReader holds off a watchdog for as long as data arrives.
type watchedReader struct {
	body     io.Reader
	watchdog *time.Timer
}

func (w watchedReader) Read(p []byte) (int, error) {
	w.watchdog.Reset(stallTimeout)
	return w.body.Read(p)
}
