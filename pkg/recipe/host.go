package recipe

import (
	"errors"
	"fmt"
	"math"
)

// HostStep is one change to a node. It has exactly one of the typed fields.
// Its strings may use values, but not facts: the survey checks it before facts are known.
type HostStep struct {
	// Name identifies the step in reports and in the node's journal.
	Name string `json:"name" scope:"literal"`
	// When selects the nodes.
	When Condition `json:"when,omitempty" scope:"node"`
	// Skip leaves nodes out, with a reason.
	Skip []Skip `json:"skip,omitempty" scope:"node"`
	// Directory makes a folder, if absent.
	Directory *HostDirectory `json:"directory,omitempty" scope:"install"`
	// File writes a file, if absent.
	File *HostFile `json:"file,omitempty" scope:"install"`
	// Account adds a user and its group, if absent.
	Account *HostAccount `json:"account,omitempty" scope:"install"`
	// Packages installs system packages.
	Packages *HostPackages `json:"packages,omitempty" scope:"install"`
	// CDI keeps a Container Device Interface spec up to date.
	CDI *HostCDI `json:"cdi,omitempty" scope:"install"`
	// Runtime adds a handler to the container runtime, or turns its CDI on.
	Runtime *HostRuntime `json:"runtime,omitempty" scope:"install" since:"2"`
}

// Mode is a file mode, which a recipe always writes in octal.
type Mode uint32

// HostDirectory is a folder on a node.
type HostDirectory struct {
	// Path is absolute.
	Path string `json:"path"`
	// Mode defaults to 0755.
	Mode Mode `json:"mode,omitempty"`
	// UID is the owner; the default is root.
	UID int `json:"uid,omitempty"`
	// GID is the group; the default is root.
	GID int `json:"gid,omitempty"`
}

// HostFile is a small text file on a node.
type HostFile struct {
	// Path is absolute.
	Path string `json:"path"`
	// Content is the file's text.
	Content string `json:"content,omitempty"`
	// Mode defaults to 0644.
	Mode Mode `json:"mode,omitempty"`
	// UID is the owner; the default is root.
	UID int `json:"uid,omitempty"`
	// GID is the group; the default is root.
	GID int `json:"gid,omitempty"`
}

// HostAccount is a user that cannot log in, and a group of the same name.
type HostAccount struct {
	// Name is the user's and the group's name.
	Name string `json:"name"`
	// UID is the user id. A conflict with an existing id is reported, and no id is changed.
	UID int `json:"uid"`
	// GID is the group id.
	GID int `json:"gid"`
	// Home is a home folder to make.
	Home string `json:"home,omitempty"`
}

func (s *HostStep) validate() error {
	var kind error
	if countSet(s.Directory != nil, s.File != nil, s.Account != nil, s.Packages != nil, s.CDI != nil, s.Runtime != nil) != 1 {
		kind = errors.New("give exactly one of directory, file, account, packages, cdi and runtime")
	}
	return errors.Join(kind, atKey("name", checkName(s.Name, 63)))
}

func (d *HostDirectory) validate() error { return atKey("path", checkAbsolute(d.Path)) }

func (f *HostFile) validate() error { return atKey("path", checkAbsolute(f.Path)) }

func (a *HostAccount) validate() error {
	return errors.Join(atKey("home", checkAbsolute(a.Home)), atKey("uid", checkNotRoot(a.UID)), atKey("gid", checkNotRoot(a.GID)))
}

// checkNotRoot refuses the id 0. The decoder has refused all others that are out of range.
func checkNotRoot(id int) error {
	if id == 0 {
		return fmt.Errorf("0 is not between 1 and %d", math.MaxInt32)
	}
	return nil
}
