package catalog

import (
	"debug/elf"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
	"github.com/kubectl-accel/kubectl-accel/internal/build/unpack"
)

const (
	dpkgSeed    = "Package: a\nStatus: install ok installed\nSource: b (1)\nVersion: 1:2\nDescription: c\n .\n\nPackage: d\r\nVersion: 3"
	apkSeed     = "P:musl\nV:1.2-r0\nA:x86_64\no:musl\nL:MIT\n\nP:libssl3\nV:3.1-r5\no:openssl\n"
	releaseSeed = "PRETTY_NAME=\"Debian \\\"12\\\"\"\nID=debian\nVERSION_ID='12'\n"
)

func checkPackages(t *testing.T, packages []Package) {
	t.Helper()
	for _, p := range packages {
		if p.Name == "" || max(len(p.Name), len(p.Version), len(p.Arch), len(p.Source), len(p.License)) > maxField {
			t.Errorf("the package %+v has no name, or passes the limit on a field", p)
		}
	}
}

func FuzzLists(f *testing.F) {
	for _, seed := range []string{dpkgSeed, apkSeed, releaseSeed} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range []File{readDpkg(strings.NewReader(text)), readAPK(strings.NewReader(text))} {
			checkPackages(t, file.Installed)
			if file.Installed == nil && file.Unread == "" && strings.HasPrefix(text, "P") {
				t.Error("a list that is not empty has neither a package nor a note")
			}
		}
		// A byte that is not UTF-8 becomes U+FFFD, which takes three.
		if s := readSystem(strings.NewReader(text)).System; max(len(s.ID), len(s.Version), len(s.Name)) > 3*maxField {
			t.Errorf("the system %+v passes the limit on a field", s)
		}
	})
}

func FuzzLayer(f *testing.F) {
	f.Add(buildtest.Tar(f, entry{Name: "var/lib/dpkg/status", Content: dpkgSeed}, entry{Name: "lib/apk/db/installed", Content: apkSeed}))
	f.Add(buildtest.Tar(f, entry{Name: "../etc/os-release", Content: releaseSeed}, entry{Name: "a/.wh.b"}, entry{Name: opaqueWhiteout}))
	f.Add(buildtest.Gzip(f, buildtest.Tar(f, entry{Name: "a.jar", Content: "PK"}, entry{Name: "b", Link: "a.jar", HardLink: true})))
	f.Fuzz(func(t *testing.T, blob string) {
		stream, err := unpack.Layer(strings.NewReader(blob))
		if err != nil {
			return
		}
		defer stream.Close()
		limit := expansion.NewLimit(int64(len(blob)), expansion.Large)
		found, err := readLayer(t.Context(), stream, limit, func() (string, error) { return t.TempDir(), nil })
		buildtest.Must(t, err)
		if !slices.IsSorted(found.Covers) || !slices.IsSortedFunc(found.Files, byPath) {
			t.Errorf("%+v is not sorted", found)
		}
		for _, file := range found.Files {
			checkPackages(t, slices.Concat(file.Installed, file.Modules))
			if file.Path != path.Clean("/"+file.Path) || !found.hides(file.Path) {
				t.Errorf("%q is not a clean path, or does not replace the file of a lower layer", file.Path)
			}
		}
	})
}

// FuzzFile reaches the readers of programs and host packages, which a change to a whole layer seldom does.
func FuzzFile(f *testing.F) {
	f.Add(buildtest.GoProgram(f, "go1.22.1", "mod\ta\t(devel)\t\ndep\tb\tv1.0.0\n=>\tc\tv1.0.1\th1:AA==\n"))
	f.Add(buildtest.Program(f, elf.EM_X86_64, ""))
	for _, e := range hostPackages(f) {
		f.Add(e.Content)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		size := int64(len(content))
		for _, name := range []string{"a", "a.deb", "a.rpm"} {
			r := fileReader{limit: expansion.NewLimit(size, expansion.Large), dir: dir}
			file, found := r.read(t.Context(), hostPackagesDir+name, size, strings.NewReader(content))
			buildtest.Must(t, r.failure)
			checkPackages(t, file.Modules)
			if found && file.Unread == "" && file.Package == nil && file.Modules == nil {
				t.Errorf("%s has neither a result nor a note", name)
			}
		}
	})
}
