package build

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
)

func onBase(base string) string {
	return "images:\n- name: plugin\n  files: [{content: a, to: /a}]\n  base: " + base
}

func (f *fixture) firstDiff(image v1.Image) v1.Hash {
	f.Helper()
	config, err := image.ConfigFile()
	f.must(err)
	return config.RootFS.DiffIDs[0]
}

// writeLayout puts index into an OCI layout among the inputs, and returns the layout as a tar.
func (f *fixture) writeLayout(dir, tag string, index v1.ImageIndex) string {
	f.Helper()
	dir = filepath.Join(f.Inputs, dir)
	path, err := layout.Write(dir, empty.Index)
	f.must(err)
	f.must(path.AppendIndex(index, layout.WithAnnotations(map[string]string{"io.containerd.image.name": tag})))
	var entries []entry
	f.must(fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		entries = append(entries, entry{Name: "./" + name, Content: string(content)})
		return err
	}))
	return buildtest.Tar(f.T, entries...)
}

func TestEveryKindOfBaseGivesOneFamilyOfMediaTypes(t *testing.T) {
	f, host := newFixture(t, ""), registrytest.Start(t)
	f.Platforms = []string{arm64}
	docker := f.baseImage("arm64")
	index := f.index([]string{amd64, arm64}, f.baseImage("amd64"), docker)
	f.push(host+"/os:list", index)
	f.push(host+"/os:single", docker)
	f.input("oci.tar", f.writeLayout("layout", "os:1", index))
	f.input("saved.tar", f.dockerSave("os:1", docker))
	f.input("saved.tar.gz", buildtest.Gzip(t, f.dockerSave("os:1", docker)))
	f.must(tarball.WriteToFile(filepath.Join(f.Inputs, "crane.tar"), f.ref("os:1"), docker))
	f.recipe(onBase(host + "/os:list"))
	f.push(host+"/os:oci", f.image(f.build(), "plugin", arm64))

	for _, base := range []string{
		host + "/os:list", host + "/os:single", host + "/os:oci", "./layout", "oci.tar", "saved.tar", "saved.tar.gz", "crane.tar",
	} {
		f.recipe(onBase(base))
		b := f.build()
		image := f.image(b, "plugin", arm64)
		f.must(validate.Image(image))
		manifest, err := image.Manifest()
		f.must(err)
		f.equal(base+": base layer", f.firstDiff(image), f.firstDiff(docker))
		f.equal(base+": media types",
			[]types.MediaType{
				types.MediaType(f.locked(b, "plugin").MediaType), manifest.MediaType, manifest.Config.MediaType, manifest.Layers[0].MediaType,
				manifest.Layers[1].MediaType,
			},
			[]types.MediaType{types.OCIImageIndex, types.OCIManifestSchema1, types.OCIConfigJSON, types.OCILayer, types.OCILayer})
	}
}

func TestPlatformOfABase(t *testing.T) {
	f, host := newFixture(t, ""), registrytest.Start(t)
	arm := f.baseImage("arm64")
	attestation := f.baseImage("arm64", []entry{{Name: "provenance"}})
	f.push(host+"/os:1", f.index([]string{"unknown/unknown", "linux/amd64/v3", "linux/arm64/v8"}, attestation, f.baseImage("amd64"), arm))
	f.recipe(onBase(host + "/os:1"))
	for _, spelling := range []string{arm64, "linux/arm64/v8", "aarch64"} {
		f.Platforms = []string{spelling}
		f.equal(spelling, f.firstDiff(f.image(f.build(), "plugin", arm64)), f.firstDiff(arm))
	}

	f.Platforms = nil
	f.fails("image plugin for linux/amd64: base " + host + "/os:1: it has no image for linux/amd64, only for linux/amd64/v3, linux/arm64/v8")
	f.input("os.tar", f.dockerSave("os:1", arm))
	f.recipe(onBase("os.tar"))
	f.fails("base os.tar: it has no image for linux/amd64, only for linux/arm64")
	f.push(host+"/os:wrong", f.index([]string{amd64, arm64}, arm, arm))
	f.recipe(onBase(host + "/os:wrong"))
	f.fails("offers it for linux/amd64, but its config says linux/arm64")
}

