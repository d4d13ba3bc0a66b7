package pkgrepo

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/go-digest"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

type pkg = packaging.Package

func debs() []pkg {
	return []pkg{
		{Name: "tool", Version: "1.3.0~24.04", Depends: []string{"jq"}},
		{Name: "jq", Version: "1.7-3", Depends: []string{"libc6 (>= 2.34)", "libjq1 (= 1.7-3)"}},
		{Name: "libjq1", Version: "1.7-3", Depends: []string{"libonig5 (>= 6.8)"}},
		{Name: "libonig5", Version: "6.9-1"},
		{Name: "unrelated", Version: "1"},
	}
}

func rpms() []pkg {
	return []pkg{
		{Name: "tool", Version: "1.3.0", Release: "1.el9", Depends: []string{"jq >= 1.5", "/bin/sh"}},
		{Name: "jq", Version: "1.6", Release: "17.el9", Depends: []string{"libonig.so.5()(64bit)", "libc.so.6(GLIBC_2.34)(64bit)"}},
		{Name: "oniguruma", Version: "6.9.6", Release: "1.el9", Provides: []string{"libonig.so.5()(64bit)"}},
	}
}

const (
	debClosure = "libonig5=6.9-1 libjq1=1.7-3 jq=1.7-3 tool=1.3.0~24.04"
	rpmClosure = "oniguruma=6.9.6-1.el9 jq=1.6-17.el9 tool=1.3.0-1.el9"
)

func toolStep(system string) *recipe.HostPackages {
	return &recipe.HostPackages{Names: []string{"tool"}, Systems: []string{system}, Assume: []string{"libc6", "libc.so.6*", "/bin/sh"}}
}

func packed(t testing.TB, p pkg) []byte {
	t.Helper()
	data, err := p.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func folder(t *testing.T, system string, packages ...pkg) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	for _, p := range packages {
		files["packages/"+system+"/"+p.FileName()] = &fstest.MapFile{Data: packed(t, p)}
	}
	return files
}

func findIn(t *testing.T, step *recipe.HostPackages, inputs ...fs.FS) ([]Package, error) {
	t.Helper()
	return findAll(t, step, nil, Options{Inputs: inputs, Platforms: []string{"linux/amd64"}})
}

