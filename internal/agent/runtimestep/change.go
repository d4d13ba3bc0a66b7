package runtimestep

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const (
	// changeDir is locked by whoever works on the change. It is apart from the journal, so that the unit needs neither
	// the journal nor its lock, which the task that waits for the unit holds.
	changeDir  = journal.Dir + "/runtime"
	changeFile = changeDir + "/change.json"
	// changeVersion is the version of that file's format. An agent of another release may find the file after a power cut.
	changeVersion = 1
)

// stage is how far a change has come. Each is on the disk before its work starts.
type stage string

const (
	// staged has touched nothing that is in use.
	staged stage = "staged"
	// swapping puts the new files in place.
	swapping stage = "swapping"
	// restarting may have put them in force.
	restarting stage = "restarting"
	done       stage = "done"
	undone     stage = "undone"
)

// change is all that the unit needs to change the runtime, and to take that back.
type change struct {
	Version int                  `json:"version"`
	Stage   stage                `json:"stage"`
	Work    protocol.RuntimeWork `json:"work"`
	Attempt string               `json:"attempt,omitempty"`
	// Boot is the id of the boot in which the change was staged.
	Boot   string         `json:"boot"`
	Daemon daemon.Address `json:"daemon"`

	// Folders lists those to make, outermost first.
	Folders []string `json:"folders,omitempty"`
	Files   []swap   `json:"files,omitempty"`
	Config  *swap    `json:"config,omitempty"`
	// Validate is a command that fails if the runtime cannot read its configuration.
	Validate []string `json:"validate,omitempty"`
	// Want is what must be in force afterwards, and Gone a handler that must not.
	// BackDefault is Docker's default after the way back, which shows that it has reloaded.
	Want        daemon.State   `json:"want"`
	Gone        string         `json:"gone,omitempty"`
	BackDefault string         `json:"backDefault,omitempty"`
	Proofs      []daemon.Proof `json:"proofs"`

	// Before and After are the step's record if the change is undone, and if it is done.
	Before journal.Runtime `json:"before"`
	After  journal.Runtime `json:"after"`
	// Cause says why the change is taken back, and Outcome how the node was left.
	Cause    string `json:"cause,omitempty"`
	Outcome  string `json:"outcome,omitempty"`
	Unproven bool   `json:"unproven,omitempty"`
}

// swap replaces one file. The new and the old one lie beside it until the change ends, so that each
// direction is a link and a rename, which need no free space.
type swap struct {
	Path string `json:"path"`
	// Was and SHA256 are the checksums before and after. Each is empty for no file.
	Was    string `json:"was,omitempty"`
	SHA256 string `json:"sha256,omitempty"`

	// The new file is a copy of source, or else data.
	source string
	data   []byte
	// back takes the old file's place on the way back, if set.
	back []byte
	perm host.Perm
}

func (s swap) beside(which string) string {
	return path.Join(path.Dir(s.Path), "."+path.Base(s.Path)+".accel-"+which+"~")
}

func (s swap) forward(h *host.Host) error { return s.become(h, "new", s.SHA256 != "") }

func (s swap) backward(h *host.Host) error { return s.become(h, "old", s.Was != "") }

func (s swap) become(h *host.Host, which string, exists bool) error {
	if !exists {
		return h.Remove(s.Path)
	}
	return h.Link(s.beside(which), s.Path)
}

// replaceConfig adds the runtime's main file to the change.
func (c *change) replaceConfig(e *engine, next, back config) {
	now := e.config
	c.Config = &swap{Path: now.path, data: next.data, perm: now.perm}
	if now.data != nil {
		c.Config.Was = sum(now.data)
	}
	if next.data != nil {
		c.Config.SHA256 = sum(next.data)
	}
	if !bytes.Equal(back.data, now.data) {
		c.Config.back = back.data
	}
	if now.docker {
		c.BackDefault = back.state().Default
	}
	c.needFolder(e.Host, path.Dir(now.path))
	if !now.docker && next.data != nil && e.process.Exe != "" {
		c.Validate = []string{strings.TrimSuffix(e.process.Exe, " (deleted)"), "--config", now.files[0].name, "config", "dump"}
	}
}

