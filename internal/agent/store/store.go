// Package store is the node's side of the registry for clusters that have none.
//
// It is a folder of files named by digest. Nodes pull by digest only, so there
// are no tags, repositories or upload sessions to keep, and net/http does the
// rest of the protocol. That matters because this code reaches the nodes through
// ConfigMaps, where a full registry would take several times the room.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const (
	// maxManifestSize is the limit that the distribution specification suggests.
	maxManifestSize = 4 << 20
	// partialSuffix marks a blob that has not arrived in full.
	partialSuffix = ".partial"
	pingPath      = "/v2/"
)

// Store is a folder of blobs.
type Store struct {
	Dir string
	// SeedDir holds the parts of a blob that is on the node already, and so need not be sent.
	SeedDir string
}

// file returns the place of a blob. It refuses what is not a digest, so no request can name another file.
func (s Store) file(digest string) (string, error) {
	sum, ok := strings.CutPrefix(digest, "sha256:")
	if !ok || len(sum) != 64 || strings.Trim(sum, "0123456789abcdef") != "" {
		return "", fmt.Errorf("%.80q is not a SHA-256 digest", digest)
	}
	return filepath.Join(s.Dir, sum), nil
}

func (s Store) open(digest string) (*os.File, error) {
	name, err := s.file(digest)
	if err != nil {
		return nil, err
	}
	return os.Open(name)
}

// manifest is an image's manifest or an index, of OCI or Docker.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	ArtifactType  string       `json:"artifactType"`
	Manifests     []descriptor `json:"manifests"`
	Config        *descriptor  `json:"config"`
	Layers        []descriptor `json:"layers"`
}

type descriptor struct {
	Digest string `json:"digest"`
}

func readManifest(r io.Reader) (manifest, error) {
	var m manifest
	if err := json.NewDecoder(io.LimitReader(r, maxManifestSize)).Decode(&m); err != nil || m.SchemaVersion != 2 {
		return m, errors.New("not a manifest")
	}
	switch {
	case m.MediaType != "":
	case m.Config == nil:
		m.MediaType = "application/vnd.oci.image.index.v1+json"
	default:
		m.MediaType = "application/vnd.oci.image.manifest.v1+json"
	}
	return m, nil
}

// reader returns the pull half of the distribution API, for the files that shown accepts.
func (s Store) reader(shown func(name string) bool) http.Handler {
	return readOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Server", protocol.StoreName)
		w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
		switch parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/"); {
		case len(parts) == 1 && parts[0] == "v2":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, "{}")
		case len(parts) >= 4 && parts[0] == "v2" && parts[len(parts)-2] == "manifests":
			s.serve(w, r, parts[len(parts)-1], true, shown)
		case len(parts) >= 4 && parts[0] == "v2" && parts[len(parts)-2] == "blobs":
			s.serve(w, r, parts[len(parts)-1], false, shown)
		default:
			refuse(w, http.StatusNotFound, "UNSUPPORTED", "the store of kubectl accel provides only manifests and blobs, by digest")
		}
	}))
}

func (s Store) serve(w http.ResponseWriter, r *http.Request, digest string, isManifest bool, shown func(name string) bool) {
	mediaType, unknown := "application/octet-stream", "BLOB_UNKNOWN"
	f, err := s.open(digest)
	if err == nil {
		defer f.Close()
		if !shown(f.Name()) {
			err = os.ErrNotExist
		}
	}
	if isManifest {
		var m manifest
		if err == nil {
			m, err = readManifest(f)
		}
		mediaType, unknown = m.MediaType, "MANIFEST_UNKNOWN"
	}
	if err != nil {
		refuse(w, http.StatusNotFound, unknown, "the store of kubectl accel does not hold this: install the bundle again")
		return
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", digest)
	w.Header().Set("ETag", `"`+digest+`"`)
	http.ServeContent(w, r, "", time.Time{}, f)
}

func readOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "the store of kubectl accel is read-only")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// refuse answers with an error as the distribution specification words them.
func refuse(w http.ResponseWriter, status int, code, message string) {
	type problem struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Errors []problem `json:"errors"`
	}{[]problem{{code, message}}})
}
