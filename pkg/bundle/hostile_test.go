package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// forgery is a bundle that is put together by hand, in a folder, with no checks.
type forgery struct {
	t      *testing.T
	dir    string
	root   ocispec.Index
	lock   bundle.Lock
	files  []ocispec.Descriptor
	images []ocispec.Descriptor
	// attach returns more entries for index.json.
	attach func(root ocispec.Descriptor) []ocispec.Descriptor
}

func newForgery(t *testing.T) *forgery {
	f := &forgery{t: t, dir: t.TempDir(), lock: bundle.Lock{Name: "forged"}}
	f.root.Annotations = map[string]string{blobstore.AnnotationBundle: "forged", graph.AnnotationFormat: "1"}
	must(t, os.MkdirAll(filepath.Join(f.dir, "blobs/sha256"), 0o700))
	return f
}

func (f *forgery) path(desc ocispec.Descriptor) string {
	return filepath.Join(f.dir, "blobs/sha256", desc.Digest.Encoded())
}

func addJSON[T any](f *forgery, mediaType string, value T) ocispec.Descriptor {
	data, err := json.Marshal(value)
	must(f.t, err)
	desc := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	must(f.t, os.WriteFile(f.path(desc), data, 0o600))
	return desc
}

func (f *forgery) manifest(subject *ocispec.Descriptor, layers ...ocispec.Descriptor) ocispec.Descriptor {
	config := addJSON(f, ocispec.MediaTypeEmptyJSON, struct{}{})
	return addJSON(f, ocispec.MediaTypeImageManifest, ocispec.Manifest{Config: config, Layers: layers, Subject: subject})
}

func (f *forgery) write() bundle.Location {
	files := append(f.files, addJSON(f, graph.MediaTypeLock, f.lock), addJSON(f, graph.MediaTypeRecipe, map[string]string{"name": "forged"}))
	f.root.Manifests = append([]ocispec.Descriptor{f.manifest(nil, files...)}, f.images...)
	entries := []ocispec.Descriptor{addJSON(f, ocispec.MediaTypeImageIndex, f.root)}
	if f.attach != nil {
		entries = append(entries, f.attach(entries[0])...)
	}
	index := addJSON(f, ocispec.MediaTypeImageIndex, ocispec.Index{Manifests: entries})
	must(f.t, os.Rename(f.path(index), filepath.Join(f.dir, "index.json")))
	return bundle.Location{Path: f.dir}
}

func claim(mediaType string, n int, size int64) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromString(fmt.Sprint(n)), Size: size}
}

func claims(mediaType string, from, count int, size int64) (all []ocispec.Descriptor) {
	for i := range count {
		all = append(all, claim(mediaType, from+i, size))
	}
	return all
}

// carry does what a user does with a bundle from elsewhere.
func carry(t *testing.T, loc bundle.Location, to string) error {
	b, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{})
	if err != nil {
		return err
	}
	defer b.Close()
	_, err = mirror.Copy(t.Context(), b, bundle.Location{Path: to}, mirror.Options{})
	return err
}

