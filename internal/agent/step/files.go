package step

import (
	"context"
	"errors"
	"io/fs"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Directory makes a folder, if absent.
type Directory protocol.Directory

func (d Directory) perm() host.Perm { return host.Perm{Mode: d.Mode, UID: d.UID, GID: d.GID} }

// Check implements [Handler].
func (d Directory) Check(_ context.Context, env *Env) (Status, error) {
	info, err := env.Host.Stat(d.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Needed("%s is missing", d.Path), nil
	case err != nil:
		return Status{}, err
	case !info.IsDir():
		return Status{}, notAFolder(d.Path)
	case env.Unclaimed(d.Path):
		return shared(d.Path), nil
	case host.PermOf(info) != d.perm():
		return Kept("%s has %s, not %s; it was left as it is", d.Path, host.PermOf(info), d.perm()), nil
	}
	return OK(), nil
}

// Apply implements [Handler].
func (d Directory) Apply(ctx context.Context, tx *Tx) (string, error) {
	return d.Path + " is in place", tx.MkdirAll(ctx, d.Path, d.perm())
}

// File writes a file, if absent. One that the agent wrote follows the recipe until someone edits it.
type File protocol.File

// Check implements [Handler].
func (f File) Check(_ context.Context, env *Env) (Status, error) {
	name, state, err := f.inspect(env)
	switch {
	case err != nil:
		return Status{}, err
	case state == fileAbsent:
		return Needed("%s is missing", f.Path), nil
	case state == fileOutdated:
		return Needed("%s does not match the current recipe", f.Path), nil
	case env.Unclaimed(name):
		return shared(f.Path), nil
	case state == fileForeign:
		return Kept("%s differs from the recipe's; it was left as it is", f.Path), nil
	}
	return OK(), nil
}

// Apply implements [Handler].
func (f File) Apply(ctx context.Context, tx *Tx) (string, error) {
	name, state, err := f.inspect(tx.Env)
	switch {
	case err != nil:
		return "", err
	case state == fileAbsent || state == fileOutdated:
		return "wrote " + f.Path, tx.WriteFile(ctx, name, []byte(f.Content), f.want().Perm)
	}
	return f.Path + " is in place", tx.Claim(name)
}

type fileState int

const (
	fileAbsent fileState = iota
	fileRight
	fileOutdated
	fileForeign
)

func (f File) want() *journal.Backup {
	return &journal.Backup{Perm: host.Perm{Mode: f.Mode, UID: f.UID, GID: f.GID}, Data: []byte(f.Content)}
}

func (f File) inspect(env *Env) (name string, state fileState, err error) {
	if name, err = env.Host.Resolve(f.Path); err != nil {
		return "", 0, err
	}
	current, err := backUp(env.Host, name)
	e := env.Journal.Find(journal.File, name)
	switch {
	case err != nil || current == nil:
		return name, fileAbsent, err
	case current.Dir:
		return "", 0, notAFile(f.Path)
	case fingerprint(current) == fingerprint(f.want()):
		if current.Perm == f.want().Perm {
			return name, fileRight, nil
		}
	case e != nil && e.Content == fingerprint(current) && len(e.Claims) == 1 && e.ClaimedBy(env.Bundle):
		// Only a file that this bundle alone claims is updated. Two bundles with different contents would rewrite it in turn.
		return name, fileOutdated, nil
	}
	return name, fileForeign, nil
}
