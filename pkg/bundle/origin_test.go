package bundle_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/buildrecord"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func TestOriginsRestOnARecordThatCanBeBelieved(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const url = "https://files.example/a"
	sum := digest.FromString("a")
	contents, err := packtest.Contents(packtest.Options{})
	must(err)
	contents.Inputs = []bundle.Input{{Name: "a", Source: url, Digest: sum}}
	contents.Packages = []bundle.Package{{Name: "p", Path: "/p.deb", Source: url, Digest: sum}}
	write := func(place bundle.Location, entries ...buildrecord.Entry) {
		contents.Record.Entries = entries
		b, err := pack.Bundle(t.Context(), contents)
		must(err)
		_, err = mirror.Copy(t.Context(), b, place, mirror.Options{})
		must(err)
	}
	expect := func(place bundle.Location, key []byte, record string, input bundle.Origin) *bundle.Summary {
		t.Helper()
		b, err := bundle.Open(t.Context(), place, bundle.OpenOptions{PublicKey: key})
		must(err)
		defer b.Close()
		s, err := b.Inspect(t.Context())
		must(err)
		if diff := cmp.Diff(input, s.Inputs[0].Origin); diff != "" || s.BuildRecord != record {
			t.Errorf("the record is %s, want %s; origin (-want +got):\n%s", s.BuildRecord, record, diff)
		}
		return s
	}
	private, public := registrytest.SigningKeys(t)
	sign := func(place bundle.Location) {
		b, err := bundle.Open(t.Context(), place, bundle.OpenOptions{})
		must(err)
		defer b.Close()
		_, err = b.Sign(t.Context(), bundle.SignOptions{PrivateKey: private})
		must(err)
	}

	// The first release names no builder, and has the true source of a package in the lock.
	first := bundle.Location{Path: t.TempDir()}
	write(first)
	got := expect(first, nil, bundle.RecordNone, bundle.Origin{How: "unknown", Pin: "unknown"}).Packages[0].Origin
	if want := (bundle.Origin{How: "fetched", From: url, Pin: "unknown", SignedIndex: true}); got != want {
		t.Errorf("got the package's origin %+v", got)
	}

	place, unknown := bundle.Location{Path: t.TempDir()}, bundle.Origin{How: "unknown", Pin: "none"}
	contents.BuiltBy = "v1.0.0"
	write(place)
	expect(place, nil, bundle.RecordNone, unknown)
	sign(place)
	write(place, buildrecord.Entry{Name: "a", Digest: sum, From: url})
	fetched := bundle.Origin{How: "fetched", From: url, Pin: "none"}
	expect(place, nil, bundle.RecordUnchecked, fetched)
	expect(place, public, bundle.RecordUntrusted, unknown)
	sign(place)
	expect(place, public, bundle.RecordVerified, fetched)
}
