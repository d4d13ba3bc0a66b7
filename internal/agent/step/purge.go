package step

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// UnitDir is where steps put systemd units.
const UnitDir = "/etc/systemd/system"

// Purge undoes the bundle's steps, last first, and returns a result for each.
// It leaves what another bundle needs, what someone has changed since, and any
// folder that is not empty, so it never deletes a log. A step that fails, or that
// made something which a container runtime is set to use, stays in the journal for the next run.
func Purge(ctx context.Context, env *Env) []protocol.StepResult {
	var names []string
	entries := map[string][]*journal.Entry{}
	for _, e := range env.Journal.Entries {
		for _, claim := range e.Claims {
			if claim.Bundle != env.Bundle {
				continue
			}
			if entries[claim.Step] == nil {
				names = append(names, claim.Step)
			}
			entries[claim.Step] = append(entries[claim.Step], e)
		}
	}
	var results []protocol.StepResult
	for _, name := range slices.Backward(names) {
		result := protocol.StepResult{Name: name, State: protocol.StepChanged}
		switch kept, err := env.purgeStep(ctx, entries[name]); {
		case err != nil:
			result = failed(name, err)
		case len(kept) > 0:
			result.State, result.Message = protocol.StepKept, "left in place: "+strings.Join(kept, "; ")
		}
		results = append(results, result)
	}
	return results
}

func (env *Env) purgeStep(ctx context.Context, entries []*journal.Entry) (kept []string, err error) {
	if reason, err := env.neededByRuntime(ctx, entries); err != nil || reason != "" {
		return []string{reason}, err
	}
	return env.undoAll(ctx, entries)
}

// revert undoes the entries that a failed step added.
func (env *Env) revert(ctx context.Context, entries []*journal.Entry) error {
	entries = slices.DeleteFunc(entries, func(e *journal.Entry) bool { return !slices.Contains(env.Journal.Entries, e) })
	_, err := env.undoAll(ctx, entries)
	return err
}

// undoAll gives up the bundle's claims, last first, and undoes what no one else claims. It says what it left.
func (env *Env) undoAll(ctx context.Context, entries []*journal.Entry) (kept []string, err error) {
	var own, packages []*journal.Entry
	for _, e := range slices.Backward(entries) {
		others := slices.DeleteFunc(slices.Clone(e.Claims), func(c journal.Claim) bool { return c.Bundle == env.Bundle })
		switch {
		case len(others) > 0:
			e.Claims = others
			kept = append(kept, fmt.Sprintf("%s is needed by %s", e.Name, others[0].Bundle))
		case e.Kind == journal.Deb || e.Kind == journal.RPM:
			packages = append(packages, e)
		default:
			own = append(own, e)
		}
	}
	if len(packages) > 0 {
		needed, err := env.removePackages(ctx, packages)
		if err != nil {
			return nil, errors.Join(err, env.Journal.Save())
		}
		kept = append(kept, needed...)
		if len(needed) > 0 {
			own = env.disownPreserved(own, packages)
		}
	}
	for _, e := range own {
		reason, err := env.undo(ctx, e)
		if err != nil {
			return nil, errors.Join(err, env.Journal.Save())
		}
		// A folder that holds a kept one needs no mention of its own.
		if reason != "" && !slices.ContainsFunc(kept, func(k string) bool { return strings.HasPrefix(k, e.Name+"/") }) {
			kept = append(kept, reason)
		}
		env.Journal.Drop(e)
	}
	return kept, env.Journal.Save()
}

// disownPreserved forgets the files that the packages' scripts made, so that they stay with a package that stays.
// It returns the other entries.
func (env *Env) disownPreserved(entries, packages []*journal.Entry) []*journal.Entry {
	return slices.DeleteFunc(entries, func(e *journal.Entry) bool {
		made := slices.ContainsFunc(packages, func(p *journal.Entry) bool {
			return slices.ContainsFunc(p.Preserve, func(name string) bool { return placeOf(env.Host, name) == e.Name })
		})
		if made {
			env.Journal.Drop(e)
		}
		return made
	})
}

// undo takes one change back, or says why it is kept. It can be run twice.
func (env *Env) undo(ctx context.Context, e *journal.Entry) (kept string, err error) {
	switch e.Kind {
	case journal.Directory:
		if info, err := env.Host.Lstat(e.Name); err == nil && !info.IsDir() {
			return e.Name + " was replaced later", nil
		}
		err := env.Host.Remove(e.Name)
		if errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EBUSY) {
			return e.Name + " is not empty", nil
		}
		return "", err
	case journal.File:
		return env.undoFile(ctx, e)
	case journal.User, journal.Group:
		return env.undoAccount(ctx, e)
	case journal.Unit:
		if !env.Host.HasSystemd() || !env.Host.Exists(path.Join(UnitDir, e.Name)) {
			return "", nil
		}
		return "", env.systemctl(ctx, "disable", "--now", e.Name)
	}
	return "", fmt.Errorf("the journal holds %s of the unknown kind %q: purge with a newer release", e.Name, e.Kind)
}

func (env *Env) undoFile(ctx context.Context, e *journal.Entry) (kept string, err error) {
	current, err := backUp(env.Host, e.Name)
	switch {
	case err != nil:
		return "", err
	case fingerprint(current) == fingerprint(e.Original) && e.Content != fingerprint(current):
		// The original is back already, as after an interrupted purge.
	case current != nil && fingerprint(current) != e.Content:
		return e.Name + " was changed later", nil
	case env.Host.Exists(path.Dir(e.Name)):
		if err := restore(env.Host, e.Name, e.Original); err != nil {
			return "", err
		}
	}
	if path.Dir(e.Name) == UnitDir && env.Host.HasSystemd() {
		return "", env.systemctl(ctx, "daemon-reload")
	}
	return "", nil
}
