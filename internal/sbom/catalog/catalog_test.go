package catalog

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/blobstore"
	"github.com/kubectl-accel/kubectl-accel/test/standin/amd/packaging"
)

type entry = buildtest.Entry

// oneBlob is a source that gives the same stream for every digest.
type oneBlob struct {
	blobstore.Source
	content io.Reader
}

func (oneBlob) Info() blobstore.Info { return blobstore.Info{} }

func (b oneBlob) Open(context.Context, ocispec.Descriptor, int64) (io.ReadCloser, error) {
	return io.NopCloser(b.content), nil
}

func newScanner(t *testing.T) *Scanner {
	c, err := cache.Open(t.TempDir())
	buildtest.Must(t, err)
	return NewScanner(c, "test")
}

func describe(blob string) ocispec.Descriptor {
	return ocispec.Descriptor{Digest: digest.FromString(blob), Size: int64(len(blob))}
}

func scan(t *testing.T, blobs ...string) Image {
	t.Helper()
	s := newScanner(t)
	var layers []ocispec.Descriptor
	for _, blob := range blobs {
		layers = append(layers, describe(blob))
		buildtest.Must(t, s.Scan(t.Context(), oneBlob{content: strings.NewReader(blob)}, describe(blob)))
	}
	image, err := s.Image(layers)
	buildtest.Must(t, err)
	return image
}

// summary has a line for each package, module and note.
func summary(files []File) (lines []string) {
	for _, f := range files {
		if f.Package != nil {
			lines = append(lines, fmt.Sprintf("%s is %s %s", f.Path, f.Package.Name, f.Package.Version))
		}
		for _, p := range append(f.Installed, f.Modules...) {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(f.Path, p.Name, p.Version, p.Arch, p.Source)), " "))
		}
		if f.Unread != "" {
			lines = append(lines, fmt.Sprintf("%.7s: %s", f.Path, f.Unread))
		}
		lines = append(lines, summary(f.Programs)...)
	}
	return lines
}

