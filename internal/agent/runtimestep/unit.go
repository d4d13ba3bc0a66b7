package runtimestep

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

const (
	unitName = "kubectl-accel-runtime.service"
	// unitAgent is apart from [step.AgentOnHost], which a bundle of an earlier release may replace.
	unitAgent = step.AgentOnHost + "-runtime"
	wantsDir  = step.UnitDir + "/multi-user.target.wants"
	// unitStarts is how often a task starts a unit that ends with its change unfinished.
	unitStarts = 3
)

// The unit exists only for the length of a change. At boot, the runtimes wait until it has put their
// files back and reports that it is ready; it then goes on to the proof. If it dies or hangs, systemd starts it again.
const unitText = `[Unit]
Description=Change the container runtime, or take the change back (kubectl accel)
RequiresMountsFor=%s
Before=containerd.service docker.service
StartLimitIntervalSec=3600
StartLimitBurst=10

[Service]
Type=notify
ExecStart=%s %s
Restart=on-failure
RestartSec=1
RuntimeMaxSec=%d
StandardOutput=null
StandardError=journal

[Install]
WantedBy=multi-user.target
`

// enable writes a unit and its link by hand, since systemctl would not flush the link to the disk.
func (n *Node) enable(ctx context.Context, name, text string) error {
	file := path.Join(step.UnitDir, name)
	err := n.Host.WriteFile(file, strings.NewReader(text), host.Perm{Mode: 0o644})
	if err == nil && !n.Host.Exists(wantsDir) {
		err = n.Host.Mkdir(wantsDir, host.Perm{Mode: 0o755})
	}
	if err == nil {
		err = n.Host.Symlink(file, path.Join(wantsDir, name))
	}
	if err == nil {
		_, err = n.Host.Output(ctx, "systemctl", "daemon-reload")
	}
	return err
}

func (n *Node) installUnit(ctx context.Context, c *change) error {
	task, err := protocol.EncodeTask(protocol.Task{
		Action: protocol.ChangeRuntime, OnHost: true, TimeoutSeconds: protocol.RuntimeChangeSeconds,
	})
	if err != nil {
		return err
	}
	if err := n.copyIn(n.Executable, unitAgent, "", host.Perm{Mode: 0o700}); err != nil {
		return err
	}
	mounts := []string{journal.Dir, unitAgent}
	for _, s := range c.swaps() {
		if plainPath(s.Path) {
			mounts = append(mounts, s.Path)
		}
	}
	return n.enable(ctx, unitName, fmt.Sprintf(unitText, strings.Join(mounts, " "), unitAgent, task, protocol.RuntimeChangeSeconds))
}

func (n *Node) startUnit(ctx context.Context, verb string) error {
	_, _ = n.Host.Output(ctx, "systemctl", "reset-failed", unitName) // fails if the unit has never run
	if _, err := n.Host.Output(ctx, "systemctl", verb, unitName); err != nil {
		return fmt.Errorf("starting %s: %w", unitName, err)
	}
	return nil
}

func (n *Node) removeUnit(ctx context.Context) error {
	file := path.Join(step.UnitDir, unitName)
	loaded := n.Host.Exists(file)
	if err := errors.Join(n.Host.Remove(path.Join(wantsDir, unitName)), n.Host.Remove(file), n.Host.Remove(unitAgent)); err != nil || !loaded {
		return err
	}
	// The unit must not fail over this: systemd would start it again, with its program gone.
	_, _ = n.Host.Output(ctx, "systemctl", "daemon-reload")
	return nil
}

// execute hands a change to the unit, and waits for its end. The journal then holds the outcome.
func (n *Node) execute(ctx context.Context, p *plan) error {
	c := &p.change
	c.Work, c.Attempt, c.Boot = p.Work, n.Attempt, bootID(n.Host)
	if c.Work.NeedsConsent() {
		image, err := n.connect(c.Daemon).SandboxImage(ctx)
		if err != nil {
			return fmt.Errorf("finding an image to test the change with: %w", err)
		}
		for i := range c.Proofs {
			c.Proofs[i].Image = image
		}
	}
	lock, err := journal.Lock(ctx, n.Host, changeDir)
	if err != nil {
		return err
	}
	if err = n.enter(c, staged); err == nil {
		err = n.prepare(c)
	}
	switch {
	case err != nil:
	case c.Work.NeedsConsent():
		err = n.installUnit(ctx, c)
	default:
		err = n.carryOut(ctx, c)
	}
	if err = errors.Join(err, lock.Close()); err == nil && !c.ended() {
		n.logf("handing the change to %s", unitName)
		// The unit of the change before may not have quite ended, and then "start" would do nothing.
		err = n.startUnit(ctx, "restart")
	}
	return n.settle(ctx, err)
}

// settle waits until the node's change has ended, and moves its outcome to the journal. cause is why it never began, if that is known.
func (n *Node) settle(ctx context.Context, cause error) error {
	for range unitStarts {
		if !n.Host.Exists(changeDir) {
			return cause
		}
		lock, err := journal.Lock(ctx, n.Host, changeDir)
		if err != nil {
			return fmt.Errorf("waiting for %s, which continues by itself: %w", unitName, err)
		}
		ended, err := n.conclude(ctx, cause)
		if err = errors.Join(err, lock.Close()); err != nil || ended {
			return err
		}
		if err := n.startUnit(ctx, "start"); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s cannot undo its change: on the node, see 'journalctl -u %[1]s'", unitName)
}

// conclude moves the outcome of a change to the journal, unless the unit has yet to take the change back. No unit is at work meanwhile.
func (n *Node) conclude(ctx context.Context, cause error) (ended bool, err error) {
	c, err := readChange(n.Host)
	if err != nil {
		return false, err
	}
	if c == nil {
		return true, errors.Join(cause, n.Host.RemoveAll(changeDir))
	}
	if !c.ended() {
		if c.Stage != staged && c.Work.NeedsConsent() {
			return false, nil
		}
		c.Cause = n.cutShort(c)
		if cause != nil {
			c.Cause = cause.Error()
		}
		if err := n.takeBack(ctx, c, func() {}); err != nil {
			return false, errors.Join(cause, err)
		}
	}
	if err := n.tidy(ctx, c); err != nil {
		return false, err
	}
	n.Journal.SetRuntime(c.record(n.Host))
	if err := n.Journal.Save(); err != nil {
		return false, err
	}
	n.logf("recorded the outcome")
	return true, errors.Join(n.dropOriginals(), n.Host.RemoveAll(changeDir))
}
