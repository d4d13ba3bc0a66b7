//go:build linux

package clusterstore

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/transfer"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
)

func newStore(t *testing.T) *Store {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	return &Store{cluster: &cluster.Cluster{Client: fake.NewClientset()}, state: newState()}
}

func holdingsFor(bundles ...*bundle.Bundle) holdings {
	wanted := holdings{}
	for _, b := range bundles {
		wanted[b.Digest.String()] = roots(b.Digest.String(), &b.Lock)
	}
	return wanted
}

// signed returns a copy of the bundle that has a signature.
func signed(t *testing.T, b *bundle.Bundle) *bundle.Bundle {
	tree, err := graph.Of(b).Walk(t.Context())
	must(t, err)
	must(t, tree.AddSignature(tree.Root, blobstore.NewPiece("text/plain", []byte("payload"), "").Descriptor))
	dir := t.TempDir()
	_, err = transfer.Run(t.Context(), tree, blobstore.Location{Path: dir, Tag: "1"}, transfer.Options{})
	must(t, err)
	copied, err := bundle.Open(t.Context(), bundle.Location{Path: dir}, bundle.OpenOptions{})
	must(t, err)
	t.Cleanup(func() { _ = copied.Close() })
	return copied
}

// attachmentsOut copies a bundle out of the store, and returns what is attached to the copy.
func attachmentsOut(t *testing.T, s *Store, from *rig, b *bundle.Bundle) []blobstore.Attachment {
	held, err := s.open(t.Context(), from.stream, b.Digest.String())
	must(t, err)
	defer held.Close()
	written, err := mirror.Copy(t.Context(), held, bundle.Location{Path: t.TempDir()}, mirror.Options{})
	must(t, err)
	copied, err := bundle.Open(t.Context(), written.Location, bundle.OpenOptions{})
	must(t, err)
	defer copied.Close()
	found, err := graph.Of(copied).Source.Attachments(t.Context(), []ocispec.Descriptor{graph.Of(copied).Root})
	must(t, err)
	return found
}

func TestSignaturesLeaveTheStoreWithTheirBundle(t *testing.T) {
	s, r, b := newStore(t), newRig(t), randomBundle(t, 1)
	must(t, s.send(t.Context(), r.stream, signed(t, b), holdingsFor(b)))
	must(t, s.send(t.Context(), r.stream, b, holdingsFor(b))) // a copy with none takes none away
	if found := attachmentsOut(t, s, r, b); len(found) != 1 || found[0].Tag == "" {
		t.Errorf("got %+v", found)
	}
	must(t, s.send(t.Context(), r.stream, nil, holdings{}))
	if len(s.state.Attached) != 0 || s.state.Size != 0 {
		t.Errorf("the signature outlived its bundle: %+v", s.state)
	}
}

func TestFormerStoreHandsOverWhatItHasWhole(t *testing.T) {
	s, former, server := newStore(t), newRig(t), newRig(t)
	held, never, sent := randomBundle(t, 1), randomBundle(t, 2), randomBundle(t, 3)
	wanted := holdingsFor(held, never, sent)
	must(t, s.send(t.Context(), former.stream, signed(t, held), wanted))
	must(t, s.send(t.Context(), server.stream, sent, wanted))

	broken := func(context.Context, io.Reader, io.Writer) error { return errors.New("the link broke") }
	if err := s.copyFrom(t.Context(), broken, server.stream, "a", wanted); err == nil {
		t.Fatal("a store that could not be read passed for empty")
	}
	must(t, s.copyFrom(t.Context(), former.stream, server.stream, "a", wanted))
	if !s.Holds(held.Digest.String()) || !s.Holds(sent.Digest.String()) || len(s.state.Holds) != 2 ||
		len(attachmentsOut(t, s, server, held)) != 1 {
		t.Errorf("the store holds %v", s.state.Holds)
	}
}

func TestDamagedBundleDoesNotKeepAFormerStore(t *testing.T) {
	s, former, b := newStore(t), newRig(t), randomBundle(t, 1)
	must(t, s.send(t.Context(), former.stream, b, holdingsFor(b)))
	name, size := former.largestBlob(t)
	must(t, os.WriteFile(name, make([]byte, size), 0o644))
	s.state.Holds = nil
	must(t, s.copyFrom(t.Context(), former.stream, newRig(t).stream, "a", holdingsFor(b)))
	if slices.Contains(s.state.Holds, b.Digest.String()) {
		t.Error("the store holds a damaged bundle")
	}
}
