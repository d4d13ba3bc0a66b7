package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

type entry = buildtest.Entry

type memoryFile struct{ *strings.Reader }

func (memoryFile) Close() error { return nil }

func open(content string) (*Archive, error) {
	return Open(func() (File, error) { return memoryFile{strings.NewReader(content)}, nil }, int64(len(content)))
}

func read(e Entry) (string, error) {
	r, err := e.Open()
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

func bothFormats(t testing.TB, entries ...entry) []string {
	return []string{buildtest.Zip(t, entries...), buildtest.Tar(t, entries...)}
}

func TestLookup(t *testing.T) {
	for _, content := range bothFormats(t,
		entry{Name: "./lib/x.so.1", Content: "old"}, entry{Name: "lib/x.so.1", Content: "new"}, entry{Name: "bin/x", Link: "../lib/x.so.1"},
		entry{Name: "loop", Link: "loop"}, entry{Name: "host", Link: "/lib/x.so.1"},
	) {
		a, err := open(content)
		buildtest.Must(t, err)
		e, _ := a.Lookup("bin/x")
		if got, err := read(e); got != "new" {
			t.Errorf("bin/x holds %q, %v", got, err)
		}
		if e, _ := a.Lookup("lib"); e.Type != fs.ModeDir {
			t.Errorf("the folder that the archive leaves out is %v", e)
		}
		for _, name := range []string{"loop", "host", "absent"} {
			if e, ok := a.Lookup(name); ok {
				t.Errorf("%s leads to %v", name, e)
			}
		}
	}
}

func TestWindowsZip(t *testing.T) {
	a, err := open(buildtest.Zip(t, entry{Name: `bin\x`, Content: "x"}))
	buildtest.Must(t, err)
	if _, ok := a.Lookup("bin/x"); !ok {
		t.Errorf("the archive has %v", a.Entries())
	}
	_, err = open(buildtest.Zip(t, entry{Name: `..\x`}))
	buildtest.WantError(t, err, "leads outside")
}

func TestHardLinksAndDevices(t *testing.T) {
	var out bytes.Buffer
	out.WriteString(buildtest.Tar(t, entry{Name: "a", Content: "text"})[:1024])
	w := tar.NewWriter(&out)
	buildtest.Must(t, w.WriteHeader(&tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "./a"}))
	buildtest.Must(t, w.WriteHeader(&tar.Header{Name: "null", Typeflag: tar.TypeChar}))
	a, err := open(out.String())
	buildtest.Must(t, err)
	if got, err := read(a.Entries()[1]); got != "text" || a.Entries()[2].Type != fs.ModeIrregular {
		t.Errorf("b holds %q, %v; the entries are %v", got, err, a.Entries())
	}
	buildtest.Must(t, w.WriteHeader(&tar.Header{Name: "c", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}))
	_, err = open(out.String())
	buildtest.WantError(t, err, `"c" is a hard link to "/etc/shadow", which is not in the archive`)
}

func TestClimbingEntriesAreRefused(t *testing.T) {
	for want, entries := range map[string][]entry{
		`"../x" leads outside`:       {{Name: "../x"}},
		`"a/../../x" leads outside`:  {{Name: "a/../../x"}},
		`"/etc/x" leads outside`:     {{Name: "/etc/x"}},
		`"a/x" is a link to "../.."`: {{Name: "a/x", Link: "../.."}},
		`"a" replaces a folder`:      {{Name: "a/x"}, {Name: "a", Link: "/etc"}},
		`"a/x" is under "a"`:         {{Name: "a", Link: "/etc"}, {Name: "a/x"}},
	} {
		for _, content := range bothFormats(t, entries...) {
			_, err := open(content)
			buildtest.WantError(t, err, want)
		}
	}
}

func TestBombsAreRefused(t *testing.T) {
	declaring := func(size uint64, copies int) string {
		var out bytes.Buffer
		z := zip.NewWriter(&out)
		for i := range copies {
			w, err := z.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i), UncompressedSize64: size, CompressedSize64: 9})
			buildtest.Must(t, err)
			_, err = io.WriteString(w, "123456789")
			buildtest.Must(t, err)
		}
		buildtest.Must(t, z.Close())
		return out.String()
	}
	for _, content := range []string{declaring(1<<63, 2), declaring(1<<20, 100)} {
		_, err := open(content)
		buildtest.WantError(t, err, "expand past the limit")
	}

	a, err := open(declaring(3, 1))
	buildtest.Must(t, err)
	if got, err := read(a.Entries()[0]); err == nil {
		t.Errorf("an entry that understates its size gave %q", got)
	}

	bomb := strings.Repeat(buildtest.Gzip(t, strings.Repeat("\x00", 4<<20)), 100)
	buildtest.WantError(t, Gunzip(t.Context(), io.Discard, strings.NewReader(bomb), int64(len(bomb))), "expand past the limit")
}

func TestCutArchives(t *testing.T) {
	for _, content := range bothFormats(t, entry{Name: "a", Content: strings.Repeat("text", 1000)}) {
		_, err := open(content[:len(content)/2])
		buildtest.WantError(t, err, "damaged or cut short")
	}
}

// checkOpen holds of any input: what is listed stays under the root, and is no longer than it says.
func checkOpen(t *testing.T, content string) {
	t.Helper()
	a, err := open(content)
	if err != nil {
		return
	}
	for _, e := range a.Entries() {
		if strings.HasPrefix(e.Name+"/", "../") || strings.HasPrefix(e.Name, "/") {
			t.Fatalf("entry %q was let through", e.Name)
		}
		if e.Type == 0 {
			if got, err := read(e); err == nil && int64(len(got)) > e.Size {
				t.Fatalf("entry %q has %d bytes, not %d", e.Name, len(got), e.Size)
			}
		}
	}
}

func samples(t testing.TB) []string {
	return bothFormats(t, entry{Name: "a/"}, entry{Name: "a/b", Content: "text"}, entry{Name: "c", Link: "a/b"})
}

func TestDamagedArchives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, content := range samples(t) {
		for range 500 {
			damaged := []byte(content)
			damaged[random.IntN(len(damaged))] = "./\\\x00\xff"[random.IntN(5)]
			checkOpen(t, string(damaged))
		}
	}
}

func FuzzOpen(f *testing.F) {
	for _, content := range samples(f) {
		f.Add(content)
	}
	f.Fuzz(checkOpen)
}
