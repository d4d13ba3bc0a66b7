package runtimestep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Run is the unit's work. It carries the node's change out if that is new. A change that was cut short is
// taken back, since nothing is known of why. ready is called once the runtime's files are fit to start it from.
func (n *Node) Run(ctx context.Context, ready func()) error {
	lock, err := journal.Lock(ctx, n.Host, changeDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := readChange(n.Host)
	if err != nil {
		return err
	}
	switch {
	case c == nil || c.ended():
		ready()
	case c.Stage == staged && c.Boot == bootID(n.Host):
		ready()
		err = n.carryOut(ctx, c)
	default:
		c.Cause = cmp.Or(c.Cause, n.cutShort(c))
		err = n.takeBack(ctx, c, ready)
	}
	if err != nil {
		return err
	}
	return n.tidy(ctx, c)
}

func (n *Node) cutShort(c *change) string {
	if c.Boot != bootID(n.Host) {
		return "the node went down in the middle of the change"
	}
	return "the change was cut short"
}

// carryOut makes the change, or takes it back. It returns an error only if neither has come to an end.
func (n *Node) carryOut(ctx context.Context, c *change) error {
	err := n.advance(ctx, c)
	if err == nil {
		if err = n.enter(c, done); err == nil {
			return nil
		}
		c.Stage = restarting
	}
	c.Cause = err.Error()
	// The way back must not depend on this, since the disk may be full.
	_ = n.enter(c, c.Stage)
	return n.takeBack(ctx, c, func() {})
}

func (n *Node) advance(ctx context.Context, c *change) error {
	proved := c.Work.NeedsConsent()
	if proved {
		if err := n.prove(ctx, c.Daemon, c.plainProof()); err != nil {
			return fmt.Errorf("even before the change, %w", err)
		}
	}
	for _, s := range c.swaps() {
		if have, err := sumOf(n.Host, s.Path); err != nil || have != s.Was {
			return cmp.Or(err, fmt.Errorf("someone changed %s during the change", s.Path))
		}
	}
	if err := n.enter(c, swapping); err != nil {
		return err
	}
	for _, s := range c.swaps() {
		if err := s.forward(n.Host); err != nil {
			return err
		}
		n.logf("replaced %s", s.Path)
	}
	if len(c.Validate) > 0 {
		if _, err := n.Host.Output(ctx, c.Validate...); err != nil {
			return fmt.Errorf("%s does not accept its configuration: %w", nameOf(c.Daemon), err)
		}
	}
	if c.restarts() {
		if err := n.enter(c, restarting); err != nil {
			return err
		}
		if err := n.putInForce(ctx, c, c.Config.forward, c.Want, c.Gone); err != nil {
			return err
		}
	}
	if !proved {
		return nil
	}
	return n.prove(ctx, c.Daemon, c.Proofs...)
}

func (c *change) restarts() bool {
	return c.Work == protocol.WorkRestart || c.Work == protocol.WorkReload
}

// plainProof is one that must pass with or without the change.
func (c *change) plainProof() daemon.Proof { return daemon.Proof{Image: c.Proofs[0].Image} }

// takeBack restores the files, and proves that the runtime works with them.
func (n *Node) takeBack(ctx context.Context, c *change, ready func()) error {
	if c.Stage == staged {
		ready()
		c.Outcome = "Nothing was changed"
		return n.enter(c, undone)
	}
	note, err := n.restore(c)
	ready()
	if err != nil {
		return fmt.Errorf("restoring the files after this: %s: %w", c.Cause, err)
	}
	c.Outcome = "The change was undone" + note
	if !c.Work.NeedsConsent() {
		return n.enter(c, undone)
	}
	switch err := n.proveBack(context.WithoutCancel(ctx), c); {
	case err == nil:
		c.Outcome += ", and containers start as before"
	case ctx.Err() != nil:
		// The node is going down, most likely. The unit is still enabled, and so finishes this at the next boot.
		return err
	default:
		c.Unproven = true
		c.Outcome += fmt.Sprintf(", but %v. On the node, see 'journalctl -u %s -u %s'", err, unitOf(c.Daemon), unitName)
	}
	return n.enter(c, undone)
}

// restore puts the old files back. New ones stay for now, since the runtime may still run them.
func (n *Node) restore(c *change) (note string, err error) {
	if s := c.Config; s != nil {
		have, _ := sumOf(n.Host, s.Path)
		old, _ := sumOf(n.Host, s.beside("old"))
		if old != s.Was {
			note = ", with the settings that ran put back in " + s.Path
		}
		if !slices.Contains([]string{"", s.Was, s.SHA256, old}, have) && !n.isSpelledOut(*s, have) {
			rejected := s.Path + ".rejected"
			if n.Host.Link(s.Path, rejected) == nil {
				note += ", and someone's later edit was saved as " + rejected
			}
		}
		err = s.backward(n.Host)
	}
	for _, s := range c.Files {
		if s.Was != "" {
			err = errors.Join(err, s.backward(n.Host))
		}
	}
	n.logf("restored the files")
	return note, err
}

func (n *Node) proveBack(ctx context.Context, c *change) error {
	want, rebooted := daemon.State{Default: c.BackDefault}, c.Boot != bootID(n.Host)
	if c.Stage == swapping && c.restarts() && !rebooted && n.mayRunNew(ctx, c) {
		c.Stage = restarting
	}
	if !c.restarts() || c.Stage != restarting {
		want = daemon.State{}
	}
	// A runtime that never read the new files needs no restart. After a boot, it has started from the restored ones.
	if c.Stage != restarting || !c.restarts() || rebooted {
		limit := settleTime
		if rebooted {
			limit += restartTime
		}
		err := n.await(ctx, c.Daemon, limit, want, "")
		if err == nil {
			err = n.prove(ctx, c.Daemon, c.plainProof())
		}
		if err == nil || !c.restarts() || !rebooted {
			return err
		}
	}
	if err := n.putInForce(ctx, c, c.Config.backward, want, ""); err != nil {
		return err
	}
	return n.prove(ctx, c.Daemon, c.plainProof())
}

// mayRunNew reports whether the runtime has the new settings although the unit never restarted it, as when it
// restarted by itself while the new file was in place. One that does not answer may have failed on that file.
func (n *Node) mayRunNew(ctx context.Context, c *change) bool {
	if n.await(ctx, c.Daemon, settleTime, daemon.State{}, "") != nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	state, err := n.connect(c.Daemon).State(ctx)
	return err != nil || lacks(state, c.Want, c.Gone) == nil
}

// tidy removes what an ended change has laid out, and last the unit. It can be run twice.
func (n *Node) tidy(ctx context.Context, c *change) error {
	if c == nil {
		return n.removeUnit(ctx)
	}
	for _, s := range c.swaps() {
		if err := errors.Join(n.Host.Remove(s.beside("new")), n.Host.Remove(s.beside("old")), n.Host.RemoveTemp(s.Path)); err != nil {
			return err
		}
	}
	if c.Stage == undone && !c.Unproven {
		if _, _, err := n.retire(ctx, c.After.Program, c.added(), c.Folders); err != nil {
			return err
		}
	}
	n.logf("tidied up")
	return n.removeUnit(ctx)
}
