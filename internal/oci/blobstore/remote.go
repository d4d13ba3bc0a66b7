package blobstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

const acceptManifests = ocispec.MediaTypeImageIndex + ", " + ocispec.MediaTypeImageManifest + ", " +
	mediaTypeDockerList + ", " + mediaTypeDockerManifest

var errNoManifest = errors.New("the answer is cut short or is no manifest: " +
	"check the proxy in front of the registry, then run the command again")

// Remote is a repository in a registry.
//
// oras-go lists its tags and writes its manifests. Reads are our own requests, because they resume by Range, and because
// oras-go's Resolve and FetchReference fail unless a HEAD is answered with Content-Length and Docker-Content-Digest, which is
// optional: https://github.com/opencontainers/distribution-spec/blob/v1.1.1/spec.md#legacy-docker-support-http-headers.
type Remote struct {
	loc    Location
	client *registry.Client
	repo   *remote.Repository
	access registry.Access
}

func openRemote(loc Location, opts registry.Options) (*Remote, error) {
	opts.InsecureHost = cmp.Or(opts.InsecureHost, loc.Registry)
	client, err := registry.New(opts)
	if err != nil {
		return nil, err
	}
	return &Remote{
		loc:    loc,
		client: client,
		access: registry.Access{Host: loc.Registry, Repository: loc.Repository},
		repo: &remote.Repository{
			Client:    client,
			Reference: orasregistry.Reference{Registry: loc.Registry, Repository: loc.Repository},
			// Replacing the referrers' fallback index would otherwise need DELETE, which many registries refuse.
			SkipReferrersGC: true,
		},
	}, nil
}

// Info implements [Source].
func (r *Remote) Info() Info { return Info{Location: r.loc} }

// Close implements [Source].
func (r *Remote) Close() { r.client.Close() }

// Root implements [Source].
func (r *Remote) Root(ctx context.Context) (ocispec.Descriptor, error) {
	desc, err := r.manifest(ctx, cmp.Or(r.loc.Digest.String(), r.loc.Tag, "latest"))
	switch {
	case errors.Is(err, ErrNotFound) && r.loc.Digest == "":
		return desc, fmt.Errorf("%w: %s", err, r.suggestTags(ctx))
	case err == nil && r.loc.Digest != "" && desc.Digest != r.loc.Digest:
		return desc, fmt.Errorf("%w: its content hashes to %s", ErrDamaged, desc.Digest)
	}
	if original, _ := originalOf(desc); err == nil && original.Digest != desc.Digest {
		return desc, fmt.Errorf("this is the digest of a substitute, which the registry holds in place of %s: give that digest", original.Digest)
	}
	return desc, err
}

func (r *Remote) suggestTags(ctx context.Context) string {
	const shown = 10
	tags, err := r.tags(ctx)
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		return strings.HasPrefix(tag, "sha256-") || orasregistry.Reference{Reference: tag}.ValidateReferenceAsTag() != nil
	})
	if refusal, refused := registry.AsStatusError(err); refused && refusal.HasCode(errcode.ErrorCodeNameUnknown) {
		return "the registry has no repository " + r.loc.Repository + "; check the repository and the tag"
	}
	if err != nil || len(tags) == 0 {
		return "check the repository and the tag"
	}
	slices.Sort(tags)
	return "name one of its tags: " + strings.Join(tags[max(0, len(tags)-shown):], ", ")
}

// manifest fetches a manifest whose digest and size are not known beforehand. It reads the original out of a substitute.
func (r *Remote) manifest(ctx context.Context, reference string) (ocispec.Descriptor, error) {
	desc, err := r.storedManifest(ctx, reference)
	wanted, notDigest := digest.Parse(reference)
	switch {
	case notDigest != nil && err == nil:
		return originalOf(desc)
	case notDigest == nil && errors.Is(err, ErrNotFound):
		desc, _, err = r.substituted(ctx, wanted)
	}
	return desc, err
}