// expect checks the packages' names, versions and order, and that each opens to what its record says.
func expect(t *testing.T, packages []Package, err error, want string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, p := range packages {
		got = append(got, p.Name+"="+p.Version)
		file, err := p.Open()
		if err != nil {
			t.Fatal(err)
		}
		data, err := io.ReadAll(file)
		_ = file.Close()
		if err != nil || int64(len(data)) != p.Size || digest.FromBytes(data) != p.Digest {
			t.Errorf("%s does not match its size and digest (%v)", p.File, err)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestInputsClosure(t *testing.T) {
	tests := []struct {
		name, version, want string
		packages            []pkg
	}{
		{name: "deb", packages: debs(), want: debClosure},
		{name: "rpm", packages: rpms(), want: rpmClosure},
		{
			name: "the newest, by dpkg's order", want: "tool=1:0.1",
			packages: []pkg{{Name: "tool", Version: "1.10"}, {Name: "tool", Version: "1:0.1"}, {Name: "tool", Version: "1.9"}},
		},
		{
			name: "the newest, by rpm's order", want: "tool=1.10-10",
			packages: []pkg{{Name: "tool", Version: "1.10", Release: "10"}, {Name: "tool", Version: "1.10", Release: "9"},
				{Name: "tool", Version: "1.9", Release: "11"}},
		},
		{
			name: "a pin is no mere prefix", version: "1.3.1", want: "tool=1.3.1~24.04",
			packages: []pkg{{Name: "tool", Version: "1.3.1~24.04"}, {Name: "tool", Version: "1.3.10~24.04"}, {Name: "tool", Version: "1.3.1.1"}},
		},
		{
			name: "a library that fits before a newer one", want: debClosure,
			packages: append(debs(), pkg{Name: "libjq1", Version: "1.8-1"}),
		},
		{
			name: "an alternative, a virtual package and a cycle", want: "mawk=1 tool=1",
			packages: []pkg{
				{Name: "tool", Version: "1", Depends: []string{"absent | awk:any"}},
				{Name: "mawk", Version: "1", Arch: "all", Provides: []string{"awk"}, Depends: []string{"tool"}},
			},
		},
		{
			name: "a file that another rpm holds", want: "jq=1-1 tool=1-1",
			packages: []pkg{
				{Name: "tool", Version: "1", Release: "1", Depends: []string{"/usr/bin/jq"}},
				{Name: "jq", Version: "1", Release: "1", Files: map[string][]byte{"/usr/bin/jq": []byte("x")}},
			},
		},
		{
			name: "other architectures are passed over", want: "tool=1",
			packages: []pkg{{Name: "tool", Version: "1"}, {Name: "tool", Version: "2", Arch: "arm64"}},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			step := toolStep("os")
			step.Version = test.version
			got, err := findIn(t, step, folder(t, "os", test.packages...))
			expect(t, got, err, test.want)
		})
	}
}

func TestInputsAsPeopleCopyThem(t *testing.T) {
	tool := pkg{Name: "tool", Version: "1:1.3.0~24.04"}
	got, err := findIn(t, toolStep("os"), fstest.MapFS{
		"packages/os/from laptop/tool (1).DEB": {Data: packed(t, tool)},
		"packages/os/._tool.deb":               {Data: []byte("resource fork")},
		"packages/os/README.txt":               {Data: []byte("notes")},
	})
	expect(t, got, err, "tool=1:1.3.0~24.04")
	if want := "tool_1.3.0~24.04_amd64.deb"; got[0].File != want {
		t.Errorf("the file is called %s, want %s", got[0].File, want)
	}
}

func TestInputsThatDoNotSuffice(t *testing.T) {
	step := toolStep("os")
	// A folder among the inputs is the only source, so this is never asked.
	step.Repositories = []recipe.PackageRepository{{System: "os", URL: "not a URL"}}

	_, err := findIn(t, step, folder(t, "os", debs()[:2]...))
	expectError(t, err, "libjq1 = 1.7-3, which jq needs, is not in packages/os", "add its file for amd64")

	_, err = findIn(t, step, folder(t, "os",
		pkg{Name: "tool", Version: "1", Depends: []string{"lib (>= 2)", "other"}},
		pkg{Name: "other", Version: "1", Depends: []string{"lib (<< 2)"}},
		pkg{Name: "lib", Version: "1"}, pkg{Name: "lib", Version: "2"}))
	expectError(t, err, "other needs lib << 2", "already has lib 2")

	step.Version = "1.4.0"
	_, err = findIn(t, step, folder(t, "os", debs()...))
	expectError(t, err, "tool 1.4.0 is not in packages/os (found: 1.3.0~24.04)")

	_, err = findIn(t, toolStep("os"), fstest.MapFS{})
	expectError(t, err, "names no repository", "packages/os under --inputs")
}

func TestDamagedInputsAreNamed(t *testing.T) {
	files := map[string][]byte{"/usr/bin/tool": []byte("some program")}
	for _, p := range []pkg{{Name: "tool", Version: "1", Files: files}, {Name: "tool", Version: "1", Release: "1", Files: files}} {
		whole, name := packed(t, p), "packages/os/"+p.FileName()
		damaged := [][]byte{[]byte("<html>Not Found</html>"), bytes.Repeat([]byte{0xff}, 500)}
		damaged = append(damaged,
			append(bytes.Clone(whole[:len(whole)-90]), make([]byte, 90)...),
			fmt.Appendf(nil, "!<arch>\n%-48s%-10d`\n", "loop", -60))
		for size := 0; size < len(whole)-1; size += 7 {
			damaged = append(damaged, whole[:size])
		}
		for _, data := range damaged {
			_, err := findIn(t, toolStep("os"), fstest.MapFS{name: {Data: data}})
			expectError(t, err, name+" is not a whole", "download it again")
		}
	}
}

func TestSystemsAndPlatforms(t *testing.T) {
	step := toolStep("${systems}")
	step.Platforms = []string{"linux/amd64"}
	opts := Options{
		Inputs:    []fs.FS{folder(t, "ubuntu-24.04", debs()...), folder(t, "el9", rpms()...)},
		Platforms: []string{"linux/arm64", "linux/amd64"},
	}
	got, err := findAll(t, step, recipe.Vars{"systems": {"ubuntu-24.04", "el9", "el9"}}, opts)
	expect(t, got, err, rpmClosure+" "+debClosure)
	if slices.ContainsFunc(got, func(p Package) bool { return p.Platform != "linux/amd64" }) {
		t.Errorf("got packages for another platform: %v", got)
	}
	got, err = findAll(t, step, recipe.Vars{"systems": nil}, opts)
	expect(t, got, err, "")
}

func findAll(t testing.TB, step *recipe.HostPackages, vars recipe.Vars, opts Options) ([]Package, error) {
	sets, err := Sets(step, vars, opts)
	if err != nil {
		return nil, err
	}
	return Find(t.Context(), sets)
}
