// Package journal stores what the agent has changed on a node, and for whom.
//
// An entry is written before its change is made, so no change is ever missing
// from the journal. What has no entry is not ours. The format is a promise to
// nodes in the field: any change to it takes a new [Version].
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// Version is the newest version of the journal's format. A journal with no [Runtime] is written as version 1, so that
// the agents of earlier bundles can still read it.
const Version = 2

// Places on the node.
const (
	// Dir holds the agent's state. Only root can enter it.
	Dir = "/var/lib/kubectl-accel"
	// ScratchDir holds files for the length of one task.
	ScratchDir = Dir + "/scratch"
	file       = Dir + "/journal.json"
)

// Journal is a node's record.
type Journal struct {
	Version int `json:"version"`
	// Entries are in the order in which they were made.
	Entries []*Entry `json:"entries,omitempty"`
	// Guard is set while a package's scripts may be running.
	Guard *Guard `json:"guard,omitempty"`
	// Runtimes came with version 2.
	Runtimes []Runtime `json:"runtimes,omitempty"`

	host *host.Host
	lock *os.File
}

// Kind is the kind of thing that an entry is about.
type Kind string

// The kinds.
const (
	Directory Kind = "directory"
	File      Kind = "file"
	Group     Kind = "group"
	User      Kind = "user"
	Deb       Kind = "deb"
	RPM       Kind = "rpm"
	// Unit records that a systemd unit was enabled. The unit's file has an entry of its own.
	Unit Kind = "unit"
)

// Entry is one thing that the agent made or replaced.
type Entry struct {
	Kind Kind `json:"kind"`
	// Name is a path free of symbolic links, or the name of an account, package or unit.
	Name string `json:"name"`
	// Claims lists who needs the thing. It is undone with the last of them.
	Claims []Claim `json:"claims"`
	// Pending says that the thing is about to be made, or was when the agent died.
	Pending bool `json:"pending,omitempty"`

	// Content is the fingerprint of a file as the agent left it.
	Content string `json:"content,omitempty"`
	// NextContent is the fingerprint that a file is about to get.
	NextContent string `json:"nextContent,omitempty"`
	// Original is what stood in a file's place before the agent first changed it.
	Original *Backup `json:"original,omitempty"`
	// ID is a user's or a group's number.
	ID int `json:"id,omitempty"`
	// GID is the number of a user's group.
	GID int `json:"gid,omitempty"`
	// Preserve lists the paths that a package's scripts must not change.
	Preserve []string `json:"preserve,omitempty"`
	// HadSettings says that dpkg still held the settings of an earlier install of the package, which a purge must leave.
	HadSettings bool `json:"hadSettings,omitempty"`
}

// Claim records that a step of a bundle needs an entry.
type Claim struct {
	Bundle string `json:"bundle"`
	Step   string `json:"step"`
}

// Backup is a copy of a file, a link or a folder without its content.
type Backup struct {
	Path string `json:"path"`
	host.Perm
	Dir  bool   `json:"dir,omitempty"`
	Link string `json:"link,omitempty"`
	Data []byte `json:"data,omitempty"`
}

// Guard holds files that a package's scripts may harm.
type Guard struct {
	// Until is when the scripts have ended at the latest. A later change is someone else's.
	Until time.Time `json:"until"`
	// Backups lists folders before what they hold.
	Backups []Backup `json:"backups,omitempty"`
}

// Read returns the node's journal, which may be empty, without locking it.
func Read(h *host.Host) (*Journal, error) {
	j := &Journal{Version: Version, host: h}
	data, err := h.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if err != nil {
		return nil, err
	}
	var head struct{ Version int }
	if json.Unmarshal(data, &head) == nil && head.Version > Version {
		return nil, fmt.Errorf("%s has version %d and the bundle's agent knows %d: build the bundle again with a newer release",
			file, head.Version, Version)
	}
	err = json.Unmarshal(data, j)
	if err == nil && (head.Version < 1 || slices.Contains(j.Entries, nil)) {
		err = errors.New("it is not a journal")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): restore it, or move it away; "+
			"kubectl accel then treats everything on the node as someone else's",
			file, err)
	}
	return j, nil
}

// Save writes the journal so that it survives a power cut. An empty journal has no file.
func (j *Journal) Save() error {
	if j.lock == nil {
		return errors.New("the journal is not locked")
	}
	if len(j.Entries) == 0 && j.Guard == nil && len(j.Runtimes) == 0 {
		return j.host.Remove(file)
	}
	j.Version = 1
	if len(j.Runtimes) > 0 {
		j.Version = Version
	}
	data, err := json.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	return j.host.WriteFile(file, bytes.NewReader(append(data, '\n')), host.Perm{Mode: 0o600})
}

// Find returns the entry for a thing, or nil if it is not ours.
func (j *Journal) Find(kind Kind, name string) *Entry {
	for _, e := range j.Entries {
		if e.Kind == kind && e.Name == name {
			return e
		}
	}
	return nil
}

// Drop forgets an entry.
func (j *Journal) Drop(e *Entry) {
	j.Entries = slices.DeleteFunc(j.Entries, func(other *Entry) bool { return other == e })
}

// Interrupted reports whether a task is at work, or was when it died.
func (j *Journal) Interrupted() bool {
	return j.Guard != nil || slices.ContainsFunc(j.Entries, func(e *Entry) bool { return e.Pending || e.NextContent != "" })
}

// ClaimedBy reports whether the bundle needs the entry.
func (e *Entry) ClaimedBy(bundle string) bool {
	return slices.ContainsFunc(e.Claims, func(c Claim) bool { return c.Bundle == bundle })
}
