package sbom_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/package-url/packageurl-go"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdx"
	"github.com/spdx/tools-golang/spdxlib"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/pack"
	"github.com/kubectl-accel/kubectl-accel/internal/pack/packtest"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom"
	"github.com/kubectl-accel/kubectl-accel/internal/sbom/catalog"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/mirror"
	"github.com/kubectl-accel/kubectl-accel/test/registrytest"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

type entry = buildtest.Entry

func TestMain(m *testing.M) { os.Exit(registrytest.WithoutLogins(m)) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		buildtest.Must(t, err)
		return value
	}
}

// index has an image of one layer for each architecture.
func index(t *testing.T, files func(arch string) []entry, archs ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range archs {
		layer := static.NewLayer([]byte(buildtest.Tar(t, files(arch)...)), types.OCIUncompressedLayer)
		listed := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: must(mutate.AppendLayers(empty.Image, layer))(t), Descriptor: listed})
	}
	return index
}

// example has something of each kind that an SBOM lists.
func example(t *testing.T) pack.Contents {
	contents := must(packtest.Contents(packtest.Options{}))(t)
	program := buildtest.GoProgram(t, "go1.22.1", "dep\tgithub.com/Example/lib\tv1.2.3\th1:"+strings.Repeat("A", 43)+"=\n")
	contents.Images[0].Index = index(t, func(arch string) []entry {
		return []entry{
			{Name: "etc/os-release", Content: "ID=ubuntu\nVERSION_ID=\"22.04\"\n"},
			{Name: "var/lib/dpkg/status", Content: "Package: zlib1g\nVersion: 1:1.2+dfsg\nSource: zlib\nArchitecture: " + arch},
			{Name: "plugin", Content: program}, {Name: "lib/\"x\"\n.jar", Content: "PK"},
		}
	}, "amd64", "arm64", "s390x")
	hook := buildtest.GoProgram(t, "go1.21.0", "")
	toolkit := packaging.Package{Name: "toolkit", Version: "1", Release: "2", Files: map[string][]byte{"/usr/bin/hook": []byte(hook)}}
	rpm := must(toolkit.Bytes())(t)
	contents.Packages = []bundle.Package{
		{System: "el9", Platform: "linux/amd64", Name: "toolkit", Version: "1-2", Path: "/packages/el9/t.rpm", Digest: digest.FromBytes(rpm)},
	}
	contents.HostFiles = []bundle.HostFile{
		{Step: "runtime", Platform: "linux/amd64", Path: "/opt/run", Mode: 0o755, Digest: digest.FromString(program)},
	}
	contents.Images = append(contents.Images, pack.Image{Name: bundle.PackagesImage, Index: index(t, func(string) []entry {
		return []entry{{Name: "packages/el9/t.rpm", Content: string(rpm)}, {Name: "files/runtime/opt/run", Content: program}}
	}, "amd64")})
	contents.Inputs = []bundle.Input{{Name: "vendor.zip", Source: "https://vendor.example/vendor.zip", Digest: digest.FromString("zip")}}
	contents.Scanner = catalog.NewScanner(must(cache.Open(t.TempDir()))(t), "")
	return contents
}

func packed(t *testing.T) *bundle.Bundle { return must(pack.Bundle(t.Context(), example(t)))(t) }

func copied(t *testing.T, b *bundle.Bundle, to string, opts mirror.Options) *bundle.Bundle {
	t.Helper()
	result := must(mirror.Copy(t.Context(), b, must(bundle.ParseLocation(to))(t), opts))(t)
	opened := must(bundle.Open(t.Context(), result.Location, bundle.OpenOptions{}))(t)
	t.Cleanup(func() { opened.Close() })
	return opened
}

// tree validates a document, and returns a line for each way from the bundle to a package.
func tree(t *testing.T, data []byte) (lines []string) {
	doc := must(spdxjson.Read(bytes.NewReader(data)))(t)
	buildtest.Must(t, spdxlib.ValidateDocument(doc))
	byID := map[spdx.ElementID]*spdx.Package{}
	for _, p := range doc.Packages {
		byID[p.PackageSPDXIdentifier] = p
	}
	var walk func(spdx.ElementID, string)
	walk = func(id spdx.ElementID, above string) {
		for _, r := range doc.Relationships {
			if r.RefA.ElementRefID != id {
				continue
			}
			p := byID[r.RefB.ElementRefID]
			line := above + p.PackageName
			for _, ref := range p.PackageExternalReferences[:min(1, len(p.PackageExternalReferences))] {
				must(packageurl.FromString(ref.Locator))(t)
				line += " " + ref.Locator
			}
			for _, sum := range p.PackageChecksums {
				line += fmt.Sprintf(" %s:%s", sum.Algorithm, sum.Value)
			}
			lines = append(lines, line)
			walk(p.PackageSPDXIdentifier, above+p.PackageName+" > ")
		}
	}
	walk("DOCUMENT", "")
	return lines
}

