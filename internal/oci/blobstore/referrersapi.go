package blobstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// referrers lists a subject's referrers by the registry's API. A registry that has no such API lists none.
//
// oras-go's listing does not serve here. It takes a 404 for a later page, or an answer of another
// type, to mean that there is no API, and it fails on the 406 that does mean so.
// See https://github.com/opencontainers/distribution-spec/blob/v1.1.1/spec.md#listing-referrers.
func (r *Remote) referrers(ctx context.Context, subject digest.Digest, add func(Attachment) error) (err error) {
	address := r.url("referrers/" + subject.String())
	for page := 1; address != ""; page++ {
		var listed []ocispec.Descriptor
		listed, address, err = r.referrersPage(ctx, address)
		refusal, refused := registry.AsStatusError(err)
		unknown := errors.Is(err, ErrNotFound) || refused && (refusal.Unsupported() || lacksSubject(refusal))
		switch {
		case unknown && page == 1:
			return nil
		case unknown:
			err = fmt.Errorf("the registry does not give page %d of its list: run the command again", page)
		case err == nil && page > MaxAttachments:
			err = errors.New("the registry's list does not end")
		}
		if err != nil {
			return lookUpError("by the referrers API", err)
		}
		for _, desc := range listed {
			desc.Data = nil
			if err := add(Attachment{Descriptor: desc, Subject: subject}); err != nil {
				return err
			}
		}
	}
	return nil
}

// LacksReferrersAPI reports whether the registry says that it has no referrers API. The repository must exist.
func (r *Remote) LacksReferrersAPI(ctx context.Context, subject digest.Digest) bool {
	_, _, err := r.referrersPage(ctx, r.url("referrers/"+subject.String()))
	return errors.Is(err, ErrNotFound)
}

// lacksSubject recognises Quay's answer about a subject that it does not hold, such as one that is yet to be pushed.
func lacksSubject(refusal *registry.StatusError) bool {
	return refusal.Status == http.StatusBadRequest && refusal.HasCode(errcode.ErrorCodeManifestInvalid, errcode.ErrorCodeManifestUnknown)
}

// referrersPage returns the entries of one page, and the address of the next if there is one.
func (r *Remote) referrersPage(ctx context.Context, address string) (listed []ocispec.Descriptor, next string, err error) {
	req, err := http.NewRequestWithContext(r.access.Scope(ctx), http.MethodGet, address, nil)
	if err != nil {
		return nil, "", err
	}
	req.Header.Set("Accept", ocispec.MediaTypeImageIndex)
	resp, err := r.send(req, 0)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	data, err := readManifest(resp.Body, r.access)
	if err != nil {
		return nil, "", err
	}
	var index ocispec.Index
	typed := strings.HasPrefix(resp.Header.Get("Content-Type"), ocispec.MediaTypeImageIndex)
	if json.Unmarshal(data, &index) != nil || !typed && index.MediaType != ocispec.MediaTypeImageIndex && index.Manifests == nil {
		return nil, "", errNoManifest
	}
	next, err = nextPage(req, resp.Header)
	return index.Manifests, next, err
}

// nextPage reads the Link header (RFC 8288). The next page is asked of the same host as this one,
// since a proxy that does not pass the Host header on makes the registry name one that only the proxy can reach.
func nextPage(req *http.Request, header http.Header) (string, error) {
	for _, link := range strings.Split(strings.Join(header.Values("Link"), ","), "<") {
		target, params, closed := strings.Cut(link, ">")
		params = strings.ToLower(params)
		if strings.TrimSpace(link) == "" || strings.Contains(params, "rel") && !strings.Contains(params, "next") {
			continue
		}
		next, err := req.URL.Parse(target)
		if err != nil || !closed {
			return "", fmt.Errorf("the link to the next page, %.200q, cannot be read: check the proxy in front of the registry", link)
		}
		next.Scheme, next.Host, next.User = req.URL.Scheme, req.URL.Host, nil
		return next.String(), nil
	}
	return "", nil
}
