package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/transfer"
)

// VerifyOptions configures [Verify].
type VerifyOptions struct {
	OpenOptions
	// Quick checks that each blob is there and has its size, and does not read it.
	Quick bool
	// Concurrency is the number of blobs read at once. The default is 16.
	Concurrency int
	// Progress is called by one goroutine at a time.
	Progress func(Event)
}

// Report is what [Verify] found.
type Report struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Verified is set if a key was given, and has signed the bundle.
	Verified bool `json:"verified"`
	// Unsigned names the manifests that the key has not signed one by one, such as the images of a bundle that the
	// first release signed. That is no fault: the bundle's signature covers them, and [Bundle.Sign] adds their own.
	Unsigned []string `json:"unsigned,omitempty"`
	// Pieces and Size count the manifests and blobs that were checked.
	Pieces int   `json:"pieces"`
	Size   int64 `json:"size"`
	// Faults is empty for a whole bundle.
	Faults []Fault `json:"faults"`
	// Base names, for people, the bundle that a delta builds on, and Omitted counts the blobs left to it.
	Base    string `json:"base,omitempty"`
	Omitted int    `json:"omitted,omitempty"`
	// Unindexed names the images whose own index the registry lacks, as after a
	// copy by another tool. That is no fault, and a mirror restores them.
	Unindexed []string `json:"unindexed,omitempty"`
}

// Fault is a piece that is missing or damaged.
type Fault struct {
	// Piece says which one: "plugin linux/arm64 layer 2".
	Piece  string        `json:"piece"`
	Digest digest.Digest `json:"digest"`
	// Missing tells a piece that is not there from one that is damaged.
	Missing bool   `json:"missing"`
	Detail  string `json:"detail"`
}

// Verify checks every manifest and blob of a bundle and of its attachments.
// Faulty pieces go in the report. An error means that the key has not signed
// the bundle, or that the check could not be carried out.
func Verify(ctx context.Context, loc Location, opts VerifyOptions) (*Report, error) {
	g, err := load(ctx, loc, opts.Registry)
	if err != nil {
		return nil, err
	}
	defer g.Source.Close()
	report, err := verify(ctx, g, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", loc, err)
	}
	return report, nil
}

func verify(ctx context.Context, g *graph.Graph, opts VerifyOptions) (*Report, error) {
	if opts.PublicKey != nil {
		if _, err := checkSignature(ctx, g, opts.PublicKey); err != nil {
			return nil, err
		}
	}
	// If one of the bundle's own files is damaged, go on: the check below reports it with the other faults.
	b := &Bundle{}
	graph.Bind(b, g)
	unread := b.read(ctx, g)
	if unread != nil && !blobstore.IsFault(unread) {
		return nil, unread
	}
	tree, err := g.Walk(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Name: g.Name(), Version: g.Version(), Digest: g.Root.Digest, Verified: opts.PublicKey != nil, Faults: []Fault{}}
	delta := g.Source.Info().Delta
	pieces := slices.DeleteFunc(tree.Pieces(), func(p *blobstore.Piece) bool {
		omitted := delta.Omits(p.Digest) && !p.IsManifest() && !p.Essential && errors.Is(g.Source.Stat(ctx, p.Descriptor), ErrNotFound)
		if omitted {
			report.Base = delta.Base
			report.Omitted++
		}
		return omitted || p.Derived
	})
	check := transfer.CheckOptions{Quick: opts.Quick, Concurrency: opts.Concurrency, Progress: transfer.Forward(opts.Progress)}
	if err := transfer.Check(ctx, pieces, check); err != nil {
		return nil, err
	}
	for _, p := range pieces {
		report.Pieces++
		report.Size += p.Size
		if p.Err != nil {
			fault := Fault{Piece: p.Name, Digest: p.Digest, Missing: errors.Is(p.Err, ErrNotFound), Detail: p.Err.Error()}
			report.Faults = append(report.Faults, fault)
		}
	}
	if err := tree.CheckSBOM(); err != nil && b.Lock.SBOM != nil {
		report.Faults = append(report.Faults, Fault{Piece: "SBOM", Digest: b.Lock.SBOM.Digest, Missing: true, Detail: err.Error()})
	}
	if unread != nil && len(report.Faults) == 0 {
		return nil, unread // the fault has gone away, but the images in the lock were not checked
	}
	if report.Unindexed, err = g.Unindexed(ctx); err != nil {
		return nil, err
	}
	if opts.PublicKey != nil {
		report.Unsigned, err = unsignedNames(ctx, g, tree, opts.OpenOptions)
	}
	return report, err
}

func unsignedNames(ctx context.Context, g *graph.Graph, tree *graph.Tree, opts OpenOptions) (names []string, err error) {
	verifier, err := signature.NewVerifier(opts.PublicKey)
	if err != nil {
		return nil, err
	}
	substitutes, err := heldSubstitutes(ctx, g, tree, opts.Registry)
	if err != nil {
		return nil, err
	}
	missing, err := unsigned(ctx, append(tree.Claims(), substitutes...), func(ctx context.Context, claim graph.Claim) (err error) {
		if claim.Digest == claim.Manifest.Digest {
			err = verifier.VerifyAmong(ctx, g.Source, claim.Digest, tree.AttachedTo(claim.Digest))
		} else {
			// A policy engine looks under the substitute's own tag, which is not in the tree.
			err = verifier.Verify(ctx, g.Source, ocispec.Descriptor{Digest: claim.Digest})
		}
		if blobstore.IsFault(err) {
			return ErrUntrusted // the report names the faulty piece
		}
		return err
	})
	for _, claim := range missing {
		name := claim.Manifest.Name
		if claim.Digest != claim.Manifest.Digest {
			name = "substitute of " + name
		}
		names = append(names, name)
	}
	return names, err
}

// heldSubstitutes returns the claims for the substitutes that the bundle's registry holds, since pods name those.
func heldSubstitutes(ctx context.Context, g *graph.Graph, tree *graph.Tree, opts RegistryOptions) ([]graph.Claim, error) {
	loc, claims := g.Source.Info().Location, tree.SubstituteClaims()
	if loc.Registry == "" || len(claims) == 0 {
		return nil, nil
	}
	var originals []digest.Digest
	for _, claim := range claims {
		if claim.Manifest.Err == nil {
			originals = append(originals, claim.Manifest.Digest)
		}
	}
	held, err := blobstore.FindSubstitutes(ctx, loc, registry.Options(opts), originals)
	return slices.DeleteFunc(claims, func(claim graph.Claim) bool { return held[claim.Manifest.Digest] == "" }), err
}
