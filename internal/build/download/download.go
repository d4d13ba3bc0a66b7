// Package download fetches one file over HTTP, within limits. Its errors never quote the URL, which may hold a login.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxRedirects = 10

var (
	// ErrNotFound matches a 404, and a 403, which is how object stores answer for a key that they lack.
	ErrNotFound = errors.New("not found")
	// ErrTooLarge is returned for a file that is larger than [Request.Limit].
	ErrTooLarge = errors.New("it is larger than the limit")
)

// Request is a file to fetch.
type Request struct {
	URL string
	// Limit is the most bytes that the file may have.
	Limit int64
	// HTTPSOnly refuses a redirect to plain HTTP.
	HTTPSOnly bool
	// RefuseHTML refuses a web page, which a proxy may send in place of the file.
	RefuseHTML bool
}

// To writes the file to w. The client sees to retries.
func (r Request) To(ctx context.Context, client *http.Client, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return errors.New("that is not a valid URL")
	}
	// Some servers label a .gz file as gzip-encoded, and Go would then unpack it before its checksum is taken.
	request.Header.Set("Accept-Encoding", "identity")
	careful := *client
	careful.CheckRedirect = r.checkRedirect
	response, err := careful.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return statusError(response.StatusCode)
	case r.RefuseHTML && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return errors.New("the server sent a web page, perhaps to ask for a login")
	case response.ContentLength > r.Limit:
		return ErrTooLarge
	}
	size, err := io.Copy(w, io.LimitReader(response.Body, r.Limit+1))
	if size > r.Limit {
		return ErrTooLarge
	}
	return err
}

func (r Request) checkRedirect(next *http.Request, via []*http.Request) error {
	// Go would tell the next host the last URL, whose query may hold a token.
	next.Header.Del("Referer")
	switch {
	case len(via) == maxRedirects:
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	case r.HTTPSOnly && next.URL.Scheme != "https":
		return errors.New("it redirects to plain HTTP, where anyone on the network could change it")
	}
	return nil
}

// statusError is an HTTP status other than 200.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e)))
}

func (e statusError) Is(target error) bool {
	return target == ErrNotFound && (e == http.StatusNotFound || e == http.StatusForbidden)
}
