package catalog

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/expansion"
)

func TestListsThatPassALimitAreCut(t *testing.T) {
	var many strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&many, "Package: p%d\nVersion: 1\n\n", i)
	}
	for name, list := range map[string]string{
		"many packages": many.String(),
		"a long name":   "Package: a\nVersion: 1\n\nVersion: 1\nPackage: " + strings.Repeat("x", maxField+1),
		"a long line":   "Package: a\nVersion: 1\n\nDepends: " + strings.Repeat("x", maxLine),
	} {
		if file := readDpkg(strings.NewReader(list)); file.Unread != badDatabase || len(file.Installed) == 0 || file.weight() > maxFound {
			t.Errorf("%s: got %d packages and the note %q", name, len(file.Installed), file.Unread)
		}
	}
}

func TestALayerThatExpandsIsLeftAtOnce(t *testing.T) {
	var layer bytes.Buffer
	buildtest.Must(t, tar.NewWriter(&layer).WriteHeader(&tar.Header{Name: "zeros", Size: 1 << 40}))
	limit := expansion.NewLimit(1000, expansion.Large)
	found, err := readLayer(t.Context(), io.MultiReader(&layer, rand.NewChaCha8([32]byte{})), limit, nil)
	if err != nil || !found.Broken || limit.Used() > bufferSize {
		t.Errorf("got %+v and %v after %d bytes", found, err, limit.Used())
	}
}

func TestDamagedFilesNeverFailAScan(t *testing.T) {
	files := append(hostPackages(t), entry{Name: "a", Content: buildtest.GoProgram(t, "go1.22.1", "dep\texample.com/a\tv1.0.0\n")})
	random := rand.New(rand.NewPCG(1, 2))
	var entries []entry
	for i := range 300 {
		e := files[i%len(files)]
		content := []byte(e.Content)
		for range 1 + random.IntN(3) {
			content[4+random.IntN(len(content)-4)] = byte(random.UintN(256))
		}
		entries = append(entries, entry{Name: fmt.Sprintf("packages/%d/%s", i, e.Name), Content: string(content)})
	}
	found := scan(t, buildtest.Tar(t, entries...)).Files
	silent := func(f File) bool { return f.Unread == "" && f.Package == nil && f.Modules == nil }
	if len(found) != len(entries) || slices.ContainsFunc(found, silent) {
		t.Errorf("%d of %d files are listed, or one has neither a result nor a note", len(found), len(entries))
	}
}

func TestAFullDiskIsAnError(t *testing.T) {
	large := buildtest.GoProgram(t, "go1.22.1", "") + strings.Repeat("\x00", smallProgram)
	layer := strings.NewReader(buildtest.Tar(t, entry{Name: "a", Content: large}))
	_, err := readLayer(t.Context(), layer, expansion.NewLimit(0, expansion.Large), func() (string, error) { return "", os.ErrPermission })
	buildtest.WantError(t, err, os.ErrPermission.Error())
}
