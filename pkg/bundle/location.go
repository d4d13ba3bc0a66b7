package bundle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"
	orasregistry "oras.land/oras-go/v2/registry"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// ErrBareName is returned by [ParseLocation] for a single word, which is kept for the names of built-in recipes.
var ErrBareName = errors.New("a bare word is not a location")

// errLogin does not repeat the location, since the text before its @ may be a password.
var errLogin = errors.New("a registry reference holds no login, and after an @ comes sha256: and 64 hexadecimal digits; " +
	"to log in, use `docker login` or --registry-config")

// Location is where a bundle is, or is to be: in a registry, a .tar file or an OCI layout folder.
type Location struct {
	// Path is the file or folder. It is empty for a registry.
	Path string
	// Registry is the host, with its port if it has one.
	Registry   string
	Repository string
	// Tag defaults to "latest" for reading, and to the bundle's version for writing.
	Tag string
	// Digest, if set, wins over Tag, and picks one of several bundles in a layout.
	Digest digest.Digest
}

// ParseLocation reads [oci://]HOST/REPOSITORY[:TAG][@DIGEST] or PATH[@DIGEST].
// A reference must name its host. A path ends in .tar or has a slash, and one
// that starts like a host name needs ./ before it.
func ParseLocation(s string) (Location, error) {
	if reference, ok := strings.CutPrefix(s, "oci://"); ok {
		return parseReference(reference)
	}
	if scheme, _, ok := strings.Cut(s, "://"); ok {
		return Location{}, fmt.Errorf("a location does not start with %.20s://: "+
			"write HOST/REPOSITORY:TAG, and for HTTP add --registry-plain-http", scheme)
	}
	loc := Location{Path: s}
	if at := strings.LastIndex(s, "@sha256:"); at >= 0 {
		loc = Location{Path: s[:at], Digest: digest.Digest(s[at+1:])}
		if err := loc.Digest.Validate(); err != nil {
			return Location{}, fmt.Errorf("%q: %w", loc.Digest, err)
		}
	}
	first, _, nested := strings.Cut(filepath.ToSlash(loc.Path), "/")
	_, archive := blobstore.ArchivePath(loc.Path)
	info, statErr := os.Stat(loc.Path)
	explicit := filepath.IsAbs(loc.Path) || filepath.VolumeName(loc.Path) != "" || first == "" || first[0] == '.'
	switch {
	case loc.Path == "":
		return Location{}, errors.New("the location is empty: give HOST/REPOSITORY:TAG, a .tar file or a folder")
	case explicit:
		return loc, checkSuffix(loc.Path, statErr == nil)
	case statErr != nil && strings.Contains(first, ":") && strings.Contains(loc.Path, "@"):
		return Location{}, errLogin
	case archive && !strings.Contains(first, ":"):
		return loc, nil
	case nested && (strings.ContainsAny(first, ".:") || first == "localhost"):
		if statErr == nil {
			return Location{}, fmt.Errorf("%s is both a registry reference and a path here: write oci://%[1]s or ./%[1]s", s)
		}
		return parseReference(s)
	case statErr != nil && strings.Contains(loc.Path, ":"):
		return Location{}, fmt.Errorf("%q lacks a registry host or a repository: write HOST/REPOSITORY:TAG, or start a path with ./", s)
	}
	namesFile := statErr == nil && !info.IsDir() && strings.Contains(first, ".")
	if err := checkSuffix(loc.Path, statErr == nil); err != nil || nested || namesFile {
		return loc, err
	}
	return Location{}, fmt.Errorf("%w: write ./%s for a folder, %[2]s.tar for an archive, or HOST/%[2]s:TAG for a registry",
		ErrBareName, s)
}

// checkSuffix refuses a new path that is named like a compressed file, since it would be written as a folder.
func checkSuffix(path string, exists bool) error {
	for _, suffix := range []string{".gz", ".tgz", ".zst", ".xz", ".bz2", ".zip"} {
		if !exists && strings.HasSuffix(strings.ToLower(path), suffix) {
			return fmt.Errorf("%s: an archive is a plain .tar, because its layers are already compressed and it is read without unpacking",
				path)
		}
	}
	return nil
}

func parseReference(s string) (Location, error) {
	name, pin, pinned := strings.Cut(s, "@")
	if pinned && (digest.Digest(pin).Validate() != nil || digest.Digest(pin).Algorithm() != digest.SHA256) {
		return Location{}, errLogin
	}
	ref, err := orasregistry.ParseReference(name)
	if err != nil || strings.HasSuffix(name, ":") {
		return Location{}, fmt.Errorf("%q is not a registry reference: write HOST/REPOSITORY:TAG, with the repository in lower case", name)
	}
	return Location{Registry: ref.Registry, Repository: ref.Repository, Tag: ref.Reference, Digest: digest.Digest(pin)}, nil
}

// IsRegistry reports whether the location is in a registry.
func (l Location) IsRegistry() bool { return l.Path == "" }

// IsArchive reports whether the location is named like a tar file, or like a part of one.
func (l Location) IsArchive() bool {
	_, archive := blobstore.ArchivePath(l.Path)
	return archive
}

// Name returns HOST/REPOSITORY. It is empty for a path.
func (l Location) Name() string {
	if !l.IsRegistry() {
		return ""
	}
	return l.Registry + "/" + l.Repository
}

// String returns the location in the form that [ParseLocation] reads.
func (l Location) String() string {
	s := l.Path
	if l.IsRegistry() {
		s = l.Name()
		if l.Tag != "" {
			s += ":" + l.Tag
		}
		// Without the scheme, these would be read back as paths.
		_, archive := blobstore.ArchivePath(s)
		if archive || !strings.ContainsAny(l.Registry, ".:") && l.Registry != "localhost" || strings.HasPrefix(s, ".") {
			s = "oci://" + s
		}
	}
	if l.Digest != "" {
		s += "@" + l.Digest.String()
	}
	return s
}