func TestHostileBundlesAreRefused(t *testing.T) {
	const manifest, index, layer = ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageLayerGzip
	withLayers := func(layers ...ocispec.Descriptor) func(*forgery) {
		return func(f *forgery) { f.images = append(f.images, f.manifest(nil, layers...)) }
	}
	must(t, carry(t, newForgery(t).write(), filepath.Join(t.TempDir(), "harmless.tar")))
	for name, c := range map[string]struct {
		forge func(*forgery)
		want  string
	}{
		"a later format":      {func(f *forgery) { f.root.Annotations[graph.AnnotationFormat] = "99" }, "upgrade kubectl-accel"},
		"a plain image":       {func(f *forgery) { f.root.Annotations = nil }, "no bundle in it"},
		"a huge manifest":     {func(f *forgery) { f.images = claims(manifest, 0, 1, 1<<30) }, "the limit is 4194304"},
		"many large ones":     {func(f *forgery) { f.images = claims(manifest, 0, 9, 4<<20) }, "33554432 bytes of manifests"},
		"too many entries":    {func(f *forgery) { f.images = claims(manifest, 0, 1024, 1) }, "1 to 1024"},
		"a nested index":      {func(f *forgery) { f.images = claims(index, 0, 1, 1) }, "image manifests only"},
		"a huge file":         {func(f *forgery) { f.files = claims(graph.MediaTypeManifests, 0, 1, 1<<30) }, "the limit is 33554432"},
		"a huge lock":         {func(f *forgery) { f.lock.Platforms = []string{strings.Repeat("x", 4<<20)} }, "the limit is 4194304"},
		"too many layers":     {withLayers(claims(layer, 0, 1025, 1)...), "the limit is 1024"},
		"a huge layer":        {withLayers(claim(layer, 0, 1<<62)), "the limit is 274877906944"},
		"a negative size":     {withLayers(claim(layer, 0, -1)), "claims -1 bytes"},
		"two sizes":           {withLayers(claim(layer, 0, 1), claim(layer, 0, 2)), "has 1 bytes, but 2"},
		"a digest for a path": {withLayers(ocispec.Descriptor{Digest: "sha256:../../../secret"}), "not a SHA-256 digest"},
		"another name":        {func(f *forgery) { f.lock.Name = "other" }, "disagree about its name"},
		"too many pieces": {func(f *forgery) {
			for i := range 20 {
				withLayers(claims("", i*1024, 1024, 1)...)(f)
			}
		}, "20000 manifests and blobs"},
		"an index that lies": {func(f *forgery) {
			f.lock.Images = []bundle.Image{{Name: "plugin", MediaType: index, Digest: digest.FromString("other"), Index: []byte("{}")}}
		}, "does not match its digest"},
		"an image from outside": {func(f *forgery) {
			data, _ := json.Marshal(ocispec.Index{Manifests: claims(manifest, 0, 1, 1)})
			f.lock.Images = []bundle.Image{{Name: "plugin", MediaType: index, Digest: digest.FromBytes(data), Index: data}}
		}, "not in the bundle"},
		"a link out of the folder": {func(f *forgery) {
			outside := addJSON(f, layer, "a secret")
			must(f.t, os.Remove(f.path(outside)))
			must(f.t, os.Symlink(registrytest.WriteFile(f.t, "secret", []byte(`"a secret"`)), f.path(outside)))
			withLayers(outside)(f)
		}, "escapes"},
		"a chain of referrers": {func(f *forgery) {
			f.attach = func(subject ocispec.Descriptor) (chain []ocispec.Descriptor) {
				for range 50 {
					subject = f.manifest(new(subject))
					chain = append(chain, subject)
				}
				return chain
			}
		}, "deeper than the limit of 8"},
		"indexes within indexes": {func(f *forgery) {
			f.attach = func(root ocispec.Descriptor) []ocispec.Descriptor {
				inner := f.manifest(nil)
				for range 50 {
					inner = addJSON(f, index, ocispec.Index{Subject: &root, Manifests: []ocispec.Descriptor{inner, inner}})
				}
				return []ocispec.Descriptor{inner}
			}
		}, "deeper than the limit of 8"},
	} {
		t.Run(name, func(t *testing.T) {
			f, out := newForgery(t), filepath.Join(t.TempDir(), "out.tar")
			c.forge(f)
			wantError(t, carry(t, f.write(), out), c.want)
			if left, _ := filepath.Glob(out + "*"); len(left) > 0 {
				t.Errorf("%q was written", left)
			}
		})
	}
}

// Digests allow no cycle, but a store can claim one: here the root is its own signature, and two referrers are each other's.
func TestClaimedCyclesAreIgnored(t *testing.T) {
	f := newForgery(t)
	f.attach = func(root ocispec.Descriptor) []ocispec.Descriptor {
		a, b := f.manifest(nil), f.manifest(nil, addJSON(f, "text/plain", "b"))
		about := func(desc, subject ocispec.Descriptor) ocispec.Descriptor {
			desc.Annotations = map[string]string{"kubectl-accel.dev/subject": subject.Digest.String()}
			return desc
		}
		self := root
		self.Annotations = map[string]string{ocispec.AnnotationRefName: blobstore.DigestTag(root.Digest, blobstore.SignatureSuffix)}
		return []ocispec.Descriptor{self, about(a, root), about(b, a), about(a, b)}
	}
	out := filepath.Join(t.TempDir(), "out.tar")
	must(t, carry(t, f.write(), out))
	if report, err := bundle.Verify(t.Context(), bundle.Location{Path: out}, bundle.VerifyOptions{}); err != nil || report.Pieces != 5 {
		t.Errorf("got %+v, %v; want the root, the artifact and its three blobs", report, err)
	}
}

