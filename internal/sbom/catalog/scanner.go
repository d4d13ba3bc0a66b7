package catalog

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// Scanner reads each layer once, and keeps what it found in a cache. It is safe for concurrent use.
type Scanner struct {
	cache   *cache.Cache
	program string
	// tapped holds the digests of the layers that a tap has taken on.
	tapped sync.Map
}

// NewScanner returns a Scanner that shares results only with runs that give the same program, since another may find more.
func NewScanner(c *cache.Cache, program string) *Scanner { return &Scanner{cache: c, program: program} }

// Cache returns the cache that s was made with.
func (s *Scanner) Cache() *cache.Cache { return s.cache }

func (s *Scanner) key(d digest.Digest) string { return "catalog " + s.program + " " + d.String() }

// Tap scans a tar stream that a build reads or writes anyway, which saves unpacking the layer again. blob is zero for a layer
// that is being made. The caller writes the stream to w, and then calls done with the layer and its own error.
// A tap never fails: [Scanner.Scan] makes up for one that has no result.
func (s *Scanner) Tap(ctx context.Context, blob ocispec.Descriptor) (w io.Writer, done func(ocispec.Descriptor, error)) {
	limit := expansion.NewLimit(blobstore.MaxBlobSize, expansion.Large)
	if blob.Digest != "" {
		if _, taken := s.tapped.LoadOrStore(blob.Digest, true); taken || s.knows(blob.Digest) {
			return io.Discard, func(ocispec.Descriptor, error) {}
		}
		limit = expansion.NewLimit(blob.Size, expansion.Large)
	}
	stream, pipe := io.Pipe()
	var found layer
	var err error
	var reading sync.WaitGroup
	reading.Go(func() {
		found, err = readLayer(ctx, stream, limit, s.cache.TempDir)
		_, _ = io.Copy(io.Discard, stream) // The writer must not block.
	})
	return pipe, func(blob ocispec.Descriptor, failure error) {
		pipe.Close()
		reading.Wait()
		// Only a result that Scan would also reach is kept, so that the state of the cache changes no digest.
		if err == nil && failure == nil && !found.Broken && expansion.NewLimit(blob.Size, expansion.Large).Admit(limit.Used()) == nil {
			_ = cache.Remember(s.cache, s.key(blob.Digest), found)
		}
	}
}

func (s *Scanner) knows(d digest.Digest) bool {
	_, ok := cache.Recall[struct{}](s.cache, s.key(d))
	return ok
}

// Scan reads a layer from src, unless the cache has the result.
func (s *Scanner) Scan(ctx context.Context, src blobstore.Source, blob ocispec.Descriptor) error {
	if s.knows(blob.Digest) {
		return nil
	}
	if err := blobstore.CheckDescriptor(blob); err != nil {
		return err
	}
	blob.Data = nil
	content := (&blobstore.Piece{Descriptor: blob, From: src}).Reader(ctx, nil)
	defer content.Close()
	source := &watchedReader{Reader: content}
	found := layer{Broken: true}
	if stream, err := unpack.Layer(source); err == nil {
		found, err = readLayer(ctx, stream, expansion.NewLimit(blob.Size, expansion.Large), s.cache.TempDir)
		stream.Close()
		if err != nil {
			return err
		}
	}
	// The digest is checked at the end of the blob. A result counts only if it comes from the right bytes.
	if source.err == nil {
		_, _ = io.Copy(io.Discard, source) // source keeps the error
	}
	if source.err != nil {
		return source.err
	}
	return cache.Remember(s.cache, s.key(blob.Digest), found)
}

// Image is what a container of an image has.
type Image struct {
	System System
	// Files is sorted by path. A layer that could not be read to its end appears under its digest.
	Files []File
}

// Image lays scanned layers over each other, the lowest first.
func (s *Scanner) Image(layers []ocispec.Descriptor) (Image, error) {
	live, weight := map[string]File{}, 0
	var broken []File
	removed := map[string]string{} // For each type of package, the path of a database that was removed.
	for _, blob := range layers {
		l, ok := cache.Recall[layer](s.cache, s.key(blob.Digest))
		if !ok {
			return Image{}, fmt.Errorf("the scan of layer %s was removed from the cache during the run; run the command again", blob.Digest)
		}
		files := l.resolveLinks(live) // This comes first, since the layer may also remove a link's target.
		for p, file := range live {
			if l.hides(p) {
				weight -= file.weight()
				delete(live, p)
				if len(file.Installed) > 0 {
					kind := file.Installed[0].Type
					removed[kind] = max(removed[kind], p) // The order of the map must not matter.
				}
			}
		}
		for _, file := range files {
			if weight+file.weight() > maxFound {
				l.Broken = true
				break
			}
			live[file.Path], weight = file, weight+file.weight()
		}
		if l.Broken {
			broken = append(broken, File{Path: blob.Digest.String(), Unread: badLayer})
		}
	}
	noteRemoved(live, removed)
	image := Image{Files: append(slices.SortedFunc(maps.Values(live), byPath), broken...)}
	for _, p := range []string{libRelease, etcRelease} {
		if system := live[p].System; system != nil {
			image.System = *system
		}
	}
	return image, nil
}

// noteRemoved adds a note for each type of package whose last database was removed, since the programs often stay in the image.
func noteRemoved(live map[string]File, removed map[string]string) {
	for _, file := range live {
		if len(file.Installed) > 0 {
			delete(removed, file.Installed[0].Type)
		}
	}
	for _, p := range removed {
		if live[p].Unread == "" {
			live[p] = File{Path: p, Unread: lostDatabase}
		}
	}
}
