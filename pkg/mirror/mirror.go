// Package mirror copies a bundle, with its signatures and other referrers,
// between registries, tar files and OCI layout folders.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/transfer"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Options configures [Copy]. The zero value copies the whole bundle.
type Options struct {
	// Registry is used for the destination.
	Registry bundle.RegistryOptions
	// Concurrency is the number of blobs that move at once. The default is 16, and beside them 64 of less than 1 MiB.
	Concurrency int
	// Platforms, if given, are the only ones to keep; the node agent keeps all
	// of its own. The result has a new digest, which no signature covers.
	Platforms []string
	// Since makes a file or folder a delta, without the blobs of this older bundle.
	Since *bundle.Summary
	// Split writes an archive as numbered parts of this many bytes. By default one that is in parts keeps their size.
	Split int64
	// Recheck reads back the blobs that a registry claims to hold, to replace damaged ones.
	// Files and folders are always read back.
	Recheck bool
	// Progress is called by one goroutine at a time, and should return quickly.
	Progress func(bundle.Event)
}

// Count is a number of blobs and their size.
type Count struct {
	Blobs int   `json:"blobs"`
	Size  int64 `json:"size"`
}

// Result is what [Copy] did.
type Result struct {
	// Location is the destination, with its digest and, in a registry, its tag.
	Location bundle.Location `json:"-"`
	// Digest differs from the source's only if platforms were dropped.
	Digest digest.Digest `json:"digest"`
	Copied Count         `json:"copied"`
	// Mounted blobs came from another repository of the same registry.
	Mounted Count `json:"mounted"`
	// Present blobs were at the destination already.
	Present Count `json:"present"`
	// Omitted blobs are left to the bundle that a delta builds on, which Base names for people.
	Omitted Count  `json:"omitted"`
	Base    string `json:"base,omitempty"`
	// Manifests counts the manifests and tags that were written.
	Manifests int `json:"manifests"`
	// Warning, for people, is set if the registry refuses Docker's image format or the SBOM, and holds them in another form.
	Warning string `json:"warning,omitempty"`
}

// Copy makes dst hold the bundle, and writes only what dst lacks. It checks
// every piece, so it also repairs a copy that has lost some.
//
// The tag, or the file's name, is written last. After a failure dst shows what
// it showed before, and another call keeps what was finished.
func Copy(ctx context.Context, src *bundle.Bundle, dst bundle.Location, opts Options) (*Result, error) {
	result, err := copyTo(ctx, src, dst, opts)
	if err != nil {
		return nil, fmt.Errorf("copying to %s: %w", dst, err)
	}
	return result, nil
}

func copyTo(ctx context.Context, src *bundle.Bundle, dst bundle.Location, opts Options) (_ *Result, err error) {
	if err := opts.check(src, dst); err != nil {
		return nil, err
	}
	from := src.Location
	if len(opts.Platforms) > 0 {
		if src, err = pack.Trim(ctx, src, opts.Platforms); err != nil {
			return nil, err
		}
	}
	g := graph.Of(src)
	if dst.Digest != "" && dst.Digest != g.Root.Digest {
		return nil, fmt.Errorf("the bundle's digest is %s, not the one that the destination names", g.Root.Digest)
	}
	target := blobstore.Location(dst)
	if !dst.IsRegistry() || dst.Tag == "" && dst.Digest == "" {
		target.Tag = g.DefaultTag()
	}
	if dst.IsRegistry() && from.Name() == dst.Name() && cmp.Or(from.Tag, "latest") == target.Tag && from.Digest != g.Root.Digest {
		return nil, fmt.Errorf("the source's own tag %s would move to the trimmed bundle: name another tag", target.Tag)
	}
	var substitutions blobstore.Substitutions
	moving := opts.transferOptions(g.Name())
	moving.Sink.Substitutions = &substitutions
	done, err := transfer.Copy(ctx, g, target, moving)
	if err != nil {
		return nil, err
	}
	dst.Digest = g.Root.Digest
	if dst.IsRegistry() {
		dst.Tag = target.Tag
	}
	return &Result{
		Location: dst, Digest: dst.Digest, Base: done.Base, Manifests: done.Manifests, Warning: substitutions.Warning(dst.Name()),
		Copied: Count(done.Copied), Mounted: Count(done.Mounted), Present: Count(done.Present), Omitted: Count(done.Omitted),
	}, nil
}

func (o Options) check(src *bundle.Bundle, dst bundle.Location) error {
	switch {
	case src == nil || graph.Of(src) == nil:
		return errors.New("the source does not come from bundle.Open")
	case o.Concurrency < 0 || o.Split < 0:
		return errors.New("the concurrency and the size of a part cannot be negative")
	case o.Split > 0 && !dst.IsArchive():
		return errors.New("only a .tar file can be split")
	case o.Since != nil && dst.IsRegistry():
		return errors.New("a delta is a file or a folder; a registry is sent only what it lacks anyway")
	}
	return nil
}

func (o Options) transferOptions(name string) transfer.Options {
	opts := transfer.Options{
		Sink:        blobstore.SinkOptions{Registry: registry.Options(o.Registry), Name: name, PartSize: o.Split, Recheck: o.Recheck},
		Concurrency: o.Concurrency,
		Progress:    transfer.Forward(o.Progress),
	}
	if old := o.Since; old != nil {
		opts.Since = &blobstore.Delta{Base: fmt.Sprintf("%s %s (%s)", old.Name, old.Version, old.Digest), Omitted: map[digest.Digest]bool{}}
		for _, blob := range old.Blobs {
			opts.Since.Omitted[blob] = true
		}
	}
	return opts
}
