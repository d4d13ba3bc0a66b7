// Package layer writes image layers whose bytes depend only on what is put in
// them: not on the clock, the umask, the folder or the number of cores.
package layer

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/pgzip"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/once"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
)

// The compression level and the block size decide the digests. How many blocks are in flight decides only speed and memory.
const (
	gzipLevel = 2
	blockSize = 512 << 10
	maxBlocks = 6
)

// Layer is a compressed layer whose digests are known without reading it.
type Layer struct {
	Descriptor v1.Descriptor
	Diff       v1.Hash
	Open       func() (io.ReadCloser, error)

	// scanner, if set, is shown the layer when it is read as part of a base.
	scanner *catalog.Scanner
}

// V1 returns the layer as go-containerregistry takes it.
func (l Layer) V1() (v1.Layer, error) { return partial.CompressedToLayer(compressed{l}) }

type compressed struct{ l Layer }

func (c compressed) Digest() (v1.Hash, error)            { return c.l.Descriptor.Digest, nil }
func (c compressed) DiffID() (v1.Hash, error)            { return c.l.Diff, nil }
func (c compressed) Size() (int64, error)                { return c.l.Descriptor.Size, nil }
func (c compressed) MediaType() (types.MediaType, error) { return c.l.Descriptor.MediaType, nil }
func (c compressed) Compressed() (io.ReadCloser, error)  { return c.l.Open() }

// Maker makes layers, and keeps them in a cache.
type Maker struct {
	// Scanner is shown each layer that is written or unpacked, so that the SBOM need not unpack it again.
	Scanner *catalog.Scanner

	cache  *cache.Cache
	plugin string
	kept   once.Map[cache.Blob]
}

// NewMaker returns a Maker that shares layers only with runs of the same
// build of this program, since another may write or compress them differently.
func NewMaker(c *cache.Cache) *Maker {
	info, _ := debug.ReadBuildInfo()
	identity := fmt.Sprint(info)
	if path, err := os.Executable(); err == nil {
		if file, err := os.Stat(path); err == nil {
			identity += fmt.Sprint(file.Size(), file.ModTime().UnixNano())
		}
	}
	plugin := digest.FromString(identity).String()
	return &Maker{Scanner: catalog.NewScanner(c, plugin), cache: c, plugin: plugin}
}

// Writer writes a layer's tar stream, and returns what the user should be warned of.
type Writer func(ctx context.Context, w io.Writer) (warnings []string, err error)

type record struct {
	Digest, Diff v1.Hash
	Size         int64
	Warnings     []string
}

// Make returns the layer that write gives, and its warnings. key must cover
// all that write depends on. A cached layer is not even checked until it is
// read, which a destination that has it never does; if it is then found
// damaged, write makes it again. So ctx must last as long as the layer.
func (m *Maker) Make(ctx context.Context, key string, write Writer) (Layer, []string, error) {
	key = "layer " + m.plugin + " " + key
	var blob func() (cache.Blob, error)
	made, ok := cache.Recall[record](m.cache, key)
	if ok {
		want := digest.Digest(made.Digest.String())
		blob = sync.OnceValues(func() (cache.Blob, error) {
			if whole, ok := m.cache.Get(ctx, want); ok {
				return whole, nil
			}
			_, again, err := m.compress(ctx, want, write)
			return again, err
		})
	} else {
		var fresh cache.Blob
		var err error
		if made, fresh, err = m.compress(ctx, "", write); err != nil {
			return Layer{}, nil, err
		}
		if err := cache.Remember(m.cache, key, made); err != nil {
			return Layer{}, nil, err
		}
		blob = func() (cache.Blob, error) { return fresh, nil }
	}
	descriptor := v1.Descriptor{MediaType: types.OCILayer, Digest: made.Digest, Size: made.Size}
	return Layer{Descriptor: descriptor, Diff: made.Diff, Open: opener(blob)}, made.Warnings, nil
}

// Keep returns l backed by the cache, so that it is fetched at most once, and only if it is read.
func (m *Maker) Keep(ctx context.Context, l Layer) Layer {
	want, fetch := digest.Digest(l.Descriptor.Digest.String()), l.Open
	load := func() (cache.Blob, error) {
		if blob, ok := m.cache.Get(ctx, want); ok {
			return blob, nil
		}
		return m.cache.Put(want, func(w io.Writer) error {
			r, err := fetch()
			if err != nil {
				return err
			}
			defer r.Close()
			_, err = cache.Copy(ctx, w, io.LimitReader(r, l.Descriptor.Size))
			return err
		})
	}
	// Images often share a base, and are assembled at the same time.
	l.Open = opener(func() (cache.Blob, error) { return m.kept.Do(want.String(), load) })
	l.scanner = m.Scanner
	return l
}

// Compress returns the gzipped form of a layer that is a plain tar.
func (m *Maker) Compress(ctx context.Context, l Layer) (Layer, error) {
	packed, _, err := m.Make(ctx, "of "+l.Diff.String(), func(ctx context.Context, w io.Writer) ([]string, error) {
		r, err := l.Open()
		if err != nil {
			return nil, err
		}
		defer r.Close()
		_, err = cache.Copy(ctx, w, cache.Verify(r, digest.Digest(l.Diff.String())))
		return nil, err
	})
	return packed, err
}

func (m *Maker) compress(ctx context.Context, want digest.Digest, write Writer) (record, cache.Blob, error) {
	var warnings []string
	diff := digest.SHA256.Digester()
	tap, done := m.Scanner.Tap(ctx, ocispec.Descriptor{})
	blob, err := m.cache.Put(want, func(w io.Writer) error {
		z, err := pgzip.NewWriterLevel(w, gzipLevel)
		if err != nil {
			return err
		}
		if err := z.SetConcurrency(blockSize, min(runtime.GOMAXPROCS(0)+1, maxBlocks)); err != nil {
			return err
		}
		warnings, err = write(ctx, io.MultiWriter(tap, z, diff.Hash()))
		// Close also after a failure: it waits for the goroutines that write to w.
		closeErr := z.Close()
		if err == nil {
			err = closeErr
		}
		return err
	})
	done(ocispec.Descriptor{Digest: blob.Digest, Size: blob.Size}, err)
	if err != nil {
		return record{}, cache.Blob{}, err
	}
	return record{hash(blob.Digest), hash(diff.Digest()), blob.Size, warnings}, blob, nil
}

func hash(d digest.Digest) v1.Hash {
	return v1.Hash{Algorithm: d.Algorithm().String(), Hex: d.Encoded()}
}

func opener(blob func() (cache.Blob, error)) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		b, err := blob()
		if err != nil {
			return nil, err
		}
		return os.Open(b.Path)
	}
}
