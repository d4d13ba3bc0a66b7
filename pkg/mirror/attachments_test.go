package mirror_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// sign signs with a new key, and returns its public half.
func sign(t *testing.T, loc bundle.Location) []byte {
	t.Helper()
	private, public := registrytest.SigningKeys(t)
	signWith(t, loc, bundle.SignOptions{PrivateKey: private})
	return public
}

func signWith(t *testing.T, loc bundle.Location, opts bundle.SignOptions) {
	t.Helper()
	if added, err := open(t, loc).Sign(t.Context(), opts); err != nil || !added {
		t.Fatalf("signing %s: %v, %v", loc, added, err)
	}
}

func wantTrusted(t *testing.T, loc bundle.Location, public []byte) {
	t.Helper()
	report, err := bundle.Verify(t.Context(), loc, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: public}})
	if err != nil || !report.Verified || len(report.Faults) > 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
}

func repository(t *testing.T, loc bundle.Location) *remote.Repository {
	repo, err := remote.NewRepository(loc.Name())
	must(t, err)
	repo.PlainHTTP, repo.SkipReferrersGC, repo.Client = true, true, http.DefaultClient
	return repo
}

// attach pushes a referrer as oras does.
func attach(t *testing.T, loc bundle.Location, subject digest.Digest, text string) digest.Digest {
	t.Helper()
	repo := repository(t, loc)
	about, err := repo.Resolve(t.Context(), subject.String())
	must(t, err)
	layer, err := oras.PushBytes(t.Context(), repo, "text/plain", []byte(text))
	must(t, err)
	desc, err := oras.PackManifest(t.Context(), repo, oras.PackManifestVersion1_1, "application/vnd.example.note",
		oras.PackManifestOptions{Subject: &about, Layers: []ocispec.Descriptor{layer}})
	must(t, err)
	return desc.Digest
}

func wantReferrers(t *testing.T, loc bundle.Location, subject digest.Digest, want ...digest.Digest) {
	t.Helper()
	about := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageIndex, Digest: subject}
	found, err := orasregistry.Referrers(t.Context(), repository(t, loc), about, "")
	must(t, err)
	var got []digest.Digest
	for _, desc := range found {
		got = append(got, desc.Digest)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%s has the referrers %v, want %v", subject, got, want)
	}
}

func withoutDelete(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	if r.Method == http.MethodDelete {
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "")
	} else {
		registry.ServeHTTP(w, r)
	}
}

// withReferrersAPI adds the API that distribution lacks, and hides the tag list, as some registries do.
func withReferrersAPI() hook {
	var mu sync.Mutex
	lists := map[string][]ocispec.Descriptor{}
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case strings.HasSuffix(r.URL.Path, "/tags/list"):
			refuse(w, http.StatusForbidden, "DENIED", "")
			return
		case strings.Contains(r.URL.Path, "/referrers/"):
			w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
			_ = json.NewEncoder(w).Encode(ocispec.Index{Manifests: lists[path.Base(r.URL.Path)]})
			return
		case r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/"):
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			var m ocispec.Manifest
			if json.Unmarshal(body, &m) == nil && m.Subject != nil {
				subject := m.Subject.Digest.String()
				lists[subject] = append(lists[subject], content.NewDescriptorFromBytes(m.MediaType, body))
				w.Header().Set("Oci-Subject", subject)
			}
		}
		registry.ServeHTTP(w, r)
	}
}

func TestAttachmentsTravelWithAndWithoutTheReferrersAPI(t *testing.T) {
	t.Parallel()
	b := oneBigLayer(t, 100)
	first, modern, last := newFront(t), newFront(t), newFront(t)
	modern.use(withReferrersAPI())
	last.use(withoutDelete)
	loc := put(t, b, first.at("example", "v1")).Location
	image := b.Lock.Images[0].Digest
	scan, notes, sbom := attach(t, loc, b.Digest, "scan"), attach(t, loc, b.Digest, "notes"), attach(t, loc, image, "sbom")
	approval := attach(t, loc, sbom, "approval")
	public := sign(t, loc)

	for _, dst := range []bundle.Location{inTemp(t, "a.tar"), modern.at("example", "v1"), inTemp(t, "b"), last.at("example", "v1")} {
		src := open(t, loc)
		put(t, src, dst)
		if again := put(t, src, dst); again.Manifests+again.Copied.Blobs > 0 {
			t.Errorf("%s: a second run wrote %+v", dst, again)
		}
		wantTrusted(t, dst, public)
		if s := summarize(t, open(t, dst)); s.Signatures != 1 || s.Referrers != 4 {
			t.Errorf("%s has %d signatures and %d referrers", dst, s.Signatures, s.Referrers)
		}
		loc = dst
		if dst.IsRegistry() {
			wantReferrers(t, dst, b.Digest, scan, notes)
			wantReferrers(t, dst, image, sbom)
			wantReferrers(t, dst, sbom, approval)
		}
	}
	if fallback := modern.seen(`^PUT .*/sha256-\w{64}$`); len(fallback) > 0 {
		t.Errorf("a registry with the API got %q", fallback)
	}
	if writes := last.seen(`^PUT `); !strings.HasSuffix(writes[len(writes)-1], "/manifests/v1") {
		t.Errorf("the last write is %s", writes[len(writes)-1])
	}

	// A run that died between a referrer and the index that lists it.
	last.use(nil)
	remove(t, loc, "manifests/"+strings.Replace(b.Digest.String(), ":", "-", 1))
	put(t, open(t, first.at("example", "v1")), loc)
	wantReferrers(t, loc, b.Digest, scan, notes)
}

