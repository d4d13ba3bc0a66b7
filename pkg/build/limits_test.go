package build

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

// numbered joins a copy of format for each <i> from 1 to n.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.NewReplacer("<i>", fmt.Sprint(i+1), "<i-1>", fmt.Sprint(i)).Replace(format))
	}
	return text.String()
}

func TestManifestsThatExpandAreRefused(t *testing.T) {
	nested := "a0: &a0 [x, x]\n" + numbered(40, "a<i>: &a<i> [*a<i-1>, *a<i-1>]\n")
	long := "data:\n  a: &a " + strings.Repeat("x", 1<<20) + "\n" + numbered(20, "  k<i>: *a\n")
	const base = "resources: [a.txt]\n"
	for name, tc := range map[string]struct{ object, kustomization, want string }{
		"nested aliases": {configMap + nested, "", "limit of 500000 nodes"},
		"long text":      {configMap + long, "", "16 MiB"},
		"objects": {numbered(1001, "---\n{apiVersion: v1, kind: Secret, metadata: {name: a<i>}}\n"), "",
			"limit of 1000 objects"},
		"aliases under kustomize":    {configMap + nested, base, "a.txt:1: with its aliases expanded"},
		"aliases in a kustomization": {configMap, base + nested, "kustomization.yaml:1: with its aliases expanded"},
		"a loop":                     {configMap, "resources: [.]", "includes itself"},
		"a file named many times":    {"", "resources: [" + strings.Repeat("a.txt,", 1001) + "]", "limit of 1000 files"},
		// Package manifests tries the other ways to fill the memory, under a limit that is quicker to reach.
		"aliases in a patch in place": {
			configMap, base + fmt.Sprintf("patches: [{patch: %q}]", configMap+nested), "limit of 384 MiB of memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, withWorkload)
			if tc.kustomization == "" {
				f.beside("m/a.yaml", tc.object)
			} else {
				f.beside("m/a.txt", tc.object)
				f.beside("m/kustomization.yaml", tc.kustomization)
			}
			f.fails(tc.want)
		})
	}
}

func TestFilesThatExpandAreRefused(t *testing.T) {
	f := newFixture(t, "")
	f.Platforms = []string{amd64}
	links := []entry{{Name: "a", Content: strings.Repeat("x", 1<<20)}}
	for i := range 2000 {
		links = append(links, entry{Name: fmt.Sprint(i), Link: "a", HardLink: true})
	}
	f.input("links.tgz", buildtest.Gzip(t, buildtest.Tar(t, links...)))
	for name, size := range map[string]int64{"sparse": 65 << 30, "holes/a": 40 << 30, "holes/b": 40 << 30} {
		f.input(name, "")
		f.must(os.Truncate(filepath.Join(f.Inputs, name), size))
	}
	for _, name := range []string{"a", "b", "c"} {
		f.must(os.Symlink(".", filepath.Join(f.dir, name)))
	}
	f.must(os.Symlink("loop", filepath.Join(f.Inputs, "loop")))
	for file, want := range map[string]string{
		"archive: links.tgz, path: ., to: /a":                "limit of 200 times that plus 1024 MiB",
		"path: sparse, to: /a":                               "64 GiB for an input",
		"archive: sparse, path: a, to: /a":                   "64 GiB for an input",
		"path: holes, to: /a":                                "64 GiB for an input",
		"path: loop, to: /a":                                 "loop: ",
		"path: '" + strings.Repeat("*/", 20) + "x', to: /a/": "limit of 10000 folders",
		"content: a, to: " + strings.Repeat("/a", 100_000):   "limit of 512 parts or 4096 bytes",
	} {
		f.recipe("images: [{name: plugin, base: scratch, files: [{" + file + "}]}]")
		f.fails(want)
	}
}

func TestBasesThatExpandAreRefused(t *testing.T) {
	f := newFixture(t, "images: [{name: plugin, platforms: amd64, base: os.tar, files: [{content: a, to: /a}]}]")
	var huge bytes.Buffer
	f.must(tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "zeros", Size: 4 << 30}))
	config := `{"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": ["sha256:` + strings.Repeat("0", 64) + `"]}}`
	save := func(config string, images int) {
		f.input("os.tar", buildtest.Tar(t,
			entry{Name: "layer", Content: buildtest.Gzip(t, huge.String())}, entry{Name: "config", Content: config},
			entry{Name: "manifest.json", Content: "[" + strings.Repeat(`,{"Config": "config", "Layers": ["layer"]}`, images)[1:] + "]"}))
	}
	save(config, 1)
	f.fails("base os.tar", "limit of 200 times that plus 1024 MiB")
	save(config+strings.Repeat(" ", 4<<20), 100)
	f.fails("its manifests and configs exceed the limit of 128 MiB")
}