func want(t *testing.T, image Image, lines ...string) {
	t.Helper()
	if diff := cmp.Diff(lines, summary(image.Files)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestDebianAndAlpinePackages(t *testing.T) {
	image := scan(t, buildtest.Tar(t,
		entry{Name: "usr/lib/os-release", Content: "PRETTY_NAME=\"Debian GNU/Linux 12\"\nID=debian\nVERSION_ID='12'\n"},
		entry{Name: "etc/os-release", Link: "../usr/lib/os-release"},
		entry{Name: "./var/lib/dpkg/status", Content: "Package: libc6\nStatus: hold ok installed\nArchitecture: amd64\n" +
			"Source: glibc (2.36-9)\nVersion: 2.36-9+b1\nDescription: a library\n Package: not a field\n .\n\n\n" +
			"Package: removed\nStatus: deinstall ok config-files\nVersion: 1\n\n" +
			"Package: zlib1g\r\nStatus: install ok installed\r\nSource: zlib\r\nVersion: 1:1.2"},
		entry{Name: "var/lib/dpkg/status-old", Content: "Package: old\nVersion: 1\n"},
		entry{Name: "var/lib/dpkg/status.d/tzdata", Content: "Package: tzdata\nVersion: 2024a\nArchitecture: all\n"},
		entry{Name: "var/lib/dpkg/status.d/tzdata.md5sums", Content: "00  usr/share/zoneinfo/UTC\n"},
		entry{Name: "lib/apk/db/installed", Content: "P:musl\nV:1.2-r0\nA:x86_64\no:musl\np:so:libc\nF:lib\nR:libc.so.6\n\n" +
			"P:libssl3\nV:3.1-r5\no:openssl\n\n"},
		entry{Name: "lib/apk/db/scripts.tar", Content: "scripts"},
		entry{Name: "lib/libc.so.6", Content: buildtest.Program(t, elf.EM_X86_64, "")},
	))
	want(t, image,
		"/lib/apk/db/installed musl 1.2-r0 x86_64", "/lib/apk/db/installed libssl3 3.1-r5 openssl",
		"/var/lib/dpkg/status libc6 2.36-9+b1 amd64 glibc@2.36-9", "/var/lib/dpkg/status zlib1g 1:1.2 zlib",
		"/var/lib/dpkg/status.d/tzdata tzdata 2024a all")
	if image.System != (System{"debian", "12", "Debian GNU/Linux 12"}) {
		t.Errorf("the system is %+v", image.System)
	}
}

func TestLaterLayersReplaceAndRemove(t *testing.T) {
	program := buildtest.GoProgram(t, "go1.22.1", "")
	base := buildtest.Tar(t, entry{Name: "opt/bin/a", Content: program})
	const old, replaced = "/opt/bin/a stdlib go1.22.1", "/opt/bin/a stdlib go1.23.0"
	newer := entry{Name: "opt/bin/a", Content: buildtest.GoProgram(t, "go1.23.0", "")}
	for name, c := range map[string]struct {
		top  []entry
		want []string
	}{
		"folders and neighbours":  {[]entry{{Name: "opt/"}, {Name: "opt/bin/"}, {Name: "opt/.wh.b"}, {Name: "opt/bin/ab"}}, []string{old}},
		"a whiteout":              {[]entry{{Name: "opt/bin/.wh.a"}}, nil},
		"a whiteout of a folder":  {[]entry{{Name: ".wh.opt"}}, nil},
		"an opaque folder":        {[]entry{{Name: "opt/.wh..wh..opq"}}, nil},
		"an opaque root":          {[]entry{{Name: ".wh..wh..opq"}}, nil},
		"a script":                {[]entry{{Name: "opt/bin/a", Content: "#!/bin/sh"}}, nil},
		"a folder for the file":   {[]entry{{Name: "opt/bin/a/"}}, nil},
		"a link for the folder":   {[]entry{{Name: "opt/bin", Link: "/bin"}}, nil},
		"a newer program":         {[]entry{newer}, []string{replaced}},
		"a late opaque whiteout":  {[]entry{newer, {Name: "opt/bin/.wh..wh..opq"}}, []string{replaced}},
		"the last of two entries": {[]entry{newer, {Name: "opt/bin/a"}}, nil},
		"a hard link":             {[]entry{newer, {Name: "z", Link: "opt/bin/a", HardLink: true}}, []string{replaced, "/z stdlib go1.23.0"}},
		"a hard link to a lower file that is then removed": {
			[]entry{{Name: "z", Link: "opt/bin/a", HardLink: true}, {Name: "opt/bin/.wh.a"}}, []string{"/z stdlib go1.22.1"},
		},
		"a hard link to the script that replaced it": {[]entry{{Name: "opt/bin/a"}, {Name: "z", Link: "opt/bin/a", HardLink: true}}, nil},
	} {
		t.Run(name, func(t *testing.T) { want(t, scan(t, base, buildtest.Tar(t, c.top...)), c.want...) })
	}
}

func TestGoModules(t *testing.T) {
	program := buildtest.GoProgram(t, "go1.22.1 X:boringcrypto", "mod\texample.com/main\t(devel)\t\n"+
		"dep\texample.com/forked\tv1.0.0\n=>\texample.org/fork\tv1.0.1\th1:AA==\n"+
		"dep\texample.com/local\tv2.0.0\n=>\t/home/me/local\t(devel)\t\n")
	want(t, scan(t, buildtest.Tar(t, entry{Name: "b", Content: buildtest.GoProgram(t, "go1.19", "path\texample.com/cmd/b\n")})),
		"/b stdlib go1.19", "/b example.com/cmd/b (devel)")
	encoder, err := zstd.NewWriter(nil)
	buildtest.Must(t, err)
	layer := buildtest.Tar(t, entry{Name: "a", Content: program})
	packed, skippable := string(encoder.EncodeAll([]byte(layer), nil)), "\x50\x2a\x4d\x18\x01\x00\x00\x00x"
	for _, blob := range []string{layer, buildtest.Gzip(t, layer), packed, skippable + packed} {
		image := scan(t, blob)
		want(t, image, "/a stdlib go1.22.1", "/a example.com/main (devel)", "/a example.org/fork v1.0.1", "/a example.com/local v2.0.0")
		if image.Files[0].Digest != digest.FromString(program) {
			t.Errorf("the program's digest is %s", image.Files[0].Digest)
		}
	}
}

func TestProgramsOfEverySize(t *testing.T) {
	program := buildtest.GoProgram(t, "go1.22.1", "")
	var entries []entry
	for i, size := range []int{smallProgram, smallProgram + 1, len(program)} {
		entries = append(entries, entry{Name: fmt.Sprint(i), Content: program + strings.Repeat("x", size-len(program))})
	}
	image := scan(t, buildtest.Tar(t, entries...))
	want(t, image, "/0 stdlib go1.22.1", "/1 stdlib go1.22.1", "/2 stdlib go1.22.1")
	for i, file := range image.Files {
		if file.Digest != digest.FromString(entries[i].Content) {
			t.Errorf("%s has the digest %s", file.Path, file.Digest)
		}
	}
}

func hostPackages(t testing.TB) (entries []entry) {
	files := map[string][]byte{
		"/usr/bin/a": []byte(buildtest.GoProgram(t, "go1.22.1", "")),
		"/usr/bin/c": []byte(buildtest.Program(t, elf.EM_X86_64, "")),
	}
	for _, p := range []packaging.Package{{Name: "a", Version: "1", Files: files}, {Name: "b", Version: "1", Release: "2", Files: files}} {
		data, err := p.Bytes()
		buildtest.Must(t, err)
		entries = append(entries, entry{Name: "packages/" + p.FileName(), Content: string(data)})
	}
	return entries
}

func TestProgramsInHostPackages(t *testing.T) {
	want(t, scan(t, buildtest.Tar(t, hostPackages(t)...)),
		"/packages/a_1_amd64.deb is a 1", "/usr/bin/a stdlib go1.22.1",
		"/packages/b-1-2.x86_64.rpm is b 0:1-2", "/usr/bin/a stdlib go1.22.1")
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	want(t, scan(t, buildtest.Tar(t,
		entry{Name: "a", Content: buildtest.Program(t, elf.EM_X86_64, "")},
		entry{Name: "b.jar", Content: "PK"},
		entry{Name: "c/x-1.dist-info/METADATA", Content: "Name: x"},
		entry{Name: "lib/apk/db/installed", Content: "no list"},
		entry{Name: "packages/x.rpm", Content: "no package"},
		entry{Name: "var/lib/dpkg/status", Link: "/elsewhere"},
		entry{Name: "var/lib/rpm/rpmdb.sqlite-wal", Content: "x"},
	), "no tar"),
		"/a: "+string(notGo), "/b.jar: Java archives", "/c/x-1.: Python packages", "/lib/ap: "+string(badDatabase),
		"/packag: "+string(badPackage), "/var/li: "+string(linkedDatabase), "/var/li: "+string(pendingChanges), "sha256:: "+string(badLayer))
}

func TestAFailedReadIsAnErrorAndIsNotRemembered(t *testing.T) {
	s, blob := newScanner(t), buildtest.Gzip(t, buildtest.Tar(t, entry{Name: "a", Content: buildtest.GoProgram(t, "go1.22.1", "")}))
	cut := errors.New("the connection was cut")
	broken := io.MultiReader(strings.NewReader(blob[:40]), iotest.ErrReader(cut))
	if err := s.Scan(t.Context(), oneBlob{content: broken}, describe(blob)); !errors.Is(err, cut) {
		t.Errorf("a cut connection gives %v", err)
	}
	// The last bytes lie behind the end of the tar stream.
	changed := strings.NewReader(blob[:len(blob)-1] + "x")
	if err := s.Scan(t.Context(), oneBlob{content: changed}, describe(blob)); !errors.Is(err, blobstore.ErrDamaged) {
		t.Errorf("a changed blob gives %v", err)
	}
	if s.knows(describe(blob).Digest) {
		t.Error("the cache has a result")
	}
}

func TestATapSavesTheScan(t *testing.T) {
	stream := buildtest.Tar(t, append(hostPackages(t), entry{Name: "a", Content: buildtest.GoProgram(t, "go1.22.1", "")})...)
	s, blob := newScanner(t), buildtest.Gzip(t, stream)
	for _, failure := range []error{errors.New("the disk is full"), nil} {
		w, done := s.Tap(t.Context(), ocispec.Descriptor{})
		_, err := io.WriteString(w, stream)
		buildtest.Must(t, err)
		done(describe(blob), failure)
		if known := s.knows(describe(blob).Digest); known != (failure == nil) {
			t.Errorf("after the failure %v, known is %t", failure, known)
		}
	}
	buildtest.Must(t, s.Scan(t.Context(), nil, describe(blob)))
	tapped, err := s.Image([]ocispec.Descriptor{describe(blob)})
	buildtest.Must(t, err)
	if diff := cmp.Diff(scan(t, blob), tapped); diff != "" {
		t.Errorf("-scanned +tapped:\n%s", diff)
	}
}
