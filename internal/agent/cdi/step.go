// Package cdi is the host step that keeps a vendor's CDI spec in step with the node's devices.
//
// Vendors' generators are not trusted: amd-ctk reports success for a spec with
// no device, and calls it valid. So the spec is generated in a scratch folder, checked
// against the node's devices, and only then renamed into place.
package cdi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/probe"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

// commandTimeout allows for a generator that starts a program for each of some hundred device nodes.
const commandTimeout = 2 * time.Minute

// Handler implements [step.Handler].
type Handler struct {
	// Name is the step's name in the recipe.
	Name string
	protocol.CDI
}

// Check implements [step.Handler].
func (s Handler) Check(ctx context.Context, env *step.Env) (step.Status, error) {
	n, err := s.observe(env)
	if err != nil {
		return step.Status{}, err
	}
	status, err := s.checkSpec(env, n)
	if err != nil || status.State == protocol.StepNeeded || s.Refresh {
		return status, err
	}
	if env.Unclaimed(s.Path) {
		return step.Needed("%s is in a folder that was made for another bundle", s.Path), nil
	}
	if !env.Host.HasSystemd() {
		return step.Kept("the node has no systemd, so only install updates %s when devices change", s.Path), nil
	}
	switch lack, err := s.checkUnits(ctx, env); {
	case err != nil:
		return step.Status{}, err
	case lack != "":
		return step.Needed("%s would not be updated after a reboot or a driver change: %s", s.Path, lack), nil
	}
	return status, nil
}

// observe reads what the spec must agree with.
func (s Handler) observe(env *step.Env) (n node, err error) {
	n = node{host: env.Host, kind: s.Kind, probed: s.Probe != ""}
	if env.Facts != nil {
		n.newestVersion = env.Facts.Runtime.CDIVersion
	}
	if n.probed {
		n.devices, err = probe.Devices(s.Probe, env.Host)
	}
	return n, err
}

func (s Handler) checkSpec(env *step.Env, n node) (step.Status, error) {
	if n.empty() {
		if name, err := env.Host.Resolve(s.Path); err == nil && env.Host.Exists(name) && env.Journal.Find(journal.File, name) != nil {
			return step.Needed("%s is stale: the node has no usable device", s.Path), nil
		}
		return step.Kept("the node has no usable device for %s to describe", s.Path), nil
	}
	spec, err := read(env.Host, s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return step.Needed("%s is missing", s.Path), nil
	}
	if err != nil {
		return step.Needed("%s is not valid: %v", s.Path, err), nil
	}
	if err := errors.Join(n.accepts(spec.Version), n.matches(spec)); err != nil {
		return step.Needed("%s is stale: %s", s.Path, strings.ReplaceAll(err.Error(), "\n", "; ")), nil
	}
	return step.OK(), checkClash(env.Host, s.Path, spec)
}

// Apply implements [step.Handler].
func (s Handler) Apply(ctx context.Context, tx *step.Tx) (string, error) {
	n, err := s.observe(tx.Env)
	if err != nil {
		return "", err
	}
	status, err := s.checkSpec(tx.Env, n)
	message := s.Path + " is in place"
	switch {
	case err != nil:
	case status.State != protocol.StepNeeded:
		err = tx.Claim(s.Path)
	case n.empty():
		message, err = "removed "+s.Path, tx.RemoveFile(ctx, s.Path)
	default:
		message, err = s.write(ctx, tx, n)
	}
	if err != nil || s.Refresh || !tx.Host.HasSystemd() {
		return message, err
	}
	return message, s.installUnits(ctx, tx)
}

func (s Handler) write(ctx context.Context, tx *step.Tx, n node) (string, error) {
	dir, err := tx.Scratch()
	if err != nil {
		return "", err
	}
	// The draft keeps the spec's base name, since amd-ctk up to 1.2 accepts no other.
	draft := path.Join(dir, path.Base(s.Path))
	if err := s.generate(ctx, tx.Host, draft); err != nil {
		return "", err
	}
	spec, err := read(tx.Host, draft)
	if err == nil {
		err = n.matches(spec)
	}
	if err != nil {
		return "", fmt.Errorf("%s wrote a wrong spec, so %s is unchanged: %w; "+
			"check the node's driver and device nodes, then install again", s.Generate[0], s.Path, err)
	}
	if err := makePortable(spec); err != nil {
		return "", err
	}
	if err := n.accepts(spec.Version); err != nil {
		return "", fmt.Errorf("%s cannot be written: %w; upgrade the runtime", s.Path, err)
	}
	if err := checkClash(tx.Host, s.Path, spec); err != nil {
		return "", err
	}
	data, err := json.MarshalIndent(spec, "", "  ")
	if err != nil {
		return "", err
	}
	message := fmt.Sprintf("wrote %s, at cdiVersion %s", s.Path, spec.Version)
	return message, tx.WriteFile(ctx, s.Path, append(data, '\n'), host.Perm{Mode: 0o644})
}

// generate runs the vendor's two commands on draft.
func (s Handler) generate(ctx context.Context, h *host.Host, draft string) error {
	run := func(command []string) (string, error) {
		out, err := h.Run(ctx, host.Command{Args: append(slices.Clone(command), draft), Timeout: commandTimeout, Logged: true})
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%w; install it, or turn the step %s off", err, s.Name)
		}
		return out, err
	}
	// A killed run may have left a draft, which would pass for the output of a generator that writes nothing.
	if err := h.Remove(draft); err != nil {
		return err
	}
	if _, err := run(s.Generate); err != nil {
		return fmt.Errorf("generating %s: %w", s.Path, err)
	}
	if len(s.Validate) == 0 {
		return nil
	}
	out, err := run(s.Validate)
	if err == nil && !strings.Contains(out, s.ValidOutput) {
		err = fmt.Errorf("%s says %q; the devices may have been changing, so install again", s.Validate[0], strings.TrimSpace(out))
	}
	if err != nil {
		return fmt.Errorf("validating the new %s: %w", s.Path, err)
	}
	return nil
}
