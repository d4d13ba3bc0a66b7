package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// RemoteOptions makes go-containerregistry send its requests through c. Its
// own logins, retries and fallback to plain HTTP are never used.
func (c *Client) RemoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(roundTripFunc(c.serveGGCR)),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}),
		remote.WithRetryPredicate(func(error) bool { return false }),
	}
}

func (c *Client) serveGGCR(req *http.Request) (*http.Response, error) {
	// The library pings /v2/ to learn the scheme and how to log in. The client handles both, so answer for the registry.
	if req.URL.Path == "/v2/" {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	access := Access{Host: req.URL.Host, Repository: repositoryOf(req.URL.Path)}
	access.Push = req.Method != http.MethodGet && req.Method != http.MethodHead
	resp, err := c.Do(req.WithContext(access.Scope(req.Context())))
	if err == nil && resp.StatusCode == http.StatusPreconditionFailed {
		err = ReadStatusError(resp)
	}
	// The library's own HTTP client adds the URL to the error.
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.URL == req.URL.String() {
		err = failed.Err
	}
	if err != nil {
		return nil, access.Explain(err)
	}
	if resp.StatusCode >= http.StatusBadRequest {
		// The library puts any body into its error. One that is not JSON, such as a proxy's HTML page, leaves only the status.
		var reasons json.RawMessage
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&reasons)
		discard(resp)
		resp.Body = io.NopCloser(bytes.NewReader(reasons))
	}
	return resp, nil
}

// repositoryOf returns the name in a path of the distribution API.
func repositoryOf(path string) string {
	end := 0
	for _, endpoint := range []string{"/manifests/", "/blobs/", "/tags/", "/referrers/"} {
		end = max(end, strings.LastIndex(path, endpoint))
	}
	return strings.TrimPrefix(path[:end], "/v2/")
}
