package protocol

import "fmt"

// RuntimeStep is something that the node's container runtime must be able to do.
//
// With both CDI and Handler, either one will do. A node that has neither gets CDI if its runtime can have that, and else the handler.
type RuntimeStep struct {
	// CDI asks that the runtime gives containers the CDI devices that the kubelet names.
	CDI     bool            `json:"cdi,omitempty"`
	Handler *RuntimeHandler `json:"handler,omitempty"`
	// Files are the handler's programs and what they need. They are put in place, proved and taken back together with the edit.
	Files []RuntimeFile `json:"files,omitempty"`
}

// RuntimeHandler is a wrapper of runc. It is added as a copy of the default handler, with another program.
type RuntimeHandler struct {
	// Name holds lower-case letters, digits and -.
	Name string `json:"name"`
	// Program is an absolute path of letters, digits and ._/+-. Any default handler that runs it counts as a default one of this name.
	// If the step has no files, a program of the same base name counts as this one.
	Program string `json:"program"`
	// Default has the handler start every container that names no other.
	Default bool `json:"default,omitempty"`
	// Env is a KEY=value that the wrapper gives to every container. The proof looks for it.
	Env string `json:"env,omitempty"`
}

// RuntimeFile is a file of root's on the node. Missing folders above it are made with mode 0755.
type RuntimeFile struct {
	Path string `json:"path"`
	// Arch is amd64 or arm64, or empty for both.
	Arch string `json:"arch,omitempty"`
	// Source is the file in the agent's own container. A survey does not read it.
	Source string `json:"source"`
	// SHA256 is the file's checksum, in hex.
	SHA256 string `json:"sha256"`
	Mode   uint32 `json:"mode"`
	// Keep marks a file of settings: it is written if absent, and never replaced.
	Keep bool `json:"keep,omitempty"`
	// Follows marks a file that only describes the others: it is written if absent, and replaced only when one of them is.
	Follows bool `json:"follows,omitempty"`
}

// RuntimeChangeSeconds bounds one change of a runtime, with its way back. A task that may make one needs at least this long.
const RuntimeChangeSeconds = 480

// RuntimeWork is the most disturbing thing that a runtime step has to do.
type RuntimeWork string

// The kinds of work, from the least disturbing.
const (
	// WorkFiles adds missing files, and touches nothing that is there.
	WorkFiles RuntimeWork = "files"
	// WorkPrograms replaces the handler's files. The runtime keeps running.
	WorkPrograms RuntimeWork = "programs"
	// WorkEdit edits the configuration of a runtime that is right only until its next start. The runtime keeps running.
	WorkEdit RuntimeWork = "edit"
	// WorkReload has Docker read its configuration again.
	WorkReload RuntimeWork = "reload"
	// WorkRestart restarts containerd.
	WorkRestart RuntimeWork = "restart"
)

// NeedsConsent reports whether the work is done only under [Task.AllowRestart].
func (w RuntimeWork) NeedsConsent() bool { return w != "" && w != WorkFiles }

// The ways in which a runtime step is served.
const (
	ViaCDI     = "cdi"
	ViaHandler = "handler"
)

// RuntimeStatus is how a runtime step stands. After an apply or a purge, it is how the step stands afterwards.
//
// The step's state is [StepNeeded] while there is Work, also after a task that had no consent for it. With no Work, it is
// [StepKept] if there is Manual.
type RuntimeStatus struct {
	// Active says that the running runtime does what the step asks, though perhaps with other versions of the programs.
	Active bool `json:"active,omitempty" since:"2"`
	// Via is [ViaCDI] or [ViaHandler]: how the step is served, or would be.
	Via  string      `json:"via,omitempty" since:"2"`
	Work RuntimeWork `json:"work,omitempty" since:"2"`
	// Manual says why the runtime cannot be changed safely, and what a person must do.
	Manual string `json:"manual,omitempty" since:"2"`
	// Vanished says that the agent's edit is gone from the configuration.
	Vanished bool `json:"vanished,omitempty" since:"2"`
	// Busy says that the node is in the middle of a change. Any task but a survey waits for its end.
	Busy bool `json:"busy,omitempty" since:"2"`
	// Failure says why the last change failed, and how the node was left.
	Failure string `json:"failure,omitempty" since:"2"`
	// Unproven says that no container started even after that change was taken back.
	Unproven bool `json:"unproven,omitempty" since:"2"`
}

func (r *RuntimeStatus) clean() error {
	if r == nil {
		return nil
	}
	r.Via, r.Manual, r.Failure = oneLine(r.Via), oneLine(r.Manual), oneLine(r.Failure)
	switch r.Work {
	case "", WorkFiles, WorkPrograms, WorkEdit, WorkReload, WorkRestart:
		return nil
	}
	return fmt.Errorf("a runtime step needs the unknown work %.64q", r.Work)
}

func (r *RuntimeStatus) shortened(limit int) *RuntimeStatus {
	if r == nil {
		return nil
	}
	short := *r
	short.Manual, short.Failure = shorten(oneLine(r.Manual), limit), shorten(oneLine(r.Failure), limit)
	return &short
}
