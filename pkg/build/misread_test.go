package build

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/archive"
	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func TestASecondDownloadIsTheSameInput(t *testing.T) {
	const stem = "plugin_7.3.0_linux-x86_64"
	f, content := newFixture(t, versioned), buildtest.Zip(t, entry{Name: "data"})
	f.Platforms = []string{amd64}
	f.input(stem+".zip", content)
	want := f.build().Digest
	f.input(stem+" (1).zip", content)
	f.equal("both", f.build().Digest, want)
	f.input(stem+" (1).zip", buildtest.Zip(t, entry{Name: "data", Content: "newer"}))
	f.fails(stem+" (1).zip and ", "and they differ")

	f.Inputs = t.TempDir()
	for _, dir := range []string{f.Inputs, f.dir} {
		for _, ending := range []string{" (1).zip", "(12).zip", " (1) (1).zip", ".zip.1", " - Copy.zip", " - 副本 (2).zip", " copy 2.zip"} {
			buildtest.Write(t, dir, stem+ending, content)
			f.equal(ending, f.build().Digest, want)
			f.must(os.Remove(filepath.Join(dir, stem+ending)))
		}
		for _, ending := range []string{"-2.zip", " 2.zip", ".ZIP", ".zip.crdownload", ".zip.zip", "/data"} {
			buildtest.Write(t, dir, stem+ending, content)
			top, _, _ := strings.Cut(stem+ending, "/")
			f.fails(top+" resembles plugin_*_linux-x86_64.zip", "--set version=")
			f.must(os.RemoveAll(filepath.Join(dir, top)))
		}
	}
}

func TestAMarkIsNoPartOfADetectedValue(t *testing.T) {
	f := newFixture(t, `
values: [{name: version, type: string, stage: build, description: d, detect: &tar "p-${version}.tar.gz"}]
images: [{name: plugin, base: scratch, files: [{archive: *tar, path: a, to: /a}, {path: "*.so", to: /lib/}]}]`)
	f.input("a.so", "a")
	f.input("b.so.1", "b")
	for _, name := range []string{"p-2.1 (1).tar.gz", "p-2.1.tar (1).gz"} {
		f.input(name, buildtest.Gzip(t, buildtest.Tar(t, entry{Name: "a"})))
		b := f.build()
		f.equal(name, []any{b.Lock.Version, len(b.Lock.Inputs)}, []any{"2.1", 2})
	}
}

func TestManifestsInAnotherEncoding(t *testing.T) {
	const refusal = "the text is not valid UTF-8"
	f := newFixture(t, withWorkload)
	f.beside("m/a.yaml", "# caf\xe9\n"+configMap)
	f.build()
	f.beside("m/a.yaml", configMap+"data:\n  a: |\n    b # caf\xe9\n")
	f.fails("m/a.yaml:6: " + refusal)
	for _, kustomization := range []string{"resources: [a.yaml]", "patches: [{path: a.yaml}]",
		"configMapGenerator: [{name: a, files: [a.yaml]}]"} {
		f.beside("m/kustomization.yaml", kustomization)
		f.fails("m/a.yaml:6: " + refusal)
	}

	f.beside("m/kustomization.yaml", "configMapGenerator: [{name: a, envs: [my settings], files: [raw]}]")
	f.beside("m/raw", "\xff\xfe\r\n")
	f.beside("m/my settings", "A=b # caf\xe9\n")
	f.fails("m/my settings:1: " + refusal)
	for _, saved := range []string{"# caf\xe9\r\nA=b\r\n", "\xff\xfeA\x00=\x00b\x00"} {
		f.beside("m/my settings", saved)
		got := string(f.build().Manifests["plugin"])
		f.equal("the variable and the bytes in "+got, strings.Contains(got, " A: b\n") && strings.Contains(got, "raw: //4NCg=="), true)
	}

	f.beside("m/kustomization.yaml", "resources: [a.yaml]\nresources: [b.yaml]")
	f.fails(`kustomization.yaml:2: mapping key "resources" already defined`)
}

// bindLowPorts is what setcap cap_net_bind_service=ep writes.
const bindLowPorts = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// records returns the PAX records of those files in the plugin image's top layer that have any.
func (f *fixture) records(b *bundle.Bundle) map[string]map[string]string {
	f.Helper()
	layers, err := f.image(b, "plugin", amd64).Layers()
	f.must(err)
	stream, err := layers[len(layers)-1].Uncompressed()
	f.must(err)
	defer stream.Close()
	all := map[string]map[string]string{}
	for r := tar.NewReader(stream); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		f.must(err)
		if len(h.PAXRecords) > 0 {
			all[h.Name] = h.PAXRecords
		}
	}
}

func TestAFileFromATarKeepsItsCapability(t *testing.T) {
	f := newFixture(t, "images: [{name: plugin, base: scratch, files: [{archive: a.tar, path: ., to: /all}, {archive: a.tar, path: soft, "+
		"to: /one}]}]")
	f.input("a.tar", buildtest.Tar(t,
		entry{Name: "monitor", Records: map[string]string{archive.CapabilityRecord: bindLowPorts, "SCHILY.xattr.security.selinux": "home_t"}},
		entry{Name: "hard", Link: "monitor", HardLink: true}, entry{Name: "soft", Link: "monitor"}, entry{Name: "other"}))
	kept := map[string]string{"SCHILY.xattr.security.capability": bindLowPorts}
	f.equal("records", f.records(f.build()), map[string]map[string]string{"all/monitor": kept, "all/hard": kept, "one": kept})
}

func TestMistypedManifests(t *testing.T) {
	f := newFixture(t, withWorkload)
	f.beside("m/a.yaml", configMap+"data:\n  a: “b”\n")
	f.fails("m/a.yaml:5: “b” has curly quotes")
	f.beside("m/kustomization.yaml", "resources: [a.yaml]")
	f.fails("m/a.yaml:5: “b” has curly quotes")
	// kustomize prints this text without its straight quotes.
	f.beside("m/a.yaml", configMap+"data:\n  a: '“b”'\n")
	f.equal("the text is kept", strings.Contains(string(f.build().Manifests["plugin"]), "“b”"), true)
}
