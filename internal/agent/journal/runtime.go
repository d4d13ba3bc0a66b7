package journal

import (
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// Runtime is what one step has done to the container runtime.
type Runtime struct {
	Claim
	// Program is the handler's program.
	Program string        `json:"program,omitempty"`
	Edit    *RuntimeEdit  `json:"edit,omitempty"`
	Files   []RuntimeFile `json:"files,omitempty"`
	// Folders lists those that were made for the files, outermost first.
	Folders []string `json:"folders,omitempty"`
	// Failure is the end of the last change, unless that went well.
	Failure *RuntimeFailure `json:"failure,omitempty"`
}

// RuntimeEdit is an edit of a runtime's configuration. It holds the meaning beside the bytes, so that
// it can be taken out of a file that someone has edited since.
type RuntimeEdit struct {
	// Config is the file, free of symbolic links.
	Config string `json:"config"`
	// Before is the file as it was, or nil if there was none. It is put back if the file still has the checksum After.
	Before *Backup `json:"before,omitempty"`
	After  string  `json:"after,omitempty"`
	// Added is the handler that was added.
	Added string `json:"added,omitempty"`
	// Base is a built-in handler that had to be written out beside it.
	Base string `json:"base,omitempty"`
	// Default is the handler that was made the default, and WasDefault the one that the file named before.
	Default    string `json:"default,omitempty"`
	WasDefault string `json:"wasDefault,omitempty"`
	// CDI says that CDI was turned on, and WasOff that the file had turned it off.
	CDI    bool `json:"cdi,omitempty"`
	WasOff bool `json:"wasOff,omitempty"`
}

// RuntimeFile is a file that was written. The programs are too large for the journal, so a copy of an original lies beside it.
type RuntimeFile struct {
	// Path is free of symbolic links.
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	// Original is the checksum of someone else's file that was replaced.
	Original     string    `json:"original,omitempty"`
	OriginalPerm host.Perm `json:"originalPerm,omitzero"`
}

// RuntimeFailure is a change that was taken back.
type RuntimeFailure struct {
	Attempt string `json:"attempt,omitempty"`
	Message string `json:"message"`
	// Unproven says that no container started afterwards either.
	Unproven bool `json:"unproven,omitempty"`
}

// Runtime returns a copy of a step's record, which is empty if the step has done nothing.
func (j *Journal) Runtime(claim Claim) Runtime {
	for _, r := range j.Runtimes {
		if r.Claim == claim {
			r.Files, r.Folders = slices.Clone(r.Files), slices.Clone(r.Folders)
			return r
		}
	}
	return Runtime{Claim: claim}
}

// SetRuntime replaces a step's record. An empty one is dropped.
func (j *Journal) SetRuntime(r Runtime) {
	j.Runtimes = slices.DeleteFunc(j.Runtimes, func(other Runtime) bool { return other.Claim == r.Claim })
	if r.Changed() || r.Failure != nil {
		j.Runtimes = append(j.Runtimes, r)
	}
}

// Changed reports whether there is anything to undo.
func (r Runtime) Changed() bool { return r.Edit != nil || len(r.Files) > 0 }
