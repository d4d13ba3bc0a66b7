package inputs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/download"
	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

const maxDownload = 32 << 30

// Download returns the input called name from address, or from the cache. pin may be empty.
func (f *Finder) Download(ctx context.Context, name, address string, pin digest.Digest) (*File, error) {
	return f.downloads.Do(name+"\x00"+address+"\x00"+pin.String(), func() (*File, error) {
		shown := redact.URL(address)
		fetch := func(w io.Writer) error {
			f.Progress("downloading " + shown)
			request := download.Request{
				URL: address, Limit: maxDownload, HTTPSOnly: pin == "", RefuseHTML: pin == "" && !strings.Contains(name, ".htm"),
			}
			err := request.To(ctx, f.Client, w)
			if errors.Is(err, download.ErrTooLarge) {
				return fmt.Errorf("%w of %d GiB", err, maxDownload>>30)
			}
			return err
		}
		var blob cache.Blob
		var err error
		from := shown
		switch {
		case f.Offline:
			err = reach.ErrOffline
		case pin != "":
			blob, from, err = f.Cache.Fetch(ctx, pin, shown, fetch)
		case !strings.HasPrefix(address, "https://"):
			err = errors.New("only an https URL can do without sha256, because anyone on the network could change a plain HTTP download")
		default:
			blob, err = f.Cache.Memo(ctx, "download "+address, fetch)
			if err == nil {
				f.Warn(fmt.Sprintf("%s is not pinned, so the cache keeps the file as it was first downloaded; check the file, "+
					"then add this to its download: sha256: %s",
					shown, blob.Digest.Encoded()))
				err = f.Cache.NoteSource(blob.Digest, shown) // A build that has the pin finds this blob.
			}
		}
		if err != nil {
			return nil, fmt.Errorf("downloading %s: %w", shown, Absent(err, "to build without this download, put "+name+" under --inputs"))
		}
		file := fromCache(DownloadName(name, address), name+" (from "+shown+")", blob)
		file.From = from
		return file, nil
	})
}

// DownloadName returns the name of a download as if it was supplied. If the recipe names it by a pattern, the URL has its name.
func DownloadName(pattern, address string) string {
	pattern = path.Clean(pattern)
	if name := path.Join(path.Dir(pattern), path.Base(redact.URL(address))); Fits(pattern, name) {
		return name
	}
	return pattern
}
