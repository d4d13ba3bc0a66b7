package build

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// saved is an image in a tar of Docker 25 or later. Docker may leave it out of index.json.
type saved struct {
	image  v1.Image
	tags   []string
	listed bool
}

// dockerSave25 returns a tar as Docker's classic image store writes it: with plain layers and new manifests.
func (f *fixture) dockerSave25(images ...saved) string {
	f.Helper()
	var entries []entry
	text := func(document any) []byte {
		data, err := json.Marshal(document)
		f.must(err)
		return data
	}
	blob := func(mediaType types.MediaType, data []byte) (v1.Descriptor, string) {
		hash, size, err := v1.SHA256(strings.NewReader(string(data)))
		f.must(err)
		entries = append(entries, entry{Name: "blobs/sha256/" + hash.Hex, Content: string(data)})
		return v1.Descriptor{MediaType: mediaType, Digest: hash, Size: size}, "blobs/sha256/" + hash.Hex
	}
	index, legacy := v1.IndexManifest{SchemaVersion: 2}, tarball.Manifest{}
	for _, s := range images {
		raw, err := s.image.RawConfigFile()
		f.must(err)
		layers, err := s.image.Layers()
		f.must(err)
		r, err := layers[0].Uncompressed()
		f.must(err)
		content, err := io.ReadAll(r)
		f.must(err)
		config, configName := blob(types.OCIConfigJSON, raw)
		layer, layerName := blob(types.OCIUncompressedLayer, content)
		manifest, _ := blob(types.OCIManifestSchema1, text(v1.Manifest{SchemaVersion: 2, Config: config, Layers: []v1.Descriptor{layer}}))
		if s.listed {
			index.Manifests = append(index.Manifests, manifest)
		}
		legacy = append(legacy, tarball.Descriptor{Config: configName, RepoTags: s.tags, Layers: []string{layerName}})
	}
	entries = append(entries, entry{Name: "index.json", Content: string(text(index))})
	return buildtest.Tar(f.T, append(entries, entry{Name: "manifest.json", Content: string(text(legacy))})...)
}

func TestImagesSavedByDigest(t *testing.T) {
	f, host := newFixture(t, ""), registrytest.Start(t)
	x86, arm, other := f.baseImage("amd64"), f.baseImage("arm64"), f.baseImage("amd64", []entry{{Name: "other"}})
	for listed := range 3 {
		f.input("vendor.tar", f.dockerSave25(saved{x86, nil, listed > 0}, saved{arm, nil, listed > 1}))
		for _, recipe := range []string{"images: [{name: plugin, from: vendor.tar}]", onBase("vendor.tar")} {
			f.recipe(recipe)
			b := f.build()
			f.equal(fmt.Sprint("platforms with ", listed, " listed"), f.platforms(b, "plugin"), []string{amd64, arm64})
			f.equal("layer", f.firstDiff(f.image(b, "plugin", arm64)), f.firstDiff(arm))
		}
	}

	// A tag counts whether or not index.json has it.
	f.Platforms = []string{amd64}
	f.input("vendor.tar", f.dockerSave25(saved{x86, []string{host + "/a:1"}, true}, saved{other, []string{host + "/b:1"}, false}))
	for tag, want := range map[string]v1.Image{"/a:1": x86, "/b:1": other} {
		f.recipe("images: [{name: plugin, from: {image: '" + host + tag + "', archives: '*.tar'}}]")
		f.equal(tag, f.firstDiff(f.image(f.build(), "plugin", amd64)), f.firstDiff(want))
	}

	// An image that index.json hides is not passed over in silence.
	f.input("vendor.tar", f.dockerSave25(saved{x86, nil, true}, saved{other, nil, false}))
	f.recipe("images: [{name: plugin, from: vendor.tar}]")
	f.fails("an image with no name in", "and they differ")

	// Nothing in such a tar shows that it is the image that a recipe pins.
	pinned, err := x86.Digest()
	f.must(err)
	f.recipe("images: [{name: plugin, from: {image: '" + host + "/a@" + pinned.String() + "', archives: '*.tar'}}]")
	f.fails("name the file itself", "vendor.tar has an image with no name")
}

// withForeignLayer adds a layer that only its URL has, as the base of a Windows image is.
func (f *fixture) withForeignLayer(image v1.Image, url string) v1.Image {
	f.Helper()
	image, err := mutate.Append(image, mutate.Addendum{Layer: static.NewLayer([]byte("base"), types.DockerForeignLayer), URLs: []string{url}})
	f.must(err)
	return image
}

