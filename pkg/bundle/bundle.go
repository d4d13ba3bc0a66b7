// Package bundle opens, inspects, verifies and signs bundles, in a registry, a
// tar file or an OCI layout folder.
//
// A bundle is one flat OCI index that lists an artifact, with the recipe, the
// workloads' manifests and the [Lock], and the manifest of every image for
// every platform.
package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

var (
	// ErrNotFound is wrapped by errors about a bundle, or a piece of one, that is not there.
	ErrNotFound = blobstore.ErrNotFound
	// ErrUntrusted is wrapped by errors about a bundle that the given key has not signed.
	ErrUntrusted = signature.ErrUntrusted

	errNotOpen = errors.New("the bundle does not come from Open")
)

// handle gives pkg/mirror the content behind a Bundle, without making it part of the API.
type handle = graph.Handle //nolint:unused // reached through graph.Of

// Bundle is an open bundle. All that is read through it is checked against
// Digest, so a tag that moves or a file that is replaced cannot change it.
type Bundle struct {
	// Location is where the bundle was opened, with its Digest set.
	Location Location
	// Digest is that of the root index, which covers the whole bundle.
	Digest digest.Digest
	Lock   Lock
	// Recipe is the recipe as the build resolved it.
	Recipe *recipe.Recipe
	// Manifests holds each workload's objects as multi-document YAML, by the workload's name.
	Manifests map[string][]byte

	// verifier is nil unless the bundle was opened with a key.
	verifier *signature.Verifier

	handle //nolint:unused // reached through graph.Of
}

// OpenOptions configures [Open].
type OpenOptions struct {
	Registry RegistryOptions
	// PublicKey, if not nil, is a key in PEM form that must have signed the bundle.
	PublicKey []byte
}

// Open reads a bundle's index, lock, recipe and manifests, and none of its images.
// With a key, it reads nothing under the index until the signature is found good.
func Open(ctx context.Context, loc Location, opts OpenOptions) (*Bundle, error) {
	g, err := load(ctx, loc, opts.Registry)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Location: loc, Digest: g.Root.Digest}
	b.Location.Digest = b.Digest
	graph.Bind(b, g)
	if opts.PublicKey != nil {
		b.verifier, err = checkSignature(ctx, g, opts.PublicKey)
	}
	if err == nil {
		err = b.read(ctx, g)
	}
	if err != nil {
		g.Source.Close()
		return nil, fmt.Errorf("%s: %w", loc, err)
	}
	return b, nil
}

func load(ctx context.Context, loc Location, opts RegistryOptions) (*graph.Graph, error) {
	src, err := blobstore.OpenSource(blobstore.Location(loc), registry.Options(opts))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", loc, err)
	}
	g, err := graph.Load(ctx, src)
	if err != nil {
		src.Close()
		return nil, fmt.Errorf("%s: %w", loc, err)
	}
	return g, nil
}

func checkSignature(ctx context.Context, g *graph.Graph, publicKey []byte) (*signature.Verifier, error) {
	verifier, err := signature.NewVerifier(publicKey)
	if err != nil {
		return nil, err
	}
	return verifier, verifier.Verify(ctx, g.Source, g.Root)
}

func (b *Bundle) read(ctx context.Context, g *graph.Graph) error {
	if err := g.ReadFiles(ctx); err != nil {
		return err
	}
	if err := json.Unmarshal(g.Files.Lock, &b.Lock); err != nil {
		return fmt.Errorf("its lock: %w", err)
	}
	b.Recipe, b.Manifests = new(recipe.Recipe), g.Files.Manifests
	if err := json.Unmarshal(g.Files.Recipe, b.Recipe); err != nil {
		return fmt.Errorf("its recipe: %w", err)
	}
	if b.Lock.Name != g.Name() || b.Recipe.Name != g.Name() || b.Lock.Version != g.Version() {
		return errors.New("its index, lock and recipe disagree about its name or version")
	}
	for _, image := range b.Lock.Images {
		for _, platform := range image.Platforms {
			if !slices.ContainsFunc(g.Index.Manifests, func(entry ocispec.Descriptor) bool { return entry.Digest == platform.Digest }) {
				return fmt.Errorf("its lock: image %.80q names %.80q, which is not in the bundle", image.Name, platform.Digest)
			}
		}
	}
	return nil
}

// Close releases the bundle's connections.
func (b *Bundle) Close() error {
	if g := graph.Of(b); g != nil {
		g.Source.Close()
	}
	return nil
}