func TestArchivesSpareThePull(t *testing.T) {
	host := registrytest.Start(t)
	f := newFixture(t, onBase(`
    - {when: {version: {below: 1}}, image: `+host+`/os:old}
    - {image: `+host+`/os:1, archives: "baseImages/${machine}/*"}`))
	x86, arm := f.baseImage("amd64"), f.baseImage("arm64")
	f.input("mindxdl/baseImages/x86_64/a.tar", f.dockerSave(host+"/os:2", f.baseImage("amd64", []entry{{Name: "other"}})))
	f.input("mindxdl/baseImages/x86_64/b", f.dockerSave(host+"/os:1", x86))
	f.input("mindxdl/baseImages/x86_64/copy.tgz", buildtest.Gzip(t, f.dockerSave(host+"/os:1", x86)))
	f.input("mindxdl/baseImages/x86_64/README", "text")
	f.fails("/os:1 for linux/arm64", "a 'docker save' tar in "+f.Inputs+" named like baseImages/aarch64/*")

	f.push(host+"/os:1", arm)
	b := f.build()
	f.equal("from the tar", f.firstDiff(f.image(b, "plugin", amd64)), f.firstDiff(x86))
	f.equal("from the registry", f.firstDiff(f.image(b, "plugin", arm64)), f.firstDiff(arm))

	f.input("mindxdl/baseImages/aarch64/cut.tar", f.dockerSave(host+"/os:1", arm)[:2000])
	f.fails("cut.tar: it is damaged or cut short")
	f.input("mindxdl/baseImages/x86_64/a.tar", f.dockerSave(host+"/os:1", f.baseImage("amd64", []entry{{Name: "other"}})))
	f.fails("x86_64/a.tar and", "x86_64/b are for linux/amd64, and they differ")
}

func TestDamagedBaseIsNamed(t *testing.T) {
	f := newFixture(t, onBase("os.tar"))
	f.Platforms = []string{amd64}
	base := f.baseImage("amd64", []entry{{Name: "a", Content: "genuine"}})
	f.input("os.tar", strings.Replace(f.dockerSave("os:1", base), "genuine", "altered", 1))
	f.fails("os.tar: 0/layer.tar: its checksum is")

	f.recipe(onBase("./os"))
	f.writeLayout("os", "os:1", f.index([]string{amd64}, base))
	manifest, err := base.Manifest()
	f.must(err)
	f.input("os/blobs/sha256/"+manifest.Layers[0].Digest.Hex, "altered")
	f.fails("base ./os: reading layer", "its checksum is")
}

func TestFromKeepsThePinnedIndex(t *testing.T) {
	f, host := newFixture(t, ""), registrytest.Start(t)
	arm := f.baseImage("arm64")
	armDigest, err := arm.Digest()
	f.must(err)
	index := mutate.AppendManifests(f.index([]string{amd64, "linux/arm64/v8", "linux/s390x"}, f.baseImage("amd64"), arm, f.baseImage("s390x")),
		mutate.IndexAddendum{Add: f.baseImage("unknown"), Descriptor: v1.Descriptor{
			Platform:    &v1.Platform{OS: "unknown", Architecture: "unknown"},
			Annotations: map[string]string{"vnd.docker.reference.digest": armDigest.String()},
		}})
	pinned := f.push(host+"/exporter:1", index)
	f.push(host+"/exporter:1", f.baseImage("amd64", []entry{{Name: "newer"}}))
	children := func(digest string) int {
		copied, err := remote.Index(f.ref(host + "/bundle@" + digest))
		f.must(err)
		manifest, err := copied.IndexManifest()
		f.must(err)
		for _, child := range manifest.Manifests {
			image, err := copied.Image(child.Digest)
			f.must(err)
			f.must(validate.Image(image))
		}
		return len(manifest.Manifests)
	}

	f.recipe("images: [{name: exporter, from: '" + host + "/exporter:1@" + pinned + "'}]")
	b := f.build()
	f.copy(b, host+"/bundle:whole")
	f.equal("digest", f.locked(b, "exporter").Digest.String(), pinned)
	f.equal("children", children(pinned), 4)

	f.Platforms = []string{arm64}
	b = f.build()
	f.copy(b, host+"/bundle:narrow")
	narrowed := f.locked(b, "exporter")
	f.equal("old digest", narrowed.SourceDigest.String(), pinned)
	f.equal("manifest", narrowed.Platforms[0].Digest.String(), armDigest.String())
	f.equal("the manifest and its attestation", children(narrowed.Digest.String()), 2)

	f.Platforms = nil
	f.input("exporter.tar", f.writeLayout("layout", "unrelated:1", index))
	f.recipe("images: [{name: exporter, from: {image: '" + host + "/absent@" + pinned + "', archives: '*.tar'}}]")
	f.equal("digest from a tar", f.locked(f.build(), "exporter").Digest.String(), pinned)
}

