package pack

import (
	"context"
	"errors"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// makeSBOM enters the SBOM in the lock. With no scanner, the bundle has none.
func (s *source) makeSBOM(ctx context.Context, lock *bundle.Lock, scanner *catalog.Scanner) error {
	if scanner == nil {
		return nil
	}
	s.pulled = &pulledLayers{cache: scanner.Cache(), keeping: true}
	data, err := sbom.Make(ctx, lock, s, scanner)
	s.pulled.keeping = false
	if err == nil {
		s.holdSBOM(lock, data)
	}
	return err
}

// narrowSBOM enters in lock the SBOM of b, without the images that lock lacks.
func (s *source) narrowSBOM(ctx context.Context, lock *bundle.Lock, b *bundle.Bundle) error {
	if b.Lock.SBOM == nil {
		return nil
	}
	data, err := sbom.Stored(ctx, b)
	if errors.Is(err, sbom.ErrAbsent) {
		data, err = sbom.WorkOut(ctx, b)
	}
	if err == nil {
		data, err = sbom.Narrow(data, lock)
	}
	if err == nil {
		s.holdSBOM(lock, data)
	}
	return err
}

func (s *source) holdSBOM(lock *bundle.Lock, data []byte) {
	lock.SBOM = &bundle.SBOM{Digest: s.hold(data), Size: int64(len(data))}
}

// attachSBOM makes the SBOM a referrer of the root. It is no file of the artifact, since opening a bundle reads all of those.
func (s *source) attachSBOM(ctx context.Context, lock *bundle.Lock) error {
	if lock.SBOM == nil {
		return nil
	}
	return s.attach(ctx, graph.MediaTypeSBOM, "sbom.spdx.json", s.held[lock.SBOM.Digest])
}
