package runtimestep

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/confedit"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/daemon"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// Both ways together stay within [protocol.RuntimeChangeSeconds].
const (
	restartTime = 90 * time.Second
	// settleTime is how long the runtime may take to answer with its new settings.
	settleTime = 30 * time.Second
	proofTime  = 45 * time.Second
	// proofTries is how often a container must fail to start before that is believed.
	proofTries = 3
	pollTime   = 250 * time.Millisecond
)

// putInForce has the runtime read its files, and waits until it runs with them. place puts its main file in place.
func (n *Node) putInForce(ctx context.Context, c *change, place func(*host.Host) error, want daemon.State, gone string) (err error) {
	verb, unit := "restart", unitOf(c.Daemon)
	if c.Work == protocol.WorkReload {
		verb = "reload"
		defer func() { err = errors.Join(err, place(n.Host)) }()
		if err := n.spellOut(*c.Config); err != nil {
			return err
		}
	} else {
		// A runtime that failed to start has used up the starts that systemd allows it.
		_, _ = n.Host.Output(ctx, "systemctl", "reset-failed", unit)
	}
	n.logf("systemctl %s %s", verb, unit)
	if _, err := n.Host.Run(ctx, host.Command{Args: []string{"systemctl", verb, unit}, Timeout: restartTime}); err != nil {
		return fmt.Errorf("%s did not %s: %w", nameOf(c.Daemon), verb, err)
	}
	return n.await(ctx, c.Daemon, settleTime, want, gone)
}

// spelledOut returns Docker's file with its defaults for handlers in it. On a reload, Docker keeps each setting that its file lacks.
func spelledOut(data []byte) ([]byte, error) {
	tree, err := confedit.Parse(confedit.JSON{}, data)
	if err != nil {
		return nil, err
	}
	c := config{docker: true}
	defaults := []confedit.Setting{set(c.defaultKey(), runc), set(c.handlerKey(), map[string]any{})}
	return confedit.Apply(confedit.JSON{}, data, slices.DeleteFunc(defaults, func(s confedit.Setting) bool {
		return tree.Get(s.Key...) != nil && tree.Get(s.Key...) != ""
	})...)
}

func (n *Node) spellOut(s swap) error {
	perm := host.Perm{Mode: 0o644}
	if info, err := n.Host.Stat(s.Path); err == nil {
		perm = host.PermOf(info)
	}
	data, err := n.Host.ReadFile(s.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	full, err := spelledOut(data)
	if err != nil || bytes.Equal(full, data) {
		return err
	}
	return n.Host.WriteFile(s.Path, bytes.NewReader(full), perm)
}

// isSpelledOut reports whether a checksum is that of a file that [Node.spellOut] wrote.
func (n *Node) isSpelledOut(s swap, checksum string) bool {
	return slices.ContainsFunc([]string{"old", "new"}, func(which string) bool {
		data, _ := n.Host.ReadFile(s.beside(which))
		full, err := spelledOut(data)
		return err == nil && sum(full) == checksum
	})
}

// await waits until the runtime answers, and has the wanted settings.
func (n *Node) await(ctx context.Context, a daemon.Address, limit time.Duration, want daemon.State, gone string) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		state, err := n.connect(a).State(ctx)
		if err == nil {
			err = lacks(state, want, gone)
			if err == nil {
				return nil
			}
			// containerd reads its files once. Docker reloads some time after it is told to.
			if a.Kind == daemon.Containerd {
				return fmt.Errorf("containerd %w", err)
			}
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		pause(ctx)
	}
	return fmt.Errorf("%s was not ready within %s: %w", nameOf(a), limit, cmp.Or(last, context.Cause(ctx)))
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(pollTime):
	}
}

// lacks says how a state falls short.
func lacks(have, want daemon.State, gone string) error {
	if _, found := have.Handlers[gone]; found {
		return fmt.Errorf("still has the handler %s", gone)
	}
	if want.CDI && !have.CDI {
		return errors.New("runs with CDI off")
	}
	if want.Default != "" && want.Default != have.Default {
		return fmt.Errorf("has the default handler %s, not %s", have.Default, want.Default)
	}
	for name, w := range want.Handlers {
		h, found := have.Handlers[name]
		w.Type = cmp.Or(w.Type, h.Type)
		if !found || h != w {
			return fmt.Errorf("has the handler %s as %+v, not as %+v", name, h, w)
		}
	}
	return nil
}

// prove starts a new container for each proof.
func (n *Node) prove(ctx context.Context, a daemon.Address, proofs ...daemon.Proof) error {
	ctx, cancel := context.WithTimeoutCause(ctx, proofTime, fmt.Errorf("no answer within %s", proofTime))
	defer cancel()
	for _, proof := range proofs {
		n.logf("starting a container")
		if err := start(ctx, n.connect(a), proof); err != nil {
			return fmt.Errorf("no new container starts: %w", errors.Join(err, context.Cause(ctx)))
		}
	}
	return nil
}

// start tries a proof until its outcome is sure. On a slow node the kubelet may stop the pod each time, and then the
// pod's own container has to do.
func start(ctx context.Context, d daemon.Daemon, proof daemon.Proof) error {
	var failures, pods int
	for ; ; pause(ctx) {
		err := d.Prove(ctx, proof)
		switch {
		case errors.Is(err, daemon.ErrOnlyPod):
			pods++
		case !errors.Is(err, daemon.ErrDisturbed):
			failures++
		}
		if err == nil || pods == proofTries*(1+failures) {
			return nil
		}
		if failures == proofTries || ctx.Err() != nil {
			return err
		}
	}
}
