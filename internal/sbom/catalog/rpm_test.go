package catalog

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

// realDatabase returns one of the databases that go-rpmdb's authors took from real images.
func realDatabase(t *testing.T, name string) []byte {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/knqyf263/go-rpmdb").Output()
	buildtest.Must(t, err)
	data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "pkg/testdata", name))
	buildtest.Must(t, err)
	return data
}

func TestEachKindOfRPMDatabase(t *testing.T) {
	for name, c := range map[string]struct {
		dir   string
		count int
		one   string
	}{
		"cbl-mariner-2.0/rpmdb.sqlite": {"var/lib/rpm/", 129, "libgcc 11.2.0-1.cm2 x86_64 gcc-11.2.0-1.cm2.src.rpm"},
		"libuuid/Packages":             {"var/lib/rpm/", 1, "libuuid 2.32.1-42.el8_8 x86_64 util-linux-2.32.1-42.el8_8.src.rpm"},
		"sle15-bci/Packages.db":        {"usr/lib/sysimage/rpm/", 35, "glibc 2.31-9.3.2 x86_64 glibc-2.31-9.3.2.src.rpm"},
	} {
		p := c.dir + path.Base(name)
		lines := summary(scan(t, buildtest.Tar(t, entry{Name: p, Content: string(realDatabase(t, name))})).Files)
		if len(lines) != c.count || !slices.Contains(lines, "/"+p+" "+c.one) {
			t.Errorf("%s has %d lines:\n%s", name, len(lines), strings.Join(lines, "\n"))
		}
	}
}

func TestDamagedRPMDatabasesAreNoted(t *testing.T) {
	// change returns a Berkeley database in which each page of the given type has another value at offset.
	change := func(pageType byte, offset int, value func(page int) uint32) string {
		const pageSize, typeOffset = 4096, 25
		db := realDatabase(t, "libuuid/Packages")
		for at := 0; at < len(db); at += pageSize {
			if db[at+typeOffset] == pageType {
				binary.LittleEndian.PutUint32(db[at+offset:], value(at/pageSize))
			}
		}
		return string(db)
	}
	const overflowPage, nextPage, hashPage, entryCount = 7, 16, 13, 20
	for name, e := range map[string]entry{
		"pages in a circle": {Name: rpmBerkeley, Content: change(overflowPage, nextPage, func(page int) uint32 { return uint32(page) })},
		"too many entries":  {Name: rpmBerkeley, Content: change(hashPage, entryCount, func(int) uint32 { return 0x7ffe })},
		"a cut file":        {Name: rpmSQLite, Content: string(realDatabase(t, "cbl-mariner-2.0/rpmdb.sqlite")[:10_000])},
		"another file":      {Name: rpmNDB, Content: "text"},
	} {
		t.Run(name, func(t *testing.T) {
			e.Name = "var/lib/rpm/" + e.Name
			want(t, scan(t, buildtest.Tar(t, e)), "/var/li: "+string(badDatabase))
		})
	}
}
