// Package step checks, applies and undoes changes to a node.
//
// A [Handler] says what must be true. It makes its changes through a [Tx], which
// journals each one first. Undoing needs only the journal, so it works for a
// recipe that is long gone.
package step

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Handler is one typed change.
type Handler interface {
	// Check says how the step stands. It changes nothing: a survey's root is read-only.
	Check(ctx context.Context, env *Env) (Status, error)
	// Apply is called when Check says that work is needed, and must leave none.
	// It returns what it did, for the user. After an error its changes are taken back.
	Apply(ctx context.Context, tx *Tx) (message string, err error)
}

// Status is the outcome of a check.
type Status struct {
	State   protocol.StepState
	Message string
}

// OK is the status of a step that needs no work.
func OK() Status { return Status{State: protocol.StepOK} }

// Needed is the status of a step that needs work.
func Needed(format string, args ...any) Status {
	return Status{State: protocol.StepNeeded, Message: fmt.Sprintf(format, args...)}
}

// Kept is the status of a step that finds someone else's thing in its place, and leaves it.
func Kept(format string, args ...any) Status {
	return Status{State: protocol.StepKept, Message: fmt.Sprintf(format, args...)}
}

// Env is the node that a step works on.
type Env struct {
	Host *host.Host
	// Bundle owns the steps.
	Bundle  string
	Facts   *protocol.Facts
	Journal *journal.Journal
	// Executable is the agent's own file, as this process reaches it.
	Executable string
	// Borrowed is [protocol.Task.Borrowed].
	Borrowed bool
}

// Check returns how a step stands, with errors as failures.
func Check(ctx context.Context, env *Env, name string, s Handler) protocol.StepResult {
	status, err := s.Check(ctx, env)
	if err != nil {
		return failed(name, err)
	}
	if status.State != protocol.StepNeeded && env.Journal.Interrupted() {
		status = Needed("an earlier run on the node did not finish")
	}
	return protocol.StepResult{Name: name, State: status.State, Message: status.Message}
}

// Apply does the work that a step needs, and checks it again. The caller has locked the journal and run [Recover].
func Apply(ctx context.Context, env *Env, name string, s Handler) protocol.StepResult {
	if result := Check(ctx, env, name, s); result.State != protocol.StepNeeded {
		return result
	}
	tx := &Tx{Env: env, step: name}
	message, err := s.Apply(ctx, tx)
	if err != nil {
		return failed(name, errors.Join(err, tx.rollBack(ctx)))
	}
	result := Check(ctx, env, name, s)
	switch result.State {
	case protocol.StepNeeded:
		return failed(name, fmt.Errorf("the step was applied, but a problem remains: %s", result.Message))
	case protocol.StepOK:
		result.State, result.Message = protocol.StepChanged, message
	}
	return result
}

func failed(name string, err error) protocol.StepResult {
	return protocol.StepResult{Name: name, State: protocol.StepFailed, Message: err.Error()}
}

// unclaimed reports whether a thing was made for other bundles only. This bundle
// must then claim it too, or their purge would take it away.
func (env *Env) unclaimed(kind journal.Kind, name string) bool {
	e := env.Journal.Find(kind, name)
	return e != nil && !e.ClaimedBy(env.Bundle)
}

// Unclaimed reports whether a file or folder, or a folder above it, was made for other
// bundles only. A step that needs it then needs work: [Tx.Claim].
func (env *Env) Unclaimed(name string) bool {
	for _, p := range env.lineage(name) {
		if env.unclaimed(journal.File, p) || env.unclaimed(journal.Directory, p) {
			return true
		}
	}
	return false
}

// lineage returns a path as the journal names it, and the folders above it.
func (env *Env) lineage(name string) []string {
	var names []string
	for p, _ := env.Host.Resolve(name); len(p) > 1; p = path.Dir(p) {
		names = append(names, p)
	}
	return names
}

// shared is the status of a thing that is in place, but [Env.Unclaimed].
func shared(name string) Status {
	return Needed("%s was made for another bundle, and it is not yet recorded that this bundle needs it too", name)
}
