// Package front imitates the registries and proxies that companies run, in front of a real registry.
package front

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Front stands before a real registry, and imitates one behaviour of another product. Each names where that was read.
type Front = func(registry http.Handler) http.Handler

const dockerTypes = "application/vnd.docker.distribution.manifest."

// Refuse answers with an error in the form of the distribution specification.
func Refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
}

// from makes a Front of a function that reports whether it has answered a request.
func from(answers func(w http.ResponseWriter, r *http.Request, registry http.Handler) bool) Front {
	return func(registry http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !answers(w, r, registry) {
				registry.ServeHTTP(w, r)
			}
		})
	}
}

// endpoint splits the path of a request to /v2/REPOSITORY/KIND/REFERENCE. The reference is empty for another kind.
func endpoint(r *http.Request, kind string) (repository, reference string) {
	repository, reference, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/"+kind+"/")
	return repository, reference
}

// manifestFields are the fields of a manifest or an index that the fronts look at.
type manifestFields struct {
	Manifests []ocispec.Descriptor
	Subject   *ocispec.Descriptor
}

// pushedManifest reads the manifest that a request puts, and leaves the body to be read again.
func pushedManifest(r *http.Request) (m manifestFields, ok bool) {
	if _, reference := endpoint(r, "manifests"); r.Method != http.MethodPut || reference == "" {
		return m, false
	}
	data, _ := io.ReadAll(r.Body) // the registry refuses a body that is cut
	r.Body = io.NopCloser(bytes.NewReader(data))
	return m, json.Unmarshal(data, &m) == nil
}

// digestOf returns the digest of a manifest that the registry holds, or "".
func digestOf(registry http.Handler, r *http.Request, repository, reference string) string {
	head := httptest.NewRequestWithContext(r.Context(), http.MethodHead, "/v2/"+repository+"/manifests/"+reference, nil)
	head.Header.Set("Accept", strings.Join([]string{
		ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest, dockerTypes + "v2+json", dockerTypes + "list.v2+json",
	}, ","))
	answer := httptest.NewRecorder()
	registry.ServeHTTP(answer, head)
	return answer.Header().Get("Docker-Content-Digest")
}

// Quay is Quay before 3.17.4. It refuses an OCI index that lists a manifest in Docker's format (quay/quay image/oci/index.py),
// and answers 400 when asked for the referrers of a manifest that it lacks (endpoints/v2/referrers.py).
func Quay() Front {
	return from(func(w http.ResponseWriter, r *http.Request, registry http.Handler) bool {
		repository, subject := endpoint(r, "referrers")
		refused := subject != "" && digestOf(registry, r, repository, subject) == ""
		if index, ok := pushedManifest(r); ok && r.Header.Get("Content-Type") == ocispec.MediaTypeImageIndex {
			for _, entry := range index.Manifests {
				refused = refused || strings.HasPrefix(entry.MediaType, dockerTypes)
			}
		}
		if refused {
			Refuse(w, http.StatusBadRequest, "MANIFEST_INVALID", "manifest invalid")
		}
		return refused
	})
}

// Zot is zot without the setting docker2s2. It refuses Docker's format (project-zot/zot pkg/api/routes.go).
func Zot() Front {
	return from(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refused := strings.HasPrefix(r.Header.Get("Content-Type"), dockerTypes)
		if refused {
			Refuse(w, http.StatusUnsupportedMediaType, "MANIFEST_INVALID", "manifest invalid")
		}
		return refused
	})
}

// harborPolicy answers 412 to a GET or HEAD of a manifest that exists and that the policy forbids. Signatures are exempt, and so
// is the referrers' fallback index, of which Harbor has no need.
func harborPolicy(message string, forbids func(r *http.Request, registry http.Handler, repository, digest string) bool) Front {
	exempt := regexp.MustCompile(`^sha256-\w+(\.sig)?$`)
	var signatures sync.Map
	return from(func(w http.ResponseWriter, r *http.Request, registry http.Handler) bool {
		repository, reference := endpoint(r, "manifests")
		if reference == "" || r.Method != http.MethodGet && r.Method != http.MethodHead {
			return false
		}
		digest := digestOf(registry, r, repository, reference)
		if exempt.MatchString(reference) {
			signatures.Store(digest, true)
		}
		_, isSignature := signatures.Load(digest)
		refused := digest != "" && !isSignature && forbids(r, registry, repository, digest)
		if refused {
			Refuse(w, http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION", message)
		}
		return refused
	})
}

// HarborContentTrust serves only manifests that have a cosign signature of their own
// (goharbor/harbor src/server/middleware/contenttrust).
func HarborContentTrust() Front {
	return harborPolicy("The image is not signed by cosign.", func(r *http.Request, registry http.Handler, repository, digest string) bool {
		return digestOf(registry, r, repository, strings.Replace(digest, ":", "-", 1)+".sig") == ""
	})
}

// HarborVulnerable gives this message in place of the manifests with these digests
// (goharbor/harbor src/server/middleware/vulnerable).
func HarborVulnerable(message string, digests ...string) Front {
	return harborPolicy(message, func(_ *http.Request, _ http.Handler, _, digest string) bool {
		return strings.Contains(strings.Join(digests, " "), digest)
	})
}

// ImmutableTags refuses to write a tag that exists, with this answer.
func ImmutableTags(status int, code, message string) Front {
	return from(func(w http.ResponseWriter, r *http.Request, registry http.Handler) bool {
		repository, tag := endpoint(r, "manifests")
		refused := r.Method == http.MethodPut && tag != "" && digestOf(registry, r, repository, tag) != ""
		if refused {
			Refuse(w, status, code, message)
		}
		return refused
	})
}

// ECRRefusing answers 405 to the manifests that match, as ECR does (aws/containers-roadmap#2783, moby/buildkit#5747).
func ECRRefusing(matches func(mediaType string, hasSubject bool) bool) Front {
	return from(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		m, ok := pushedManifest(r)
		refused := ok && matches(r.Header.Get("Content-Type"), m.Subject != nil)
		if refused {
			Refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "Invalid parameter at 'ImageManifest' failed to satisfy constraint")
		}
		return refused
	})
}

// Answering gives one answer to every request whose method and path match a regular expression.
func Answering(pattern string, status int, code, message string) Front {
	match := regexp.MustCompile(pattern)
	return from(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refused := match.MatchString(r.Method + " " + r.URL.Path)
		if refused {
			Refuse(w, status, code, message)
		}
		return refused
	})
}