func TestFromWithFewerPlatforms(t *testing.T) {
	f, host := newFixture(t, ""), registrytest.Start(t)
	single := f.push(host+"/exporter:1", f.baseImage("amd64"))
	f.beside("m/pod.yaml", pod("exporter"))
	const workload = "workloads: [{name: exporter, manifests: m}]\n"

	f.recipe(workload + "images: [{name: exporter, from: '" + host + "/exporter:1'}]")
	b := f.build()
	f.equal("platforms", f.platforms(b, "exporter"), []string{amd64})
	f.equal("old digest", f.locked(b, "exporter").SourceDigest.String(), single)
	f.equal("warned", has(f.warnings, "no image for linux/arm64, only for linux/amd64, so other nodes will be skipped"), true)

	f.recipe("images: [{name: exporter, platforms: [amd64, arm64], from: '" + host + "/exporter:1'}]")
	f.fails("image exporter: " + host + "/exporter:1: it has no image for linux/arm64")

	f.recipe(workload + "images: [{name: exporter, platforms: amd64, from: '" + host + "/exporter:1'}]")
	f.Platforms = []string{arm64}
	b = f.build()
	f.equal("workloads", len(b.Recipe.Workloads)+len(b.Manifests), 0)
	f.equal("warnings", f.warnings, []string{"workload exporter is left out, since its image exporter is not for linux/arm64"})
}

func TestFromWithOneManifestForTwoPlatforms(t *testing.T) {
	image := registrytest.Start(t) + "/data:1"
	f := newFixture(t, "images: [{name: a, from: '"+image+"'}]")
	data := f.baseImage("amd64")
	f.push(image, f.index([]string{amd64, arm64}, data, data))
	for _, platform := range []string{amd64, arm64} {
		f.Platforms = []string{platform}
		f.equal("platforms", f.build().Lock.Platforms, f.Platforms)
	}
}

func TestFromJoinsTarsAndFlattensIndexes(t *testing.T) {
	f, host := newFixture(t, "images: [{name: exporter, from: exporter-*.tar}]"), registrytest.Start(t)
	f.input("exporter-a.tar", f.dockerSave("exporter:1", f.baseImage("amd64")))
	f.input("exporter-b.tar", f.dockerSave("exporter:1", f.baseImage("arm64")))
	f.must(validate.Image(f.image(f.build(), "exporter", arm64)))

	nested := f.index([]string{amd64, arm64}, f.baseImage("amd64"), f.baseImage("arm64"))
	f.recipe("images: [{name: exporter, from: '" + host + "/exporter:1'}]")
	nest := func() string {
		nested = mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: nested})
		return f.push(host+"/exporter:1", nested)
	}
	outer := nest()
	b := f.build()
	f.equal("platforms", f.platforms(b, "exporter"), []string{amd64, arm64})
	f.equal("old digest", f.locked(b, "exporter").SourceDigest.String(), outer)
	for range 3 {
		nest()
	}
	f.fails("exceeds the limit of 4 levels")
}

func TestAValueSwitchesToFrom(t *testing.T) {
	host := registrytest.Start(t)
	f := newFixture(t, `
values: [{name: published, type: bool, stage: build, description: d}]
images:
  - {name: plugin, when: {published: false}, base: scratch, files: [{path: plugin, to: /plugin}]}
  - {name: plugin, when: {published: true}, from: "`+host+`/plugin:${version}"}
`)
	published := f.push(host+"/plugin:1.0", f.index([]string{amd64, arm64}, f.baseImage("amd64"), f.baseImage("arm64")))
	f.fails("1 input is missing", "file plugin")
	f.Values = map[string]string{"published": "true"}
	f.equal("digest", f.locked(f.build(), "plugin").Digest.String(), published)
}
