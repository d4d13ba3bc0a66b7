package catalog

import (
	"debug/elf"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

const onePackage = "Package: a\nVersion: 1\n"

func TestOnlyAPackagesOwnProgramsAreLeftOut(t *testing.T) {
	program := buildtest.Program(t, elf.EM_X86_64, "")
	for name, list := range map[string]entry{
		"dpkg":       {Name: "var/lib/dpkg/info/a:amd64.list", Content: "/.\n/bin\n/bin/bash\n"},
		"distroless": {Name: "var/lib/dpkg/status.d/a.md5sums", Content: "00  usr/bin/bash\n"},
		"apk":        {Name: "lib/apk/db/installed", Content: "P:a\nV:1\nF:etc\nR:vendor\nF:bin\nR:bash\n"},
		"rpm":        {Name: "var/lib/rpm/Packages.db", Content: string(realDatabase(t, "sle15-bci/Packages.db"))},
	} {
		layer := buildtest.Tar(t, entry{Name: "usr/bin/bash", Content: program}, entry{Name: "usr/bin/vendor", Content: program},
			entry{Name: "var/lib/dpkg/status", Content: onePackage}, list)
		var unread []string
		for _, file := range scan(t, layer).Files {
			if file.Unread != "" || file.Owned != nil {
				unread = append(unread, file.Path)
			}
		}
		if got := strings.Join(unread, " "); got != "/usr/bin/vendor" {
			t.Errorf("%s: not read: %s", name, got)
		}
	}
	withoutStatus := buildtest.Tar(t, entry{Name: "a", Content: program}, entry{Name: "var/lib/dpkg/info/a.list", Content: "/a\n"})
	want(t, scan(t, withoutStatus), "/a: "+string(notGo))
}

func TestARemovedDatabaseIsNamed(t *testing.T) {
	base := buildtest.Tar(t, entry{Name: "var/lib/dpkg/status", Content: onePackage},
		entry{Name: "var/lib/dpkg/status-old", Link: "var/lib/dpkg/status", HardLink: true})
	const lost = "/var/li: " + string(lostDatabase)
	for name, c := range map[string]struct {
		top  []entry
		want string
	}{
		"removed": {[]entry{{Name: "var/lib/.wh.dpkg"}}, lost},
		"emptied": {[]entry{{Name: "var/lib/dpkg/status"}}, lost},
		"damaged": {[]entry{{Name: "var/lib/dpkg/status", Content: "x"}}, "/var/li: " + string(badDatabase)},
		"updated": {[]entry{{Name: "var/lib/dpkg/status", Content: "Package: a\nVersion: 2\n"}}, "/var/lib/dpkg/status a 2"},
		"moved": {
			[]entry{{Name: "var/lib/dpkg/.wh.status"}, {Name: "var/lib/dpkg/status.d/a", Content: onePackage}},
			"/var/lib/dpkg/status.d/a a 1",
		},
	} {
		t.Run(name, func(t *testing.T) { want(t, scan(t, base, buildtest.Tar(t, c.top...)), c.want) })
	}
}

func TestADamagedListIsNamed(t *testing.T) {
	for name, file := range map[string]File{
		"a lost empty line": readDpkg(strings.NewReader(onePackage + "\x00\x00\nPackage: b\nVersion: 2\n")),
		"a cut dpkg list":   readDpkg(strings.NewReader(onePackage + "\nPackage: b")),
		"a cut apk list":    readAPK(strings.NewReader("P:a\nV:1\n\nP:b")),
	} {
		if file.Unread != badDatabase || len(file.Installed) != 2 || file.Installed[0].Version != "1" {
			t.Errorf("%s: got %+v", name, file)
		}
	}
}

func TestUnfinishedChangesAreNamed(t *testing.T) {
	for _, name := range []string{"var/lib/rpm/rpmdb.sqlite-journal", "var/lib/dpkg/updates/0001"} {
		want(t, scan(t, buildtest.Tar(t, entry{Name: name, Content: "x"})), "/var/li: "+string(pendingChanges))
	}
}

func TestNamesThatAreNotUTF8StayApart(t *testing.T) {
	program := buildtest.GoProgram(t, "go1.22.1", "")
	base := buildtest.Tar(t, entry{Name: "\xb2/a", Content: program}, entry{Name: "\xb3/é", Content: program})
	want(t, scan(t, base, buildtest.Tar(t, entry{Name: ".wh.\xb2"})), `/\xb3/é stdlib go1.22.1`)
}
