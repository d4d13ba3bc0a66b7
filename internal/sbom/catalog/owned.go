package catalog

import (
	"bufio"
	"io"
	"path"
	"strings"
)

// ownedPaths holds the paths that packages have installed, each as an [ownedKey].
// A list that is cut short or damaged only makes more programs count as unread.
type ownedPaths []uint64

// ownedKey leaves out /usr, since a package may name /bin/sh where /bin is a link to /usr/bin.
func ownedKey(p string) uint64 { return cover(strings.TrimPrefix(p, "/usr")) }

func (o *ownedPaths) add(name string) {
	if len(*o) < maxEntries {
		*o = append(*o, ownedKey(entryPath(name)))
	}
}

// isDpkgFileList reports whether p lists the files of one package. A distroless image has only their checksums.
func isDpkgFileList(p string) bool {
	dir, ext := path.Dir(p), path.Ext(p)
	return dir == "/var/lib/dpkg/info" && ext == ".list" || dir == "/var/lib/dpkg/status.d" && ext == ".md5sums"
}

// readDpkgFileList reads lines that are a path, or a checksum and a relative path.
func readDpkgFileList(r io.Reader) (owned ownedPaths) {
	for lines := bufio.NewScanner(io.LimitReader(r, maxList)); lines.Scan(); {
		name := lines.Text()
		if !strings.HasPrefix(name, "/") {
			_, name, _ = strings.Cut(name, "  ")
		}
		owned.add(name)
	}
	return owned
}
