package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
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
	missing, err := unsigned(ctx, tree, func(ctx context.Context, subject digest.Digest) error {
		tagged := slices.DeleteFunc(tree.AttachedTo(subject), func(a blobstore.Attachment) bool {
			return a.Tag != blobstore.DigestTag(subject, blobstore.SignatureSuffix)
		})
		return signer.Verifier.VerifyAmong(ctx, g.Source, subject, tagged)
	})
	if err != nil || len(missing) == 0 && !g.Source.Info().Unfinished {
		return false, err
	}
	for _, p := range missing {
		layer, err := signer.Sign(cmp.Or(b.Location.Name(), g.Name()), p.Digest)
		if err != nil {
			return false, err
		}
		if err := tree.AddSignature(p, layer); err != nil {
			return false, err
		}
	}
	return len(missing) > 0, b.writeBack(ctx, g, tree, opts)
}

// unsigned returns the manifests of the bundle for which check returns [ErrUntrusted]. It checks many at once.
func unsigned(ctx context.Context, tree *graph.Tree, check func(context.Context, digest.Digest) error) ([]*blobstore.Piece, error) {
	manifests := tree.Covered()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Lookups)
	for i, p := range manifests {
		group.Go(func() error {
			if err := check(ctx, p.Digest); err == nil {
				manifests[i] = nil
			} else if !errors.Is(err, ErrUntrusted) {
				return fmt.Errorf("%s: %w", p, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(manifests, func(p *blobstore.Piece) bool { return p == nil }), nil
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
