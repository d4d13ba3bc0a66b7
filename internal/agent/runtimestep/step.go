// Package runtimestep is the host step that changes the container runtime: it turns CDI on, or adds a wrapper of runc as a handler.
//
// A mistake here leaves a node on which no container starts, so that no pod could mend it. A task therefore only plans a
// change and lays its files out. A systemd unit then puts them in place, has the runtime read them, and starts a container.
// If that fails or is cut short, the unit takes the change back, with no help from the cluster.
package runtimestep

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

// Node is the node whose runtime is changed.
type Node struct {
	*step.Env
	// AllowRestart and Attempt are those of the [protocol.Task].
	AllowRestart bool
	Attempt      string
	// Connect, if set, stands in for [daemon.At].
	Connect func(daemon.Address) daemon.Daemon
}

func (n *Node) connect(a daemon.Address) daemon.Daemon {
	if n.Connect != nil {
		return n.Connect(a)
	}
	return daemon.At(n.Host, a)
}

func (n *Node) logf(format string, args ...any) {
	if n.Host.Log != nil {
		fmt.Fprintf(n.Host.Log, format+"\n", args...)
	}
}

func (n *Node) claim(name string) journal.Claim { return journal.Claim{Bundle: n.Bundle, Step: name} }

func failed(name string, err error) protocol.StepResult {
	return protocol.StepResult{Name: name, State: protocol.StepFailed, Message: err.Error()}
}

// result reports a plan.
func (p *plan) result() protocol.StepResult {
	status, record := p.RuntimeStatus, p.change.Before
	result := protocol.StepResult{Name: record.Step, State: protocol.StepOK, Runtime: &status}
	switch {
	case p.Work != "":
		result.State, result.Message = protocol.StepNeeded, p.reason
	case p.Manual != "":
		result.State, result.Message = protocol.StepKept, p.Manual
	}
	if f := record.Failure; f != nil && result.State != protocol.StepOK {
		status.Failure, status.Unproven = f.Message, f.Unproven
	}
	return result
}

// Check says how a step stands. It changes nothing.
func (n *Node) Check(ctx context.Context, name string, s protocol.RuntimeStep) protocol.StepResult {
	record := n.Journal.Runtime(n.claim(name))
	switch c, err := readChange(n.Host); {
	case err != nil:
		return failed(name, err)
	case c != nil && !c.ended():
		return protocol.StepResult{
			Name: name, State: protocol.StepNeeded, Message: "a change of the runtime has not ended",
			Runtime: &protocol.RuntimeStatus{Busy: true, Work: c.Work},
		}
	case c != nil && c.Before.Claim == record.Claim:
		record = c.record(n.Host)
	}
	p, err := n.planInstall(ctx, record, s)
	if err != nil {
		return failed(name, err)
	}
	return p.result()
}

// Steps names the bundle's steps that a purge would have to undo.
func (n *Node) Steps() (names []string) {
	j, err := journal.Read(n.Host)
	if err != nil {
		return nil
	}
	if c, _ := readChange(n.Host); c != nil && c.Stage != undone && c.After.Changed() {
		j.SetRuntime(c.After)
	}
	for _, r := range j.Runtimes {
		if r.Bundle == n.Bundle && r.Changed() {
			names = append(names, r.Step)
		}
	}
	return names
}

// Apply does the work that a step needs, if it may. The caller has locked the journal and run [Node.Settle].
func (n *Node) Apply(ctx context.Context, name string, s protocol.RuntimeStep) protocol.StepResult {
	p, err := n.planInstall(ctx, n.Journal.Runtime(n.claim(name)), s)
	if err != nil {
		return failed(name, err)
	}
	if p.Work == "" || p.Work.NeedsConsent() && !n.AllowRestart {
		return p.result()
	}
	if p.Via == protocol.ViaHandler && len(s.Files) == 0 {
		if _, err := n.Host.LookPath(s.Handler.Program); err != nil {
			return failed(name, fmt.Errorf("%w; install it in an earlier host step", err))
		}
	}
	if failure := n.try(ctx, p); failure != nil {
		return *failure
	}
	result := n.Check(ctx, name, s)
	switch result.State {
	case protocol.StepNeeded:
		result.State, result.Message = protocol.StepFailed, "the step was applied, but a problem remains: "+result.Message
	case protocol.StepOK:
		result.State, result.Message = protocol.StepChanged, p.change.summary()
	}
	return result
}

// try makes a plan's change, unless this attempt has failed at it already. It returns the result of a failure, or nil.
func (n *Node) try(ctx context.Context, p *plan) *protocol.StepResult {
	record := &p.change.Before
	if record.Failure == nil || n.Attempt == "" || record.Failure.Attempt != n.Attempt {
		if err := n.execute(ctx, p); err != nil {
			return new(failed(record.Step, err))
		}
		record.Failure = n.Journal.Runtime(record.Claim).Failure
	}
	if record.Failure == nil {
		return nil
	}
	result := p.result()
	result.State, result.Message = protocol.StepFailed, record.Failure.Message
	return &result
}

// summary says what a change that is done has done.
func (c *change) summary() string {
	const proved = ", and a new container started"
	switch c.Work {
	case protocol.WorkFiles:
		return "wrote " + c.Files[0].Path
	case protocol.WorkPrograms:
		return "replaced the handler's files" + proved
	case protocol.WorkEdit:
		return "edited " + c.Config.Path + proved
	case protocol.WorkReload:
		return "Docker has reloaded " + c.Config.Path + proved
	}
	return "containerd was restarted with " + c.Config.Path + proved
}

// Settle waits for the end of a change that an earlier task began, and records its outcome. The caller has locked the journal.
func (n *Node) Settle(ctx context.Context) error { return n.settle(ctx, nil) }

// Reprove fails if the last change left the node unproven, and containers still do not start.
func (n *Node) Reprove(ctx context.Context) error {
	for _, r := range n.Journal.Runtimes {
		if r.Failure == nil || !r.Failure.Unproven || !n.supported() {
			continue
		}
		e, err := n.inspect(ctx)
		if err != nil {
			return err
		}
		image, err := n.connect(e.address).SandboxImage(ctx)
		if err = cmp.Or(err, n.prove(ctx, e.address, daemon.Proof{Image: image})); err != nil {
			return errors.Join(errors.New(r.Failure.Message), err)
		}
		r.Failure.Unproven = false
		if err := n.Journal.Save(); err != nil {
			return err
		}
	}
	return nil
}
