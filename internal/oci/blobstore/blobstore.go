// Package blobstore reads and writes the pieces of a bundle in a registry, an OCI
// layout folder or a tar archive.
//
// Folders and archives follow https://github.com/opencontainers/image-spec/blob/v1.1.1/image-layout.md. oras-go's
// layout store does not serve for them: it writes no tar, parts or delta, and its index.json is not reproducible.
package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
)

// AnnotationBundle marks a root index, and holds the bundle's name.
const AnnotationBundle = "kubectl-accel.dev/bundle"

// Lookups is how many small requests are sent at once.
const Lookups = 32

var (
	// ErrNotFound is content that a store lacks.
	ErrNotFound = errdef.ErrNotFound
	// ErrDamaged is content that does not match its digest or size.
	ErrDamaged = errors.New("damaged")
)

// Source is a store to read from. It is safe for concurrent use.
type Source interface {
	// Info describes the store. A source that wraps another answers with the other's.
	Info() Info
	// Root returns the manifest that the store's location names, with its Data.
	Root(ctx context.Context) (ocispec.Descriptor, error)
	// Open returns content from offset on, unverified.
	Open(ctx context.Context, desc ocispec.Descriptor, offset int64) (io.ReadCloser, error)
	// Stat checks that content is there and has the right size.
	Stat(ctx context.Context, desc ocispec.Descriptor) error
	// Attachments lists the signatures and other referrers of the subjects.
	Attachments(ctx context.Context, subjects []ocispec.Descriptor) ([]Attachment, error)
	Close()
}

// Info describes a source. It is zero for a bundle that is not stored anywhere yet.
type Info struct {
	Location Location
	// Delta is set if the source leaves out blobs that an older bundle has.
	Delta *Delta
	// PartSize is the size of the parts of a split archive.
	PartSize int64
	// Unfinished is set if a write to the file or folder has not come to its end.
	Unfinished bool

	// files is set for a file or folder.
	files files
}

// Attachment is a manifest that is about another one.
type Attachment struct {
	Descriptor ocispec.Descriptor
	Subject    digest.Digest
	// Tag is set for cosign's older format, which is found by tag and has no subject field.
	Tag string
	// MayBeDeleted marks an entry of a registry's fallback index, which deleting a referrer does not update.
	MayBeDeleted bool
}

// Sink is a store to write one bundle to. Until Commit, a reader sees none of it.
type Sink interface {
	// Existing returns what the store holds already, or nil.
	Existing() Source
	// Holds reports whether the store has a piece whole, with any tag or index entry that the piece needs.
	Holds(ctx context.Context, p *Piece) (bool, error)
	// Begin announces what the store is to hold in the end.
	Begin(plan Plan) error
	// Put writes a piece whose children are in place. It seeks in content to resume or repeat a write.
	Put(ctx context.Context, p *Piece, content io.ReadSeeker) (Outcome, error)
	// Commit makes the bundle visible, and reports whether that took a write.
	Commit(ctx context.Context) (bool, error)
	Close()
}

// Plan is the content of a sink after a transfer.
type Plan struct {
	Root *Piece
	// Pieces lists children before their parents.
	Pieces []*Piece
	// Tag names the root; with none, a registry holds it by digest.
	Tag   string
	Delta *Delta
}

// Outcome is how a piece got into a sink.
type Outcome int

// The outcomes.
const (
	Copied Outcome = iota
	Mounted
	// Present is a piece that was there already, or that an interrupted run had finished.
	Present
)

// Location has the fields of bundle.Location, which documents them.
type Location struct {
	Path       string
	Registry   string
	Repository string
	Tag        string
	Digest     digest.Digest
}

// ArchivePath returns the name of the archive that path names whole or by one of its parts.
func ArchivePath(path string) (string, bool) {
	match := regexp.MustCompile(`(?is)^(.*\.tar)(\.\d{3})?$`).FindStringSubmatch(path)
	if match == nil {
		return path, false
	}
	return match[1], true
}

// OpenSource opens a location for reading.
func OpenSource(loc Location, opts registry.Options) (Source, error) {
	if loc.Path == "" {
		return openRemote(loc, opts)
	}
	info, err := os.Stat(loc.Path)
	_, named := ArchivePath(loc.Path)
	switch {
	case err == nil && info.IsDir():
		return openFolder(loc.Path, loc.Digest)
	case err == nil || named:
		return openArchive(loc.Path, loc.Digest)
	case errors.Is(err, os.ErrNotExist):
		return nil, fmt.Errorf("%w: there is no such file or folder", ErrNotFound)
	default:
		return nil, err
	}
}

// SinkOptions configures [OpenSink].
type SinkOptions struct {
	Registry registry.Options
	// Name is the bundle's. A file or folder that holds a bundle of another name is not replaced.
	Name string
	// Amends, if set, is the digest that a file or folder must still hold, because only its attachments are to change.
	Amends digest.Digest
	// PartSize splits an archive.
	PartSize int64
	// Recheck reads back what a registry claims to hold. Files are always read back.
	Recheck bool
	// MayLeaveHash lets large blobs go unhashed to a registry that shows that it checks digests. That takes one upload beside the others.
	MayLeaveHash bool
	// Waiting is called if another process is writing to the same path.
	Waiting func()
	// Substitutions, if set, collects the manifests that a registry holds in another format.
	Substitutions *Substitutions
}

// OpenSink opens a location for writing.
func OpenSink(ctx context.Context, loc Location, opts SinkOptions) (Sink, error) {
	if loc.Path == "" {
		return openRemoteSink(ctx, loc, opts)
	}
	info, err := os.Stat(loc.Path)
	path, named := ArchivePath(loc.Path)
	if err == nil && !info.IsDir() || err != nil && named {
		return openArchiveSink(ctx, path, opts)
	}
	if opts.PartSize > 0 {
		return nil, errors.New("only an archive can be split, and this is a folder")
	}
	return openFolderSink(ctx, loc.Path, opts)
}