func TestSiblingsThatCannotBeCopiedAreLeftOut(t *testing.T) {
	var failing atomic.Value // the digest of a manifest, and the status that the vendor's registry answers for it
	type failure struct {
		digest string
		status int
	}
	failing.Store(failure{digest: "none"})
	var asked atomic.Int32
	vendor := registrytest.Serve(t, server.Options{}, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/manifests/") {
				asked.Add(1)
			}
			if fail := failing.Load().(failure); strings.HasSuffix(r.URL.Path, fail.digest) {
				w.WriteHeader(fail.status)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	f, site := newFixture(t, ""), registrytest.Start(t)
	platforms := []string{amd64, arm64, "windows/amd64"}
	x86, arm, windows := f.baseImage("amd64"), f.baseImage("arm64"), f.baseImage("amd64", []entry{{Name: "windows"}})
	wantLinuxOnly := func(what, source string) {
		t.Helper()
		b := f.build()
		f.copy(b, site+"/bundle:"+what)
		locked := f.locked(b, "plugin")
		f.equal(what+": old digest", locked.SourceDigest.String(), source)
		index, err := remote.Index(f.ref(site + "/bundle@" + locked.Digest.String()))
		f.must(err)
		f.must(validate.Index(index))
		manifest, err := index.IndexManifest()
		f.must(err)
		f.equal(what+": children", len(manifest.Manifests), 2)
	}

	// The test's registry refuses a manifest with a URL, as a stock one does, so this index comes from a layout.
	foreign := f.index(platforms, x86, arm, f.withForeignLayer(windows, "http://"+vendor+"/out-of-reach"))
	f.writeLayout("foreign", "plugin:1", foreign)
	digest, err := foreign.Digest()
	f.must(err)
	f.recipe("images: [{name: plugin, from: ./foreign}]")
	wantLinuxOnly("foreign", digest.String())

	whole := f.push(vendor+"/plugin:1", f.index(platforms, x86, arm, windows))
	f.recipe("images: [{name: plugin, from: '" + vendor + "/plugin:1'}]")
	asked.Store(0)
	f.equal("the digest of an index that can be copied", f.locked(f.build(), "plugin").Digest.String(), whole)
	f.equal("requests for the index and its three manifests", asked.Load(), int32(4))

	digest, err = windows.Digest()
	f.must(err)
	failing.Store(failure{digest.String(), http.StatusNotFound})
	wantLinuxOnly("sparse", whole)
	// Any other failure may pass, and must not change the bundle's digest.
	failing.Store(failure{digest.String(), http.StatusForbidden})
	f.fails("403")

	f.writeLayout("linux", "plugin:1", f.index([]string{amd64}, f.withForeignLayer(x86, "http://"+vendor+"/out-of-reach")))
	f.recipe("images: [{name: plugin, from: ./linux}]")
	f.fails("its image for linux/amd64 has the foreign layer")
}

// storedImages returns what the bundle's copy of the workload calls its images. It reads no image from a registry.
func (f *fixture) storedImages() (string, error) {
	f.Helper()
	f.warnings = nil
	src, err := Load(f.dir)
	f.must(err)
	b, err := newBuilder(f.Context(), src, f.Options, false)
	f.must(err)
	workloads, err := b.workloads(f.Context())
	var images []string
	for _, match := range regexp.MustCompile(`image: (\S+)`).FindAllStringSubmatch(string(workloads["w"]), -1) {
		images = append(images, match[1])
	}
	return strings.Join(images, " "), err
}

func TestManifestsNameImagesAsTheirVendorDoes(t *testing.T) {
	f := newFixture(t, "")
	f.input("vendor.tar", f.dockerSave("v.example/saved:1", f.baseImage("amd64")))
	pin, otherPin := "@sha256:"+strings.Repeat("a", 64), "@sha256:"+strings.Repeat("b", 64)
	const two = "{name: a, from: 'v.example/p:1'}, {name: b, from: 'v.example/p:labeller-1'}"
	for _, tc := range []struct{ images, written, want, warning string }{
		{"{name: a, from: 'v.example:5443/x/p:1'}", "v.example:5443/x/p:1", "a", ""},
		{"{name: a, from: 'v.example/p:${version}'}", "v.example/p:1.0", "a", ""},
		{"{name: a, from: 'oci://docker.io/library/busybox:1'}", "busybox:1 index.docker.io/library/busybox:1", "a a", ""},
		{"{name: a, from: 'v.example/p:1" + pin + "'}", "v.example/p:1 v.example/p:1" + pin + " v.example/p" + pin, "a a a", ""},
		{"{name: a, from: 'v.example/p:1'}", "v.example/p", "a", ""},
		{"{name: a, from: 'v.example/p:1'}", "v.example/p:devel", "a", "get the recipe's image a (v.example/p:1)"},
		{two, "v.example/p:labeller-1 v.example/p:1", "b a", ""},
		{"{name: a, from: vendor.tar}", "v.example/saved:1", "a", ""},
		{"{name: a, from: [{image: 'mirror.example/p:1'}, {image: 'v.example/p:1'}]}", "v.example/p:1", "a", ""},
		{"{name: a, base: scratch}, {name: a, when: {version: 9}, from: 'v.example/p:1'}", "v.example/p:1", "a", ""},
		{"{name: a, base: scratch}, {name: b, from: 'a:1'}", "a:1", "a:1", ""},

		{"{name: a, from: 'v.example/p:1'}", "w.example/p:1", "is not in the bundle", ""},
		{"{name: a, base: 'v.example/p:1'}", "v.example/p:1", "is not in the bundle", ""},
		{"{name: a, when: {version: 9}, from: 'v.example/p:1'}", "v.example/p:1", "is not in the bundle", ""},
		{"{name: a, from: absent.tar}", "v.example/p:1", "absent.tar is not under", ""},
		{"{name: a, from: 'v.example/p:1'}", "v.example/p:1 v.example/p:labeller-1", "has only the image a for both", ""},
		{two, "v.example/p:2", "could be the recipe's image a or b", ""},
		{"{name: a, from: 'v.example/p:1'}", "v.example/p:1" + pin, "pins a digest", ""},
		{"{name: a, from: 'v.example/p:1" + otherPin + "'}", "v.example/p:1" + pin, "pins a digest", ""},
	} {
		f.recipe("devices: [{name: x, pci: {vendor: 1234}}]\nworkloads: [{name: w, manifests: m}]\nimages: [" + tc.images + "]")
		f.beside("m/a.yaml", pod(strings.ReplaceAll(tc.written, " ", "\n  - image: ")))
		got, err := f.storedImages()
		if got != tc.want && (err == nil || len(tc.want) < 10 || !strings.Contains(err.Error(), tc.want)) {
			t.Errorf("%s with %s: got %q, %v; want %q", tc.written, tc.images, got, err, tc.want)
		}
		if warned := strings.Join(f.warnings, "\n"); (warned == "") != (tc.warning == "") || !strings.Contains(warned, tc.warning) {
			t.Errorf("%s with %s: got the warnings %q, want %q", tc.written, tc.images, warned, tc.warning)
		}
	}
}

func TestAPatchNamesAnImageAsItsVendorDoes(t *testing.T) {
	f := newFixture(t, `
images: [{name: plugin, from: vendor.tar}]
workloads:
  - name: w
    manifests: m
    patches:
      - merge: {spec: {template: {spec: {terminationGracePeriodSeconds: 9007199254740993, initContainers: [{image: "v.example/p:1"}]}}}}
`)
	f.input("vendor.tar", f.dockerSave("v.example/p:1", f.baseImage("amd64")))
	f.beside("m/a.yaml", daemonSet)
	f.equal("patch", string(f.build().Recipe.Workloads[0].Patches[0].Merge),
		`{"spec":{"template":{"spec":{"initContainers":[{"image":"plugin"}],"terminationGracePeriodSeconds":9007199254740993}}}}`)
}

func TestABlankRecipeTakesAVendorsManifest(t *testing.T) {
	for folder, want := range map[string]string{
		"acme": "acme", "My Cards_2": "my-cards-2", "昇腾": "example", strings.Repeat("abc-", 9): "abc-abc-abc-abc-abc-abc",
	} {
		f := &fixture{T: t, dir: filepath.Join(t.TempDir(), folder)}
		written, err := Init("", f.dir)
		f.must(err)
		f.equal("files", written, []string{filepath.Join(f.dir, recipeFile)})
		src, err := Load(f.dir)
		f.must(err)
		f.equal("name", src.Recipe.Name, want)
		f.fails("manifests has no Kubernetes objects; put .yaml files there")
	}

	f, host := newFixture(t, ""), registrytest.Start(t)
	f.dir = t.TempDir()
	written, err := Init("", f.dir)
	f.must(err)
	blank, err := os.ReadFile(written[0])
	f.must(err)
	f.push(host+"/vendor/plugin:1.0.0", f.baseImage("amd64"))
	f.beside(recipeFile, strings.Replace(string(blank), "registry.example", host, 1))
	f.beside("manifests/plugin.yaml", strings.Replace(daemonSet, "image: plugin", `image: "`+host+`/vendor/plugin:1.0.0"`, 1))
	f.equal("platforms", f.build().Lock.Platforms, []string{amd64})
	_, err = Init("", f.dir)
	buildtest.WantError(t, err, "exists with other content")
}