func TestTheDocumentIsValidAndListsEverything(t *testing.T) {
	b := packed(t)
	data := must(sbom.Stored(t.Context(), b))(t)
	lines := strings.Join(tree(t, data), "\n") + "\n"
	image, zip := b.Lock.Images[0].Platforms[1].Digest, digest.FromString("zip")
	for _, want := range []string{
		fmt.Sprintf("example > plugin pkg:oci/plugin@%s?arch=arm64 SHA256:%s", image, image.Encoded()),
		fmt.Sprintf("example > vendor.zip pkg:generic/vendor.zip?checksum=%s SHA256:%s", zip, zip.Encoded()),
		"example > plugin > ubuntu",
		"example > plugin > zlib1g pkg:deb/ubuntu/zlib1g@1:1.2%2Bdfsg?arch=arm64&distro=ubuntu-22.04&upstream=zlib",
		"example > plugin > plugin > stdlib pkg:golang/stdlib@1.22.1",
		"example > plugin > plugin > github.com/Example/lib pkg:golang/github.com/Example/lib@v1.2.3 SHA256:" + strings.Repeat("0", 64),
		"example > accel-packages > toolkit pkg:rpm/redhat/toolkit@1-2?arch=x86_64&distro=rhel-9&epoch=0&upstream=toolkit-1-2.src.rpm SHA256:" +
			b.Lock.Packages[0].Digest.Encoded(),
		"example > accel-packages > toolkit > hook > stdlib pkg:golang/stdlib@1.21.0",
		"example > accel-packages > run > run > stdlib pkg:golang/stdlib@1.22.1",
	} {
		if !strings.Contains(lines, want+"\n") {
			t.Errorf("the document lacks\n%s\nIt has\n%s", want, lines)
		}
	}
	gaps := must(sbom.Gaps(data))(t)
	for _, want := range []string{
		`image plugin for linux/amd64: Java archives: "/lib/\"x\"\n.jar"`,
		"image plugin for linux/s390x: its layers, since no node runs this platform",
	} {
		if !slices.Contains(gaps, want) {
			t.Errorf("the gaps lack %s: %q", want, gaps)
		}
	}
}

func TestAPackageForEveryDistributionHasANamespace(t *testing.T) {
	contents := example(t)
	contents.Packages[0].System = "rpm"
	lines := strings.Join(tree(t, must(sbom.Stored(t.Context(), must(pack.Bundle(t.Context(), contents))(t)))(t)), "\n")
	if want := " pkg:rpm/unknown/toolkit@1-2?arch=x86_64&epoch=0&"; !strings.Contains(lines, want) {
		t.Errorf("the document lacks\n%s\nIt has\n%s", want, lines)
	}
}

func TestTheSameContentGivesTheSameBytes(t *testing.T) {
	b := packed(t)
	if again := packed(t); again.Digest != b.Digest {
		t.Error("a second build has another digest")
	}
	if worked := must(sbom.WorkOut(t.Context(), b))(t); digest.FromBytes(worked) != b.Lock.SBOM.Digest {
		t.Errorf("the SBOM that was worked out differs:\n%s", worked)
	}
}

func TestTheFirstReleaseMayIgnoreIt(t *testing.T) {
	contents := example(t)
	contents.HostFiles = nil
	if version := must(pack.Bundle(t.Context(), contents))(t).Lock.FormatVersion; version != 1 {
		t.Errorf("the format is %d", version)
	}
}

func TestEveryCopyCarriesIt(t *testing.T) {
	b, dir := packed(t), t.TempDir()
	want := b.Lock.SBOM.Digest
	for _, step := range []struct {
		to   string
		opts mirror.Options
	}{
		{filepath.Join(dir, "parts.tar"), mirror.Options{Split: 16 << 10}},
		{registrytest.Start(t) + "/example", mirror.Options{}},
		{filepath.Join(dir, "folder"), mirror.Options{}},
		{filepath.Join(dir, "delta.tar"), mirror.Options{Since: must(b.Inspect(t.Context()))(t)}},
	} {
		b = copied(t, b, step.to, step.opts)
		if digest.FromBytes(must(sbom.Stored(t.Context(), b))(t)) != want {
			t.Errorf("%s has another SBOM", step.to)
		}
	}
	_, err := sbom.WorkOut(t.Context(), b)
	buildtest.WantError(t, err, "it is a delta", "use the whole bundle")
}

// The file is never made again: every later release must read and narrow it.
func TestAStoredSBOMStaysReadable(t *testing.T) {
	b := must(bundle.Open(t.Context(), bundle.Location{Path: "testdata/bundle.tar"}, bundle.OpenOptions{}))(t)
	defer b.Close()
	narrow := must(pack.Trim(t.Context(), b, []string{"arm64"}))(t)
	data := must(sbom.Stored(t.Context(), narrow))(t)
	lines := strings.Join(tree(t, data), "\n")
	if !strings.Contains(lines, "zlib1g@1:1.2%2Bdfsg?arch=arm64") || strings.Contains(lines, "toolkit") {
		t.Errorf("the document has\n%s", lines)
	}
	if gaps := must(sbom.Gaps(data))(t); !slices.ContainsFunc(gaps, func(gap string) bool { return strings.Contains(gap, "Java archives") }) {
		t.Errorf("the gaps are %q", gaps)
	}
}

func TestANarrowedBundleHasANarrowedSBOM(t *testing.T) {
	narrow := copied(t, packed(t), filepath.Join(t.TempDir(), "arm.tar"), mirror.Options{Platforms: []string{"arm64"}})
	data := must(sbom.Stored(t.Context(), narrow))(t)
	lines := strings.Join(tree(t, data), "\n")
	if !strings.Contains(lines, "=arm64&") || strings.Contains(string(data), "=amd64&") || strings.Contains(string(data), "toolkit") {
		t.Errorf("the document has\n%s", lines)
	}
	if !bytes.Equal(data, must(sbom.WorkOut(t.Context(), narrow))(t)) {
		t.Error("it differs from the SBOM of the narrowed bundle's own layers")
	}
}
