package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
)

// cleanUpTime is what taking changes back may add to a task. It is within a pod's default grace period.
const cleanUpTime = 20 * time.Second

// Tx makes one step's changes, each of them journaled first.
type Tx struct {
	*Env
	step string
	// reverts takes this step's changes back, last first.
	reverts []func(context.Context) error
}

func (tx *Tx) rollBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	for _, revert := range slices.Backward(tx.reverts) {
		if err := revert(ctx); err != nil {
			return fmt.Errorf("undoing the step's changes: %w", err)
		}
	}
	return nil
}

// entry returns the thing's entry, claimed for the bundle. A new entry is marked pending.
func (tx *Tx) entry(kind journal.Kind, name string) *journal.Entry {
	e := tx.Journal.Find(kind, name)
	if e == nil {
		e = &journal.Entry{Kind: kind, Name: name, Pending: true}
		tx.Journal.Entries = append(tx.Journal.Entries, e)
	}
	if !e.ClaimedBy(tx.Bundle) {
		e.Claims = append(e.Claims, journal.Claim{Bundle: tx.Bundle, Step: tx.step})
	}
	return e
}

// change journals the entries, makes the change, and records how it went.
func (tx *Tx) change(ctx context.Context, do func() error, entries ...*journal.Entry) error {
	added := slices.DeleteFunc(slices.Clone(entries), func(e *journal.Entry) bool { return !e.Pending })
	err := tx.Journal.Save()
	if err == nil {
		err = do()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	tx.reverts = append(tx.reverts, func(ctx context.Context) error { return tx.revert(ctx, added) })
	return errors.Join(err, tx.settle(ctx, entries))
}

// claim records that the bundle needs a thing, if the agent made it.
func (tx *Tx) claim(kind journal.Kind, name string) error {
	if !tx.unclaimed(kind, name) {
		return nil
	}
	tx.entry(kind, name)
	return tx.Journal.Save()
}

// Claim records that the bundle needs a file or folder and the folders above it, for those that the agent made.
func (tx *Tx) Claim(name string) error {
	for _, p := range tx.lineage(name) {
		if err := errors.Join(tx.claim(journal.File, p), tx.claim(journal.Directory, p)); err != nil {
			return err
		}
	}
	return nil
}

// MkdirAll makes a folder, if absent. Those above it get mode 0755 and belong to root.
func (tx *Tx) MkdirAll(ctx context.Context, name string, perm host.Perm) error {
	name, err := tx.Host.Resolve(name)
	if err != nil {
		return err
	}
	info, err := tx.Host.Stat(name)
	switch {
	case err == nil && info.IsDir():
		return tx.Claim(name)
	case err == nil:
		return notAFolder(name)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := tx.MkdirAll(ctx, path.Dir(name), host.Perm{Mode: 0o755}); err != nil {
		return err
	}
	return tx.change(ctx, func() error { return tx.Host.Mkdir(name, perm) }, tx.entry(journal.Directory, name))
}

func notAFolder(name string) error {
	return fmt.Errorf("%s is in the way: it is not a folder; move it away and run again", name)
}

func notAFile(name string) error {
	return fmt.Errorf("%s is in the way: it is a folder; move it away and run again", name)
}

// WriteFile puts a file in place by rename, and makes the folders above it.
// What it replaces is kept in the journal, and a purge brings it back.
func (tx *Tx) WriteFile(ctx context.Context, name string, data []byte, perm host.Perm) error {
	if err := tx.MkdirAll(ctx, path.Dir(name), host.Perm{Mode: 0o755}); err != nil {
		return err
	}
	return tx.put(ctx, name, &journal.Backup{Perm: perm, Data: data})
}

// RemoveFile removes a file. If it is someone else's, it is kept in the journal, and a purge brings it back.
func (tx *Tx) RemoveFile(ctx context.Context, name string) error { return tx.put(ctx, name, nil) }

// put makes name what next describes; nil is no file.
func (tx *Tx) put(ctx context.Context, name string, next *journal.Backup) error {
	dir, err := tx.Host.Resolve(path.Dir(name))
	if err != nil {
		return err
	}
	name = path.Join(dir, path.Base(name))
	current, err := backUp(tx.Host, name)
	switch {
	case err != nil:
		return err
	case current != nil && current.Dir:
		return notAFile(name)
	case fingerprint(current) == fingerprint(next) && (next == nil || current.Perm == next.Perm):
		return tx.claim(journal.File, name)
	}
	foreign := tx.Journal.Find(journal.File, name) == nil
	if foreign && current != nil && len(current.Data) > maxBackup {
		return fmt.Errorf("%s is in the way, and too large to keep a copy of (over %d MiB): move it away and run again", name, maxBackup>>20)
	}
	e := tx.entry(journal.File, name)
	if foreign {
		e.Original = current
	} else {
		tx.reverts = append(tx.reverts, func(ctx context.Context) error {
			e.NextContent = fingerprint(current)
			return tx.change(ctx, func() error { return restore(tx.Host, name, current) }, e)
		})
	}
	e.NextContent = fingerprint(next)
	return tx.change(ctx, func() error { return restore(tx.Host, name, next) }, e)
}

// EnableUnit has systemd start a unit at boot. Write its file first, with WriteFile. A purge stops and disables it.
func (tx *Tx) EnableUnit(ctx context.Context, name string) error {
	return tx.change(ctx, func() error {
		if err := tx.systemctl(ctx, "daemon-reload"); err != nil {
			return err
		}
		return tx.systemctl(ctx, "enable", name)
	}, tx.entry(journal.Unit, name))
}

func (env *Env) systemctl(ctx context.Context, args ...string) error {
	_, err := env.Host.Output(ctx, append([]string{"systemctl"}, args...)...)
	return err
}

// Scratch returns a root-only folder on the node, which is removed when the task ends.
func (env *Env) Scratch() (string, error) {
	if env.Host.Exists(journal.ScratchDir) {
		return journal.ScratchDir, nil
	}
	return journal.ScratchDir, env.Host.Mkdir(journal.ScratchDir, host.Perm{Mode: 0o700})
}

// restore makes name what b describes; nil is no file.
func restore(h *host.Host, name string, b *journal.Backup) error {
	switch {
	case b == nil:
		return h.Remove(name)
	case b.Dir:
		return h.Mkdir(name, b.Perm)
	case b.Link != "":
		return h.Symlink(b.Link, name)
	}
	return h.WriteFile(name, bytes.NewReader(b.Data), b.Perm)
}
