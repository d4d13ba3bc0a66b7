// Package registries_test runs the commands against fronts that imitate the registries that companies run.
package registries_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest/front"
)

func TestMain(m *testing.M) { os.Exit(registrytest.WithoutLogins(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

// behind starts a registry, and returns a place in it. A request meets the first front first.
func behind(t *testing.T, fronts ...front.Front) bundle.Location {
	host := registrytest.Serve(t, server.Options{}, func(registry http.Handler) http.Handler {
		for _, before := range slices.Backward(fronts) {
			registry = before(registry)
		}
		return registry
	})
	return bundle.Location{Registry: host, Repository: "accel/example", Tag: "v1"}
}

// small returns a bundle with one platform and one layer.
func small(t *testing.T, opts packtest.Options) *bundle.Bundle {
	opts.Layers, opts.Platforms = 1, []string{"linux/amd64"}
	return packtest.Bundle(t, opts)
}

func archive(t *testing.T) bundle.Location {
	return bundle.Location{Path: filepath.Join(t.TempDir(), "bundle.tar")}
}

func open(t *testing.T, loc bundle.Location) *bundle.Bundle {
	t.Helper()
	b, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{})
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func put(t *testing.T, b *bundle.Bundle, dst bundle.Location) *mirror.Result {
	t.Helper()
	result, err := mirror.Copy(t.Context(), b, dst, mirror.Options{})
	must(t, err)
	return result
}

func tryPut(t *testing.T, b *bundle.Bundle, dst bundle.Location) error {
	_, err := mirror.Copy(t.Context(), b, dst, mirror.Options{})
	return err
}

func wantIdle(t *testing.T, b *bundle.Bundle, dst bundle.Location) {
	t.Helper()
	if again := put(t, b, dst); again.Manifests+again.Copied.Blobs > 0 {
		t.Errorf("a second mirror wrote %+v", again)
	}
}

// sign signs with a new key, and returns its public half.
func sign(t *testing.T, loc bundle.Location) []byte {
	t.Helper()
	private, public := registrytest.SigningKeys(t)
	_, err := open(t, loc).Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
	must(t, err)
	return public
}

// wantWhole verifies every piece, and the signature of key unless that is nil.
func wantWhole(t *testing.T, loc bundle.Location, b *bundle.Bundle, key []byte) {
	t.Helper()
	report, err := bundle.Verify(t.Context(), loc, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: key}})
	if err != nil || report.Digest != b.Digest || len(report.Faults)+len(report.Unindexed) > 0 {
		t.Fatalf("verifying %s: got %+v, %v; want %s whole", loc, report, err, b.Digest)
	}
}