func (c *change) swaps() []swap {
	if c.Config == nil {
		return c.Files
	}
	// The configuration comes last, so that it never names a program that is not there.
	return append(slices.Clone(c.Files), *c.Config)
}

func (c *change) ended() bool { return c.Stage == done || c.Stage == undone }

// prepare lays the new and the old files beside those that they replace.
func (n *Node) prepare(c *change) error {
	for _, dir := range c.Folders {
		if err := n.Host.Mkdir(dir, host.Perm{Mode: 0o755}); err != nil {
			return err
		}
	}
	for _, s := range c.swaps() {
		if err := errors.Join(n.prepareNew(s), n.prepareOld(s)); err != nil {
			return err
		}
	}
	return n.keepOriginals(c.After.Files)
}

func (n *Node) prepareNew(s swap) error {
	switch {
	case s.SHA256 == "":
		return nil
	case s.SHA256 == s.Was:
		return n.Host.Link(s.Path, s.beside("new"))
	case s.source != "":
		return n.copyIn(s.source, s.beside("new"), s.SHA256, s.perm)
	}
	return n.Host.WriteFile(s.beside("new"), bytes.NewReader(s.data), s.perm)
}

func (n *Node) prepareOld(s swap) error {
	switch {
	case s.Was == "":
		return nil
	case s.back != nil:
		return n.Host.WriteFile(s.beside("old"), bytes.NewReader(s.back), s.perm)
	}
	return n.Host.Link(s.Path, s.beside("old"))
}

// readChange returns the node's change, or nil.
func readChange(h *host.Host) (*change, error) {
	data, err := h.ReadFile(changeFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c := new(change)
	err = json.Unmarshal(data, c)
	switch {
	case c.Version > changeVersion:
		return nil, fmt.Errorf("%s has version %d and the bundle's agent knows %d: build the bundle again with a newer release",
			changeFile, c.Version, changeVersion)
	case err != nil || c.Version < 1 || len(c.Proofs) == 0:
		return nil, fmt.Errorf("%s is damaged: check that containers start on the node, then move the file away", changeFile)
	}
	return c, nil
}

// enter records that a change has reached a stage.
func (n *Node) enter(c *change, next stage) error {
	c.Version, c.Stage = changeVersion, next
	data, err := json.MarshalIndent(c, "", "  ")
	if err == nil {
		err = n.Host.WriteFile(changeFile, bytes.NewReader(append(data, '\n')), host.Perm{Mode: 0o600})
	}
	n.logf("the change is %s", next)
	return err
}

func bootID(h *host.Host) string { return h.Text("/proc/sys/kernel/random/boot_id") }

// added lists the files that the change has made where there were none.
func (c *change) added() []journal.RuntimeFile {
	var files []journal.RuntimeFile
	for _, s := range c.Files {
		if s.Was == "" {
			files = append(files, journal.RuntimeFile{Path: s.Path, SHA256: s.SHA256})
		}
	}
	return files
}

// record returns what is ours once the change has ended.
func (c *change) record(h *host.Host) journal.Runtime {
	if c.Stage == done {
		return c.After
	}
	r := c.Before
	r.Failure = &journal.RuntimeFailure{Attempt: c.Attempt, Message: c.Cause + ". " + c.Outcome, Unproven: c.Unproven}
	for _, f := range c.added() {
		listed := slices.ContainsFunc(r.Files, func(other journal.RuntimeFile) bool { return other.Path == f.Path })
		if have, _ := sumOf(h, f.Path); have == f.SHA256 && !listed {
			r.Files, r.Program, r.Folders = append(r.Files, f), c.After.Program, c.After.Folders
		}
	}
	return r
}
