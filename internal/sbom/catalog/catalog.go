// Package catalog finds the software in image layers: the packages that dpkg, rpm and apk
// have installed, and the modules of Go programs.
//
// The result depends only on a layer's bytes. A layer is untrusted: what is damaged or passes
// a limit becomes a note in the result. Only a failure of the disk or the network is an error.
package catalog

import (
	"strings"

	"github.com/opencontainers/go-digest"
)

// Limits on one layer. maxFound also bounds one image.
const (
	maxEntries = 2_000_000
	maxPath    = 4096
	// maxFile bounds a program, a package file or an RPM database, each of which is copied to a scratch file.
	maxFile = 1 << 30
	// maxList bounds a list of packages in text form.
	maxList = 64 << 20
	// maxField bounds a name, a version or another field of a package.
	maxField = 512
	// maxFound bounds the memory for what was found. It is enough for about 50,000 packages.
	maxFound = 16 << 20
)

// The types of a [Package], which are those of package URLs.
const (
	Deb    = "deb"
	RPM    = "rpm"
	APK    = "apk"
	Module = "golang"
)

// Package is a system package or a Go module.
type Package struct {
	Type, Name, Version string
	Arch                string `json:",omitempty"`
	// Source names the source package as scanners expect it: NAME or NAME@VERSION, and for RPM the file's name.
	Source string `json:",omitempty"`
	// Stream is the module stream of an RPM package.
	Stream  string `json:",omitempty"`
	License string `json:",omitempty"`
	// Sum is a Go module's checksum, as go.sum has it.
	Sum string `json:",omitempty"`
}

// System is what os-release says.
type System struct{ ID, Version, Name string }

// File is a file that says something about the software in an image.
type File struct {
	Path string
	// Installed is set for a package database.
	Installed []Package `json:",omitempty"`
	// System is set for os-release.
	System *System `json:",omitempty"`
	// Digest and Modules are set for a Go program. The standard library is one of the modules.
	Digest  digest.Digest `json:",omitempty"`
	Modules []Package     `json:",omitempty"`
	// Package and Programs are set for a package file.
	Package  *Package `json:",omitempty"`
	Programs []File   `json:",omitempty"`
	// Owned is set for a file that says what packages have installed. It is dropped once its layer has been read.
	Owned ownedPaths `json:",omitempty"`
	// Link is set for a hard link to a file of a lower layer. [Scanner.Image] puts that file in its place.
	Link string `json:",omitempty"`
	// Unread says why the file was not read.
	Unread Reason `json:",omitempty"`
}

// Reason says what could not be read. It never quotes an error, since an error may name a local path.
type Reason string

const (
	notGo          Reason = "programs and libraries that have no Go module list and belong to no known package"
	tooLarge       Reason = "files that exceed the size limit"
	badDatabase    Reason = "package databases that are damaged or exceed a limit"
	lostDatabase   Reason = "package databases that a later layer removes, although their packages may still be installed"
	linkedDatabase Reason = "package databases that are links"
	pendingChanges Reason = "changes that the package manager has not yet written to its database"
	badPackage     Reason = "the content of package files that are damaged or exceed a limit"
	badLayer       Reason = "the rest of layers that are damaged, are not tar files or exceed a limit"
)

// overhead is about the memory that a file or a package takes beside its text.
const overhead = 200

// weight estimates the memory that the file takes.
func (f File) weight() int {
	total := overhead + len(f.Path) + len(f.Link)
	for _, list := range [][]Package{f.Installed, f.Modules} {
		for _, p := range list {
			total += p.weight()
		}
	}
	for _, program := range f.Programs {
		total += program.weight()
	}
	return total
}

func (p Package) weight() int {
	return overhead + len(p.Name) + len(p.Version) + len(p.Arch) + len(p.Source) + len(p.Stream) + len(p.License) + len(p.Sum)
}

// packageList collects packages up to the limits.
type packageList struct {
	packages []Package
	weight   int
}

// add reports whether the package is within the limits. A long license is cut, since it does not identify the package.
func (l *packageList) add(p Package) bool {
	p.License = strings.Clone(p.License[:min(len(p.License), maxField)])
	l.weight += p.weight()
	longest := max(len(p.Name), len(p.Version), len(p.Arch), len(p.Source), len(p.Stream), len(p.Sum))
	if p.Name == "" || longest > maxField || l.weight > maxFound-overhead-maxPath {
		return false
	}
	l.packages = append(l.packages, p)
	return true
}
