package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/transfer"
)

// SignOptions configures [Bundle.Sign].
type SignOptions struct {
	// Registry is used to write the signatures.
	Registry RegistryOptions
	// PrivateKey is a key in PEM form, such as the cosign.key that cosign makes.
	PrivateKey []byte
	// Password is asked for the password of an encrypted key. The default is the empty one.
	Password func() ([]byte, error)
}

// Sign stores cosign signatures beside the bundle: of its digest, and of each of its images and other
// manifests, so that a policy which demands signed images accepts its pods. The bundle keeps its digest and
// its other signatures. An archive is replaced by a new one. Sign reports false if the key has signed
// all of them already, and then only finishes what an interrupted run has left to do.
func (b *Bundle) Sign(ctx context.Context, opts SignOptions) (added bool, err error) {
	signer, err := signature.NewSigner(opts.PrivateKey, opts.Password)
	if err != nil {
		return false, fmt.Errorf("reading the private key: %w", err)
	}
	// Open the location again, because signatures may have been added since Open.
	g, err := load(ctx, b.Location, opts.Registry)
	if err != nil {
		return false, err
	}
	defer g.Source.Close()
	if added, err = b.sign(ctx, g, signer, opts.Registry); err != nil {
		return false, fmt.Errorf("signing %s: %w", b.Location, err)
	}
	return added, nil
}

func (b *Bundle) sign(ctx context.Context, g *graph.Graph, signer *signature.Signer, opts RegistryOptions) (added bool, err error) {
	if err := g.ReadFiles(ctx); err != nil {
		return false, err
	}
	tree, err := g.Walk(ctx)
	if err != nil {
		return false, err
	}
	// A signature in cosign's newer format does not count here, so that one cosign command verifies every manifest.
	substitutes := tree.SubstituteClaims()
	missing, err := unsigned(ctx, append(tree.Claims(), substitutes...), func(ctx context.Context, claim graph.Claim) error {
		tagged := slices.DeleteFunc(tree.AttachedTo(claim.Manifest.Digest), func(a blobstore.Attachment) bool {
			return a.Tag != blobstore.DigestTag(a.Subject, blobstore.SignatureSuffix)
		})
		return signer.Verifier.VerifyAmong(ctx, g.Source, claim.Digest, tagged)
	})
	// A registry gets the tags for the signatures of its substitutes last, so an interrupted run may have left them out.
	unfinished := g.Source.Info().Unfinished || b.Location.IsRegistry() && len(substitutes) > 0
	if err != nil || len(missing) == 0 && !unfinished {
		return false, err
	}
	for _, claim := range missing {
		layer, err := signer.Sign(cmp.Or(b.Location.Name(), g.Name()), claim.Digest)
		if err != nil {
			return false, err
		}
		if err := tree.AddSignature(claim, layer); err != nil {
			return false, err
		}
	}
	return len(missing) > 0, b.writeBack(ctx, g, tree, opts)
}

// unsigned returns the claims for which check returns [ErrUntrusted]. It checks many at once.
func unsigned(ctx context.Context, claims []graph.Claim, check func(context.Context, graph.Claim) error) ([]graph.Claim, error) {
	missing := make([]graph.Claim, len(claims))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Lookups)
	for i, claim := range claims {
		group.Go(func() error {
			if err := check(ctx, claim); errors.Is(err, ErrUntrusted) {
				missing[i] = claim
			} else if err != nil {
				return fmt.Errorf("%s: %w", claim.Manifest, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(missing, func(claim graph.Claim) bool { return claim.Manifest == nil }), nil
}

// writeBack writes the bundle's changed attachments to where the bundle is.
func (b *Bundle) writeBack(ctx context.Context, g *graph.Graph, tree *graph.Tree, opts RegistryOptions) error {
	// No tag is written to a registry: it may have moved on since the bundle was opened.
	dst := blobstore.Location(b.Location)
	dst.Tag = ""
	if !b.Location.IsRegistry() {
		dst.Tag = g.DefaultTag()
	}
	sink := blobstore.SinkOptions{
		Registry: registry.Options(opts), Name: g.Name(), Amends: g.Root.Digest, PartSize: g.Source.Info().PartSize,
	}
	_, err := transfer.Run(ctx, tree, dst, transfer.Options{Sink: sink, KeepDelta: true})
	return err
}
