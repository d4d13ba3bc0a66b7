//go:build linux

package clusterstore

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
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

// signed returns a copy of the bundle that a new key has signed, and the public key.
func signed(t *testing.T, b *bundle.Bundle) (*bundle.Bundle, []byte) {
	written, err := mirror.Copy(t.Context(), b, bundle.Location{Path: t.TempDir()}, mirror.Options{})
	must(t, err)
	unsigned, err := bundle.Open(t.Context(), written.Location, bundle.OpenOptions{})
	must(t, err)
	private, public := registrytest.SigningKeys(t)
	_, err = unsigned.Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
	must(t, errors.Join(err, unsigned.Close()))
	copied, err := bundle.Open(t.Context(), written.Location, bundle.OpenOptions{})
	must(t, err)
	t.Cleanup(func() { _ = copied.Close() })
	return copied, public
}

// wantSignedOut copies a bundle out of the store, and checks that each key has signed every manifest of the copy.
func wantSignedOut(t *testing.T, s *Store, from *rig, b *bundle.Bundle, keys ...[]byte) {
	t.Helper()
	held, err := s.open(t.Context(), from.stream, b.Digest.String())
	must(t, err)
	defer held.Close()
	written, err := mirror.Copy(t.Context(), held, bundle.Location{Path: t.TempDir()}, mirror.Options{})
	must(t, err)
	for _, key := range keys {
		report, err := bundle.Verify(t.Context(), written.Location, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: key}})
		if err != nil || len(report.Faults)+len(report.Unsigned) > 0 {
			t.Errorf("got %+v, %v", report, err)
		}
	}
}

func TestSignaturesLeaveTheStoreWithTheirBundle(t *testing.T) {
	s, r, b := newStore(t), newRig(t), randomBundle(t, 1)
	byVendor, vendor := signed(t, b)
	bySite, site := signed(t, b)
	// This release shares its agent with the other.
	next, nextKey := signed(t, randomBundle(t, 2))
	for i, step := range []struct {
		sent *bundle.Bundle
		plan string
	}{
		{b, "send the bundle to"}, {byVendor, "new signatures"}, {bySite, "new signatures"}, {next, "send the bundle to"},
		{byVendor, ""}, {b, ""}, // a copy with fewer signatures takes none away
	} {
		changes, err := s.bundleChanges(t.Context(), step.sent)
		if plan := strings.Join(changes, ""); err != nil || !strings.Contains(plan, step.plan) || step.plan == "" && plan != "" {
			t.Errorf("step %d plans %q, %v; want %q", i, changes, err, step.plan)
		}
		must(t, s.send(t.Context(), r.stream, step.sent, holdingsFor(b, next)))
	}
	wantSignedOut(t, s, r, b, vendor, site)
	must(t, s.send(t.Context(), r.stream, nil, holdingsFor(next)))
	wantSignedOut(t, s, r, next, nextKey)
	must(t, s.send(t.Context(), r.stream, nil, holdings{}))
	if len(s.state.Attached) != 0 || s.state.Size != 0 {
		t.Errorf("the signatures outlived their bundles: %+v", s.state)
	}
}

func TestFormerStoreHandsOverWhatItHasWhole(t *testing.T) {
	s, former, server := newStore(t), newRig(t), newRig(t)
	held, never, sent := randomBundle(t, 1), randomBundle(t, 2), randomBundle(t, 3)
	wanted := holdingsFor(held, never, sent)
	held, key := signed(t, held)
	must(t, s.send(t.Context(), former.stream, held, wanted))
	must(t, s.send(t.Context(), server.stream, sent, wanted))

	broken := func(context.Context, io.Reader, io.Writer) error { return errors.New("the link broke") }
	if err := s.copyFrom(t.Context(), broken, server.stream, "a", wanted); err == nil {
		t.Fatal("a store that could not be read passed for empty")
	}
	must(t, s.copyFrom(t.Context(), former.stream, server.stream, "a", wanted))
	if !s.Holds(held.Digest.String()) || !s.Holds(sent.Digest.String()) || len(s.state.Holds) != 2 {
		t.Errorf("the store holds %v", s.state.Holds)
	}
	wantSignedOut(t, s, server, held, key)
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
