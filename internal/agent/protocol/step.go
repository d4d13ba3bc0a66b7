package protocol

import (
	"cmp"
	"strings"
)

// HostStep is one change to a node. It has exactly one of the typed fields.
type HostStep struct {
	Name      string       `json:"name"`
	Directory *Directory   `json:"directory,omitempty"`
	File      *File        `json:"file,omitempty"`
	Account   *Account     `json:"account,omitempty"`
	Packages  *Packages    `json:"packages,omitempty"`
	CDI       *CDI         `json:"cdi,omitempty"`
	Runtime   *RuntimeStep `json:"runtime,omitempty"`
}

// Directory is a folder to make, if absent.
type Directory struct {
	Path string `json:"path"`
	// Mode holds Unix permission bits, with setuid, setgid and sticky.
	Mode uint32 `json:"mode"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
}

// File is a small file to write, if absent.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
	// Mode holds Unix permission bits, with setuid, setgid and sticky.
	Mode uint32 `json:"mode"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
}

// Account is a user that cannot log in, and a group of the same name.
type Account struct {
	Name string `json:"name"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	Home string `json:"home,omitempty"`
}

// Packages are system packages to install, from Files or from Repositories.
// Both list every system; the node picks its own.
type Packages struct {
	// Names lists the packages that the node must end up with.
	Names []string `json:"names"`
	// Version is the upstream version to take from a repository. Empty accepts
	// any that is installed, and otherwise takes the newest.
	Version string `json:"version,omitempty"`
	// Files holds the named packages and their dependencies.
	Files        []PackageFile `json:"files,omitempty"`
	Repositories []Repository  `json:"repositories,omitempty"`
	// Preserve lists files and folders that the packages' scripts must not change.
	Preserve []string `json:"preserve,omitempty"`
}

// PackageFile is a .deb or .rpm file in the agent's own container.
type PackageFile struct {
	System string `json:"system"`
	// Arch is amd64 or arm64.
	Arch    string `json:"arch"`
	Name    string `json:"name"`
	Version string `json:"version"`
	Path    string `json:"path"`
	// SHA256 is the file's checksum, in hex.
	SHA256 string `json:"sha256"`
}

// Machine returns the name that the kernel and rpm give an architecture, such as x86_64 for amd64.
func Machine(arch string) string {
	return cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch], arch)
}

// Repository is a signed package repository: apt if it has Suites, else yum.
type Repository struct {
	System     string   `json:"system"`
	URL        string   `json:"url"`
	Suites     []string `json:"suites,omitempty"`
	Components []string `json:"components,omitempty"`
	// Key is the URL of the signing key, or its absolute path on the node.
	Key string `json:"key"`
	// KeySHA256 pins the key file. A plain-HTTP Key needs it.
	KeySHA256 string `json:"keySHA256,omitempty"`
	// SignedIndex says that the key signs a yum repository's index, and not its packages.
	SignedIndex bool `json:"signedIndex,omitempty"`
}

// IsFlat reports whether an apt suite is a folder that holds its indexes itself, with no dists and no components.
func IsFlat(suite string) bool { return strings.HasSuffix(suite, "/") }
