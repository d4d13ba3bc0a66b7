package build

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

// noNetwork fails the test at any request.
type noNetwork struct{ *testing.T }

func (n noNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	n.Errorf("a request for %s", r.URL)
	return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
}

func (f *fixture) fetch() (*InputList, error) {
	f.Helper()
	src, err := Load(f.dir)
	f.must(err)
	return Fetch(f.Context(), src, f.Options)
}

func (f *fixture) mustFetch() *InputList {
	f.Helper()
	list, err := f.fetch()
	f.must(err)
	return list
}

// acrossTheGap returns a fixture with the same recipe and inputs, but with no network and nothing in the cache but the agents.
func (f *fixture) acrossTheGap() *fixture {
	f.Helper()
	far := &fixture{T: f.T, dir: f.dir, Options: Options{Inputs: f.Inputs, Values: f.Values, Platforms: f.Platforms, CacheDir: f.TempDir()}}
	far.Registry.Transport = noNetwork{f.T}
	f.must(os.CopyFS(far.CacheDir, os.DirFS(os.Getenv(cache.DirEnv))))
	return far
}

func (f *fixture) list() (*InputList, error) {
	f.Helper()
	src, err := Load(f.dir)
	f.must(err)
	return Inputs(f.Context(), src, f.Options)
}

func (f *fixture) threePlatforms() v1.ImageIndex {
	return f.index([]string{amd64, "linux/arm64/v8", "linux/s390x"}, f.baseImage("amd64"), f.baseImage("arm64"), f.baseImage("s390x"))
}

func (f *fixture) blobPath(h v1.Hash) string {
	f.Helper()
	found, err := filepath.Glob(filepath.Join(f.Inputs, inputs.ImagesDir, "*", "blobs", "sha256", h.Hex))
	f.must(err)
	f.equal("copies of the blob", len(found), 1)
	return found[0]
}

func TestAFetchedFolderGivesTheConnectedDigest(t *testing.T) {
	host := registrytest.Start(t)
	f := newFixture(t, "")
	_, secure, _ := f.serveDownloads()
	pin := f.push(host+"/multi:1", f.threePlatforms())
	f.push(host+"/single:1", f.baseImage("amd64", []entry{{Name: "single"}}))
	f.push(host+"/partly:1", f.index([]string{amd64, "linux/s390x"}, f.baseImage("amd64"), f.baseImage("s390x")))
	f.recipe(`
downloads: [{file: ./d*a, url: "` + secure + `/data"}]
images:
  - {name: whole, from: "` + host + `/multi:1"}
  - {name: pinned, from: "` + host + `/multi@` + pin + `"}
  - {name: single, from: "` + host + `/single:1"}
  - {name: partly, from: "` + host + `/partly:1"}
  - {name: made, base: "` + host + `/multi:1", files: [{path: ./d*a, to: /etc/}, {path: "*.json", to: /etc/, optional: true}]}
`)
	// The second fetch adds to the folder of the first.
	for _, platforms := range [][]string{{amd64}, nil} {
		f.Platforms = platforms
		want := f.acrossTheGap().withNetworkOf(f).build()
		f.equal("from a folder that lacks a platform", f.locked(f.build(), "whole").Digest, f.locked(want, "whole").Digest)
		f.equal("missing", f.mustFetch().Missing, 0)

		far := f.acrossTheGap()
		b := far.build()
		far.copy(b, t.TempDir())
		f.equal("digest", b.Digest, want.Digest)
		for _, input := range far.mustFetch().Inputs {
			f.equal("fetched again: "+input.Name, input.Fetched, false)
		}
	}
	f.must(filepath.WalkDir(f.Inputs, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (strings.ContainsAny(entry.Name(), `<>:"\|?*`) || entry.Type() == fs.ModeSymlink || entry.Name()[0] == '.') {
			t.Errorf("the folder has %s", name)
		}
		return err
	}))
}

// withNetworkOf gives f the network of other, and an empty folder of inputs.
func (f *fixture) withNetworkOf(other *fixture) *fixture {
	f.Registry, f.Inputs = other.Registry, f.TempDir()
	return f
}

func TestFetchRepairsItsImagesAndKeepsToTheirDigest(t *testing.T) {
	image := registrytest.Start(t) + "/multi:1"
	f := newFixture(t, "images: [{name: whole, from: '"+image+"'}]")
	index := f.threePlatforms()
	want := f.push(image, index)
	f.mustFetch()
	f.push(image, f.baseImage("amd64", []entry{{Name: "the tag has moved"}}))

	layers, err := f.baseImage("arm64").Layers()
	f.must(err)
	sum, err := layers[0].Digest()
	f.must(err)
	data, err := os.ReadFile(f.blobPath(sum))
	f.must(err)
	data[len(data)/2]++
	f.must(os.WriteFile(f.blobPath(sum), data, 0o600))
	list, err := f.acrossTheGap().list()
	buildtest.WantError(t, err, "does not have it whole for linux/arm64")
	f.equal("what is missing", list.Inputs[0].Platforms, []string{arm64})

	// A run that was killed leaves a partial file, and may lack a platform that no node has.
	manifest, err := index.IndexManifest()
	f.must(err)
	for _, harm := range []func(){func() {}, func() { f.must(os.Remove(f.blobPath(manifest.Manifests[2].Digest))) }} {
		harm()
		f.input(".kubectl-accel-partial/half", "half")
		f.must(os.Chtimes(filepath.Join(f.Inputs, ".kubectl-accel-partial", "half"), time.Time{}, time.Unix(1, 0)))
		f.equal("fetched", f.mustFetch().Inputs[0].Fetched, true)
		far := f.acrossTheGap()
		b := far.build()
		far.copy(b, t.TempDir())
		f.equal("index", f.locked(b, "whole").Digest.String(), want)
		left, err := os.ReadDir(f.Inputs)
		f.must(err)
		f.equal("entries of the folder", len(left), 1)
	}
}