func TestSignaturesOfBothSidesAreKept(t *testing.T) {
	t.Parallel()
	b := oneBigLayer(t, 100)
	src := put(t, b, inTemp(t, "vendor.tar")).Location
	vendor := sign(t, src)
	for _, dst := range []bundle.Location{newFront(t).at("example", "v1"), inTemp(t, "site.tar"), inTemp(t, "site")} {
		put(t, b, dst)
		site := sign(t, dst)
		put(t, open(t, src), dst)
		put(t, b, dst) // an unsigned copy takes nothing away
		wantTrusted(t, dst, vendor)
		wantTrusted(t, dst, site)
		if again := put(t, open(t, src), dst); again.Manifests > 0 || summarize(t, open(t, dst)).Signatures != 2 {
			t.Errorf("%s: a second run wrote %+v", dst, again)
		}
	}
}

func TestOnlyTheSignedDigestIsTrusted(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	loc := f.at("example", "v1")
	genuine, altered := oneBigLayer(t, 100), oneBigLayer(t, 200)
	private, public := registrytest.SigningKeys(t)
	wantUntrusted := func(key []byte, words string) {
		t.Helper()
		f.use(nil)
		_, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{PublicKey: key})
		wantError(t, err, loc.String(), words)
		if !errors.Is(err, bundle.ErrUntrusted) {
			t.Errorf("%v is not ErrUntrusted", err)
		}
		if early := f.seen(piece(t, altered, "bundle files manifest").Digest.Encoded()); len(early) > 0 {
			t.Errorf("content was read before it was trusted: %q", early)
		}
	}
	put(t, genuine, loc)
	wantUntrusted(public, "has no signature")
	for _, want := range []bool{true, false} {
		if added, err := open(t, loc).Sign(t.Context(), bundle.SignOptions{PrivateKey: private}); err != nil || added != want {
			t.Fatalf("got %v, %v; want %v", added, err, want)
		}
	}
	wantTrusted(t, loc, public)
	_, stranger := registrytest.SigningKeys(t)
	wantUntrusted(stranger, "not by this key")
	for _, key := range [][]byte{{}, private} {
		_, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{PublicKey: key})
		wantError(t, err, "not a public key")
	}

	put(t, altered, loc)
	wantUntrusted(public, "has no signature")
	tag := func(d digest.Digest) string { return "sha256-" + d.Encoded() + ".sig" }
	_, err := oras.Tag(t.Context(), repository(t, loc), tag(genuine.Digest), tag(altered.Digest))
	must(t, err)
	wantUntrusted(public, "not by this key")
}

func TestLostSignatureIsAFault(t *testing.T) {
	t.Parallel()
	b, loc := oneBigLayer(t, 100), inTemp(t, "out")
	put(t, b, loc)
	sign(t, loc)
	name := "cosign sig of " + b.Digest.String()[:19] + " manifest"
	must(t, os.Remove(blobFile(loc, piece(t, open(t, loc), name).Digest)))
	wantFaults(t, loc, map[string]string{name: "missing"})
	wantTrusted(t, loc, sign(t, loc))
}

func TestUnreadableSignatureIsNotLeftBehindInSilence(t *testing.T) {
	t.Parallel()
	f, b := newFront(t), oneBigLayer(t, 100)
	signed := put(t, b, inTemp(t, "signed.tar")).Location
	public := sign(t, signed)
	loc := put(t, open(t, signed), f.at("example", "v1")).Location
	name := "cosign sig of " + b.Digest.String()[:19] + " manifest"
	path := f.dataFile(piece(t, open(t, loc), name).Digest)
	flipByte(t, path, bytes.Index(read(t, path), []byte("cosignproject")))
	wantFaults(t, loc, map[string]string{name: "damaged"})
	put(t, open(t, signed), loc, mirror.Options{Recheck: true})
	wantTrusted(t, loc, public)

	f.use(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".sig") {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			registry.ServeHTTP(w, r)
		}
	})
	src, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{Registry: bundle.RegistryOptions{Retries: -1}})
	must(t, err)
	_, err = mirror.Copy(t.Context(), src, inTemp(t, "out.tar"), mirror.Options{})
	wantError(t, err, "looking for signatures", "500")
}
