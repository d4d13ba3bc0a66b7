package step

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
)

// AgentOnHost is where [Tx.InstallAgent] puts the agent. SELinux lets systemd start programs from there.
const AgentOnHost = "/usr/local/sbin/kubectl-accel-agent"

// InstallAgent copies this agent to [AgentOnHost], for units to run.
func (tx *Tx) InstallAgent(ctx context.Context) error {
	data, err := os.ReadFile(tx.Executable)
	if err != nil {
		return fmt.Errorf("reading the agent: %w", err)
	}
	return tx.WriteFile(ctx, AgentOnHost, data, host.Perm{Mode: 0o700})
}

// CheckAgent says why [Tx.InstallAgent] has work to do, or returns "".
func (env *Env) CheckAgent() (string, error) {
	installed, err := env.Host.ReadFile(AgentOnHost)
	if err != nil || env.Unclaimed(AgentOnHost) {
		return AgentOnHost + " is not installed for this bundle", nil
	}
	var entry *journal.Entry
	if name, err := env.Host.Resolve(AgentOnHost); err == nil {
		entry = env.Journal.Find(journal.File, name)
	}
	switch {
	case entry != nil && len(entry.Claims) > 1:
		// An agent that bundles share is left as it is. Those from different releases would replace it in turn, at every install.
		return "", nil
	case env.Borrowed:
		// An install would not put this agent there, so only the journal can tell whether the file is right.
		if entry != nil && entry.Content != fingerprint(&journal.Backup{Data: installed}) {
			return AgentOnHost + " was changed", nil
		}
		return "", nil
	}
	own, err := os.ReadFile(env.Executable)
	if err != nil {
		return "", fmt.Errorf("reading the agent: %w", err)
	}
	if !bytes.Equal(own, installed) {
		return AgentOnHost + " is from another release", nil
	}
	return "", nil
}