func TestHostileArchivesAreRefused(t *testing.T) {
	archive := func(headers ...*tar.Header) []byte {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for _, header := range headers {
			must(t, w.WriteHeader(header))
			_, err := w.Write(make([]byte, header.Size))
			must(t, err)
		}
		must(t, w.Close())
		return data.Bytes()
	}
	link := &tar.Header{Name: "index.json", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}
	var bomb bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	_, err := zipper.Write(archive(&tar.Header{Name: "index.json", Size: 1 << 20}))
	must(t, errors.Join(err, zipper.Close()))

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"a path that climbs out": {archive(&tar.Header{Name: "blobs/../../etc/passwd"}), "leads out of it"},
		"an absolute path":       {archive(&tar.Header{Name: "/etc/passwd"}), "leads out of it"},
		"a link":                 {archive(link), "not an OCI layout"},
		"a huge index":           {archive(&tar.Header{Name: "index.json", Size: 5 << 20}), "the limit is 4194304"},
		"too many entries":       {bytes.Repeat(archive(&tar.Header{Name: "x"})[:512], 100_002), "100000 entries"},
		"a compressed one":       {bomb.Bytes(), "compressed with gzip"},
		"an empty file":          {nil, "not a tar file"},
		"a web page":             {bytes.Repeat([]byte("<html>"), 200), "not a tar file"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := bundle.Open(t.Context(), bundle.Location{Path: registrytest.WriteFile(t, "bad.tar", c.data)}, bundle.OpenOptions{})
			wantError(t, err, c.want)
		})
	}
}

func TestHostileRegistriesAreRefused(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"exceeds the limit of 4194304 bytes": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, rand.NewChaCha8([32]byte{})) },
		"its content hashes to":              func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") },
		"10 redirects":                       func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
	} {
		server := httptest.NewServer(answer)
		loc := bundle.Location{Registry: server.Listener.Addr().String(), Repository: "example", Digest: digest.FromString("asked for")}
		_, err := bundle.Open(t.Context(), loc, bundle.OpenOptions{})
		server.Close()
		wantError(t, err, want)
	}
}

func fixture(t testing.TB) (archive, key []byte) {
	archive, err := os.ReadFile("testdata/v1/example-1.0.tar")
	must(t, err)
	key, err = os.ReadFile("testdata/v1/cosign.pub")
	must(t, err)
	return archive, key
}

// checkArchive holds for any bytes: nothing panics, and what verify calls whole and trusted is the bundle that was signed.
func checkArchive(t *testing.T, data, key []byte) {
	loc := bundle.Location{Path: registrytest.WriteFile(t, "any.tar", data)}
	report, err := bundle.Verify(t.Context(), loc, bundle.VerifyOptions{OpenOptions: bundle.OpenOptions{PublicKey: key}})
	if err != nil || len(report.Faults) > 0 {
		return
	}
	clean, _ := fixture(t)
	for entries := tar.NewReader(bytes.NewReader(clean)); ; {
		header, err := entries.Next()
		if err != nil {
			return
		}
		if blob, _ := io.ReadAll(entries); strings.HasPrefix(header.Name, "blobs/") && !bytes.Contains(data, blob) {
			t.Fatalf("%s is altered, and verify found nothing", header.Name)
		}
	}
}

func TestRandomDamageIsNeverTrusted(t *testing.T) {
	clean, key := fixture(t)
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		data := slices.Clone(clean)
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		checkArchive(t, data, key)
		checkArchive(t, clean[:random.IntN(len(clean))], key)
	}
}

func FuzzArchive(f *testing.F) {
	clean, key := fixture(f)
	f.Add(clean)
	f.Fuzz(func(t *testing.T, data []byte) { checkArchive(t, data, key) })
}
