package pkgrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/opencontainers/go-digest"
	"pault.ag/go/debian/control"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/build/download"
)

// readApt follows the chain from a suite's signed Release file to its package indexes.
func (r *repository) readApt(ctx context.Context, suite string, t target, known *catalog) error {
	dir, folders := path.Join("dists", suite), []string{}
	for _, component := range r.components {
		folders = append(folders, path.Join(component, "binary-"+t.arch()))
	}
	if protocol.IsFlat(suite) {
		dir, folders = path.Join(".", suite), []string{"."}
	}
	text, err := r.release(ctx, dir)
	if err != nil {
		return err
	}
	files, err := parseRelease(text, suite, time.Now())
	if err != nil {
		return fmt.Errorf("the Release file of %s: %w", public(r.url.JoinPath(dir)), err)
	}
	for _, folder := range folders {
		name := path.Join(folder, "Packages")
		err := fmt.Errorf("the Release file of %s has no SHA256 or SHA512 for %s", public(r.url.JoinPath(dir)), name)
		// A Release file also lists forms that the server does not have.
		for _, ext := range []string{".gz", ".xz", ".zst", ".bz2", ""} {
			file, listed := files[name+ext]
			if !listed {
				continue
			}
			file.location = path.Join(dir, file.location)
			err = r.readIndex(ctx, file, func(index io.Reader) error { return parsePackages(index, r.adder(t, known)) })
			if !errors.Is(err, download.ErrNotFound) {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// release returns the text that the suite's signature covers, and nothing around it.
func (r *repository) release(ctx context.Context, dir string) ([]byte, error) {
	address := r.url.JoinPath(dir, "InRelease")
	signed, err := r.get(ctx, address)
	if errors.Is(err, download.ErrNotFound) {
		return r.getSigned(ctx, path.Join(dir, "Release"), ".gpg")
	}
	if err != nil {
		return nil, err
	}
	block, _ := clearsign.Decode(signed)
	if block == nil {
		return nil, fmt.Errorf("%s is not signed", public(address))
	}
	if err := r.verify(address, block.Bytes, block.ArmoredSignature.Body); err != nil {
		return nil, err
	}
	return block.Plaintext, nil
}

// maxReleaseLines leaves room for several checksums of thousands of indexes.
const maxReleaseLines = 50_000

// parseRelease returns the files that a Release file vouches for, by name.
func parseRelease(text []byte, suite string, now time.Time) (map[string]remoteFile, error) {
	reader, err := control.NewParagraphReader(&entryReader{r: bytes.NewReader(text), maxSize: maxSmallFile, maxLines: maxReleaseLines}, nil)
	if err != nil {
		return nil, err
	}
	release, err := reader.Next()
	if err != nil {
		return nil, err
	}
	fields := release.Values
	// One key signs every suite, so a good signature alone does not show that this is the right one.
	// A flat repository's suite is a folder, which its Release file does not name.
	named := strings.TrimSpace(fields["Codename"] + " " + fields["Suite"])
	if named != "" && !protocol.IsFlat(suite) && fields["Codename"] != suite && fields["Suite"] != suite {
		return nil, fmt.Errorf("it is for %q, not for %s", named, suite)
	}
	if until := fields["Valid-Until"]; until != "" {
		end, err := time.Parse("Mon, 2 Jan 2006 15:04:05 MST", until)
		if err != nil {
			end, err = time.Parse("Mon, 2 Jan 2006 15:04:05 -0700", until)
		}
		if err != nil {
			return nil, fmt.Errorf("its Valid-Until %q is not a date", until)
		}
		if now.After(end) {
			return nil, fmt.Errorf("it expired on %s, so the mirror is out of date or this machine's clock is wrong", until)
		}
	}
	files := map[string]remoteFile{}
	for _, algorithm := range []digest.Algorithm{digest.SHA512, digest.SHA256} {
		for line := range strings.Lines(fields[strings.ToUpper(algorithm.String())]) {
			if words := strings.Fields(line); len(words) == 3 {
				files[path.Clean(words[2])] = aptFile(words[2], words[1], algorithm, words[0])
			}
		}
	}
	return files, nil
}

// parsePackages calls add for each stanza of an index.
func parsePackages(index io.Reader, add func(*candidate) error) error {
	stanzas := newStanzaReader(index)
	reader, err := control.NewParagraphReader(stanzas, nil)
	if err != nil {
		return err
	}
	for {
		stanzas.next()
		stanza, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		// One odd stanza among thousands must not stop a build that has no use for it.
		if c, err := debCandidate(stanza.Values); err == nil {
			algorithm, sum := digest.SHA256, stanza.Values["SHA256"]
			if sum == "" {
				algorithm, sum = digest.SHA512, stanza.Values["SHA512"]
			}
			c.remoteFile = aptFile(stanza.Values["Filename"], stanza.Values["Size"], algorithm, sum)
			if err := add(c); err != nil {
				return err
			}
		}
	}
}

// aptFile describes a file. A size or sum that is malformed is refused when the file is downloaded.
func aptFile(location, size string, algorithm digest.Algorithm, sum string) remoteFile {
	n, err := strconv.ParseInt(size, 10, 64)
	if err != nil {
		n = -1
	}
	return remoteFile{location: location, size: n, digest: digest.NewDigestFromEncoded(algorithm, strings.ToLower(sum))}
}
