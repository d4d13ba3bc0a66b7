package blobstore

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeParts writes the parts that are not empty and, if listed is given, the list of its checksums.
func writeParts(t *testing.T, contents, listed []string) (archive string) {
	archive = filepath.Join(t.TempDir(), "a.tar")
	for i, content := range contents {
		if content != "" {
			must(t, os.WriteFile(partPath(archive, i), []byte(content), fileMode))
		}
	}
	var list string
	for i, content := range listed {
		list += digest.FromString(content).Encoded() + "  " + partPath("a.tar", i) + "\r\n"
	}
	if listed != nil {
		must(t, os.WriteFile(archive+sumsSuffix, []byte(list), fileMode))
	}
	return archive
}

func TestFindParts(t *testing.T) {
	whole := []string{"abcd", "efgh", "ij"}
	for name, c := range map[string]struct {
		contents, listed []string
		want             string
	}{
		"whole, with a list":     {whole, whole, "abcdefghij"},
		"whole, with none":       {whole, nil, "abcdefghij"},
		"a part beyond the list": {whole, whole[:2], "abcdefgh"},
		"no part":                {nil, nil, "not found: there is no such file"},
		"a gap":                  {[]string{"abcd", "", "ij"}, nil, "a.tar.002 is missing; copy that again, next to the other parts"},
		"no last part":           {whole[:2], whole, "a.tar.003 is missing; copy that again, next to the other parts"},
		"a short part":           {[]string{"a", "efgh", "ij"}, whole, "a.tar.001 has 1 of 4 bytes; copy that again, next to the other parts"},
		"a long part":            {[]string{"abcd", "efgh!", "ij"}, whole, "the checksum fails for a.tar.002: copy that again"},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := findParts(writeParts(t, c.contents, c.listed))
			if err != nil {
				if !strings.HasSuffix(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
				return
			}
			at := p.at(0, os.O_RDONLY)
			defer at.Close()
			if got, err := io.ReadAll(at); string(got) != c.want {
				t.Errorf("got %q, %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestOnlyDamagedPartsInTheRangeAreNamed(t *testing.T) {
	whole, damaged := []string{"abcd", "efgh", "ij"}, []string{"abcd", "eXgh", "ij"}
	for _, c := range []struct {
		listed         []string
		offset, length int64
		want           string
	}{
		{whole, 0, 4, ""},
		{whole, 8, 2, ""},
		{whole, 3, 2, "; the checksum fails for a.tar.002: copy that again"},
		{nil, 4, 4, "; it is in a.tar.002"},
		{nil, 7, 2, "; it is in a.tar.002, a.tar.003"},
	} {
		p, err := findParts(writeParts(t, damaged, c.listed))
		must(t, err)
		if got := p.nameDamagedParts(c.offset, c.length); got != c.want {
			t.Errorf("%d bytes from %d: got %q, want %q", c.length, c.offset, got, c.want)
		}
	}
}

func TestPartNumber(t *testing.T) {
	for suffix, want := range map[string]int{".001": 1, ".999": 999, ".000": 0, ".1": 0, ".1000": 0, ".+01": 0, "001": 0, ".sha256": 0} {
		if got := partNumber(suffix); got != want {
			t.Errorf("%q gives %d, want %d", suffix, got, want)
		}
	}
}