func TestFetchAddsOnlyThePlatformThatATarLacks(t *testing.T) {
	image := registrytest.Start(t) + "/multi:1"
	f := newFixture(t, "images: [{name: a, from: {image: '"+image+"', archives: '*.tar'}}]")
	f.push(image, f.threePlatforms())
	f.input("own.tar", f.dockerSave(image, f.baseImage("amd64", []entry{{Name: "own"}})))
	connected := f.build()
	summary, err := connected.Inspect(t.Context())
	f.must(err)
	taken := summary.Images[0]
	f.equal("origins", []string{taken.Origin.How, taken.Platforms[0].Origin.How, taken.Platforms[1].Origin.How},
		[]string{bundle.OriginMixed, bundle.OriginSupplied, bundle.OriginFetched})
	f.mustFetch()
	f.equal("digest", f.acrossTheGap().build().Digest, connected.Digest)
}

func TestFetchGetsWhatItCanAndLeavesTheUsersFiles(t *testing.T) {
	f := newFixture(t, "")
	_, secure, _ := f.serveDownloads()
	good, other := digest.FromString("content").Encoded(), digest.FromString("other").Encoded()
	f.recipe(`
downloads:
  - {file: good, url: "` + secure + `/data", sha256: ` + good + `}
  - {file: mine, url: "` + secure + `/data", sha256: ` + good + `}
  - {file: altered, url: "` + secure + `/data", sha256: ` + other + `}
  - {file: gone, url: "` + strings.Replace(secure, "://", "://me:secret@", 1) + `/gone?secret"}
  - {file: twice, url: "` + secure + `/${arch}"}
images:
  - name: a
    base: scratch
    files: [{path: good, to: /}, {path: mine, to: /}, {path: altered, to: /}, {path: gone, to: /}, {path: own, to: /}, {path: twice, to: /}]
`)
	f.input("mine", "my own")
	list, err := f.fetch()
	buildtest.WantError(t, err, "6 inputs are missing", "but should be sha256:"+other, "404", "but the recipe pins", "you must supply it",
		"several downloads")
	f.equal("a login in the error", strings.Contains(err.Error(), "secret"), false)
	f.equal("missing", list.Missing, 6)
	got := map[string]string{}
	entries, err := os.ReadDir(f.Inputs)
	f.must(err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(f.Inputs, entry.Name()))
		f.must(err)
		got[entry.Name()] = string(data)
	}
	f.equal("the folder", got, map[string]string{"good": "content", "mine": "my own"})
}

func TestABuildNamesEveryMissingInputOnce(t *testing.T) {
	// Nothing listens on port 1.
	f := newFixture(t, `
values:
  - {name: version, type: string, stage: build, description: d, detect: &zip "a_${version}_${arch}.zip"}
downloads: [{file: *zip, url: "https://127.0.0.1:1/a_${version}_${arch}.zip"}]
images:
  - {name: a, base: "127.0.0.1:1/os:1", files: [{archive: *zip, path: a, to: /a}, {path: own.conf, to: /}]}
  - {name: b, base: "127.0.0.1:1/os:1", files: [{archive: *zip, path: b, to: /b}]}
  - {name: c, from: c.tar}
host:
  - name: tools
    packages:
      names: [tool]
      systems: [el9]
      repositories: [{system: el9, url: "https://127.0.0.1:1/el9", key: "https://127.0.0.1:1/key"}]
workloads: [{name: w, scope: cluster, imports: [{archive: manifests.zip, path: a.yaml}]}]
`)
	f.input("a_7_amd64.zip", "present")
	_, err := f.try(t.Context())
	f.equal("error", strings.NewReplacer(f.Inputs, "DIR", f.dir, "RECIPE").Replace(err.Error()), `6 inputs are missing:
  file a_7_arm64.zip
    from: https://127.0.0.1:1/a_7_arm64.zip
    to:   DIR/a_7_arm64.zip
  file manifests.zip
    from: the recipe does not say, so you must supply it
    to:   DIR/manifests.zip
  file own.conf
    from: the recipe does not say, so you must supply it
    to:   DIR/own.conf
  image 127.0.0.1:1/os:1 for linux/amd64, linux/arm64
    from: the registry 127.0.0.1:1
    to:   DIR/fetched-images/os_1_f5873faf
  image c.tar for linux/amd64, linux/arm64
    from: the recipe does not say, so you must supply it
    to:   DIR/c.tar
  packages tool, with their dependencies, for el9 on linux/amd64, linux/arm64
    from: https://127.0.0.1:1/el9 (index repodata; key https://127.0.0.1:1/key)
    to:   DIR/packages/el9
127.0.0.1:1 cannot be reached: connect: connection refused
To fetch them, run this on a machine with a network:
  'kubectl accel inputs RECIPE --fetch --inputs DIR --set version=7'
Then bring the folder here, and run this again with --inputs DIR`)

	list, err := f.acrossTheGap().list()
	missing, _ := errors.AsType[*MissingError](err)
	f.equal("the list", []int{len(list.Inputs), list.Missing, len(missing.Inputs)}, []int{7, 6, 6})
}
