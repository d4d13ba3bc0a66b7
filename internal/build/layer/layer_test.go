package layer

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

type entry = buildtest.Entry

func readBase(t *testing.T, tars ...string) (*Tree, error) {
	t.Helper()
	var layers []Layer
	for _, content := range tars {
		layers = append(layers, Layer{Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }})
	}
	return ReadBase(t.Context(), layers)
}

func TestWhiteoutsRemoveOnlyWhatIsBelow(t *testing.T) {
	tree, err := readBase(t,
		buildtest.Tar(t, entry{Name: "a/old"}, entry{Name: "a/sub/old"}, entry{Name: "b/old"}, entry{Name: "kept"}),
		buildtest.Tar(t, entry{Name: "a/sub/new"}, entry{Name: "a/.wh..wh..opq"}, entry{Name: ".wh.b"}, entry{Name: "c"}, entry{Name: ".wh.c"}))
	buildtest.Must(t, err)
	for name, want := range map[string]bool{"/a/old": false, "/a/sub/old": false, "/a/sub/new": true, "/b": false, "/c": true, "/kept": true} {
		if got := tree.lookup(name) != nil; got != want {
			t.Errorf("%s exists: %t", name, got)
		}
	}
}

// checkLayerOn holds whatever the base: each entry of the new layer has a clean path, under a folder that came before it.
func checkLayerOn(t *testing.T, base, to string) {
	t.Helper()
	tree, err := readBase(t, base)
	if err != nil || tree.AddText(to, Owner{}, "text") != nil || tree.AddUser(User{Name: "u", UID: 7, GID: 7, Home: "/a/u"}) != nil {
		return
	}
	var out bytes.Buffer
	if _, err := tree.Write(t.Context(), &out, "amd64"); err != nil {
		return
	}
	folders := map[string]bool{".": true}
	for r := tar.NewReader(&out); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		buildtest.Must(t, err)
		name := strings.TrimSuffix(h.Name, "/")
		if !fs.ValidPath(strings.ToValidUTF8(name, "?")) || !folders[path.Dir(name)] || strings.Contains("/"+name, "/"+whiteout) {
			t.Fatalf("%q gave the entry %q", to, h.Name)
		}
		folders[name] = h.Typeflag == tar.TypeDir
	}
}

func TestLayersOnTangledBases(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "b", "etc", "passwd", "..", ".wh.a"}[random.IntN(6)]
		}
		return strings.Join(parts, "/")
	}
	for range 1000 {
		entries := []entry{{Name: pick() + "/"}, {Name: pick(), Link: pick()}, {Name: pick(), Link: "/" + pick()}, {Name: pick()}}
		random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		checkLayerOn(t, buildtest.Tar(t, entries...), "/"+pick())
	}
}

func FuzzLayer(f *testing.F) {
	f.Add("a", "../b", "root:x:0:0::/:/bin/sh\n", "/a/b")
	f.Fuzz(func(t *testing.T, name, link, passwd, to string) {
		if link == "" || name == "" || strings.HasSuffix(name, "/") || strings.Contains(name+link, "\x00") {
			return // no tar has such a link
		}
		checkLayerOn(t, buildtest.Tar(t, entry{Name: "etc/passwd", Content: passwd}, entry{Name: name, Link: link}), to)
	})
}

func TestCodeForACardIsNoProgram(t *testing.T) {
	if p := identify([]byte(buildtest.Program(t, elf.EM_AMDGPU, ""))); p != (program{}) {
		t.Errorf("got %+v", p)
	}
}

func FuzzIdentify(f *testing.F) {
	f.Add([]byte(buildtest.Program(f, elf.EM_AARCH64, "/lib/ld.so")))
	f.Add([]byte("MZ" + strings.Repeat("\xff", 100)))
	f.Fuzz(func(t *testing.T, head []byte) {
		if p := identify(head); !bytes.Contains(head, []byte(p.loader)) {
			t.Errorf("the loader %q is not in the file", p.loader)
		}
	})
}
