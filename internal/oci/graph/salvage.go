package graph

import (
	"context"
	"encoding/json"
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
)

// salvage returns the attachments that src has whole. From a cosign manifest that has lost signatures, it keeps the others.
func (t *Tree) salvage(ctx context.Context, src blobstore.Source, attachments []*blobstore.Piece) (kept []*blobstore.Piece, err error) {
	intact := make([]bool, len(attachments))
	group, inGroup := errgroup.WithContext(ctx)
	group.SetLimit(blobstore.Lookups)
	for i, p := range attachments {
		group.Go(func() (err error) {
			intact[i], err = whole(inGroup, src, p)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, p := range attachments {
		ok := intact[i]
		if !ok && p.Tag != "" && p.Err == nil {
			if p, err = t.withWholeLayers(ctx, src, p); err != nil {
				return nil, err
			}
			ok = p != nil
		}
		if ok {
			kept = append(kept, p)
		}
	}
	return kept, nil
}

// withWholeLayers returns a cosign manifest without the layers that are lost, or nil if all are.
func (t *Tree) withWholeLayers(ctx context.Context, src blobstore.Source, p *blobstore.Piece) (*blobstore.Piece, error) {
	var n node
	if err := json.Unmarshal(p.Data, &n); err != nil {
		return nil, err
	}
	var layers []ocispec.Descriptor
	for _, layer := range n.Layers {
		piece := t.Find(layer)
		if piece == nil {
			continue
		}
		ok, err := whole(ctx, src, piece)
		if err != nil {
			return nil, err
		}
		if ok {
			layers = append(layers, layer)
		}
	}
	if len(layers) == 0 {
		return nil, nil
	}
	return t.cosignManifest(p.Subject, p.Tag, layers)
}

// whole reports whether top, and every piece under it that comes from src, is intact. It fails if one cannot be read.
func whole(ctx context.Context, src blobstore.Source, top *blobstore.Piece) (bool, error) {
	for _, p := range Flatten(top) {
		err := p.Err
		if err == nil && p.Data == nil && p.From == src {
			err = blobstore.Check(ctx, src, p.Descriptor, nil)
		}
		if blobstore.IsLoss(err) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("reading %s, which is there and must be kept: %w", p, err)
		}
	}
	return true, nil
}