func (r *Remote) storedManifest(ctx context.Context, reference string) (ocispec.Descriptor, error) {
	resp, err := r.get(ctx, http.MethodGet, "manifests/"+reference, 0)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer resp.Body.Close()
	data, err := readManifest(resp.Body, r.access)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // callers check the type
	desc := NewPiece(mediaType, data, "").Descriptor
	claimed := digest.Digest(resp.Header.Get("Docker-Content-Digest"))
	if claimed.Validate() == nil && claimed.Algorithm().FromBytes(data) != claimed {
		return ocispec.Descriptor{MediaType: mediaType, Digest: claimed, Size: desc.Size},
			fmt.Errorf("%w: the registry calls it %s, and its content hashes to %s", ErrDamaged, claimed, desc.Digest)
	}
	return desc, nil
}

// readManifest reads a body that must be JSON. If no length was announced, invalid JSON is the only sign of a cut connection.
func readManifest(body io.Reader, access registry.Access) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, MaxManifestSize+1))
	switch {
	case err != nil:
		return nil, access.Explain(err)
	case len(data) > MaxManifestSize:
		return nil, fmt.Errorf("the manifest exceeds the limit of %d bytes", MaxManifestSize)
	case !json.Valid(data):
		return nil, errNoManifest
	}
	return data, nil
}

// Open implements [Source].
func (r *Remote) Open(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	resp, err := r.get(ctx, http.MethodGet, contentPath(desc), offset) //nolint:bodyclose // the caller closes it
	if errors.Is(err, ErrNotFound) && IsManifest(desc.MediaType) {
		original, _, err := r.substituted(ctx, desc.Digest)
		if err != nil {
			return nil, err
		}
		return io.NopCloser(bytes.NewReader(original.Data[min(offset, original.Size):])), nil
	}
	if err != nil {
		return nil, err
	}
	return explainedBody{resp.Body, r.access}, nil
}

type explainedBody struct {
	io.ReadCloser
	access registry.Access
}

func (b explainedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if readFailed(err) {
		err = b.access.Explain(err)
	}
	return n, err
}

// Stat implements [Source].
func (r *Remote) Stat(ctx context.Context, desc ocispec.Descriptor) error {
	if IsManifest(desc.MediaType) {
		// A HEAD would not do: distribution 2.8 also answers 200 for a blob with that digest.
		got, err := r.manifest(ctx, desc.Digest.String())
		if IsLoss(err) || err == nil && (got.Digest != desc.Digest || got.MediaType != desc.MediaType) {
			return ErrNotFound
		}
		return err
	}
	resp, err := r.get(ctx, http.MethodHead, contentPath(desc), 0)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.ContentLength >= 0 && resp.ContentLength != desc.Size {
		return wrongSize(resp.ContentLength, desc.Size)
	}
	return nil
}

func contentPath(desc ocispec.Descriptor) string {
	if IsManifest(desc.MediaType) {
		return "manifests/" + desc.Digest.String()
	}
	return "blobs/" + desc.Digest.String()
}

// get returns a successful response, or an error that wraps [ErrNotFound] or says what to do.
func (r *Remote) get(ctx context.Context, method, path string, offset int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(r.access.Scope(ctx), method, r.url(path), nil)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(path, "blobs/") {
		req.Header.Set("Accept", acceptManifests)
	}
	return r.send(req, offset)
}

func (r *Remote) send(req *http.Request, offset int64) (*http.Response, error) {
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := r.client.Do(req)
	if err == nil {
		err = registry.SkipTo(resp, offset)
	}
	if refusal, ok := registry.AsStatusError(err); ok && refusal.Status == http.StatusNotFound {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, r.access.Explain(err)
	}
	return resp, nil
}

// url returns the address of an endpoint. The client corrects its scheme.
func (r *Remote) url(path string) string {
	return "https://" + r.repo.Reference.Host() + "/v2/" + r.loc.Repository + "/" + path
}
