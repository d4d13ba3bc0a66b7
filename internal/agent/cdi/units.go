package cdi

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
)

// The service runs this step on the node, with no cluster. Nothing is ordered
// after it, so it cannot hold up a boot. systemd drops the path unit's events
// while the service runs; the second pass makes up for those. A driver that
// loads causes bursts of them, hence no limit on starts.
//
// The path unit also fires when a program closes a watched device. That is the
// only sign of a repartition that adds no device node, but a monitor does it all
// day, so the service yields the CPU and keeps systemd's lines out of the log.
const (
	serviceText = `[Unit]
Description=Keep a CDI spec true (kubectl accel, bundle %[1]s)
RequiresMountsFor=%[2]s
StartLimitIntervalSec=0

[Service]
Type=oneshot
Nice=19
StandardOutput=null
StandardError=journal
SyslogLevel=notice
LogLevelMax=notice
ExecStart=-%[3]s
ExecStart=/bin/sleep 2
ExecStart=%[3]s

[Install]
WantedBy=multi-user.target
`
	pathText = `[Unit]
Description=Watch the devices of a CDI spec (kubectl accel, bundle %s)

[Path]
%s
[Install]
WantedBy=multi-user.target
`
)

type unit struct{ name, text string }

func (u unit) file() string { return path.Join(step.UnitDir, u.name) }

func (u unit) watches() bool { return path.Ext(u.name) == ".path" }

func (s Handler) units(env *step.Env) ([]unit, error) {
	refresh := s.CDI
	refresh.Refresh = true
	task, err := protocol.EncodeTask(protocol.Task{
		Action: protocol.Apply, OnHost: true, Bundle: env.Bundle, Steps: []protocol.HostStep{{Name: s.Name, CDI: &refresh}},
	})
	if err != nil {
		return nil, err
	}
	name := "kubectl-accel-" + env.Bundle + "-" + s.Name
	units := []unit{{name + ".service", fmt.Sprintf(serviceText, env.Bundle, journal.Dir, step.AgentOnHost+" "+task)}}
	if len(s.Watch) == 0 {
		return units, nil
	}
	var watches strings.Builder
	for _, watched := range s.Watch {
		if strings.ContainsAny(watched, "\\\r\n") {
			return nil, fmt.Errorf("a systemd unit cannot watch the path %q", watched)
		}
		fmt.Fprintf(&watches, "PathChanged=%s\n", strings.ReplaceAll(watched, "%", "%%"))
	}
	return append(units, unit{name + ".path", fmt.Sprintf(pathText, env.Bundle, watches.String())}), nil
}

// checkUnits says what is wrong with the systemd units or the agent that they run, or returns "".
func (s Handler) checkUnits(ctx context.Context, env *step.Env) (string, error) {
	units, err := s.units(env)
	if err != nil {
		return "", err
	}
	for _, u := range units {
		if text, err := env.Host.ReadFile(u.file()); err != nil || string(text) != u.text {
			return u.name + " is missing or out of date", nil
		}
		if !env.Host.Exists(path.Join(step.UnitDir, "multi-user.target.wants", u.name)) {
			return u.name + " is not enabled", nil
		}
		if !u.watches() {
			continue
		}
		// An error is no reason for work: where systemd cannot be asked, a Job could not restart the unit either.
		state, _ := env.Host.Output(ctx, "systemctl", "is-active", u.name)
		if slices.Contains([]string{"inactive", "failed"}, strings.TrimSpace(state)) {
			return u.name + " is not running", nil
		}
	}
	return env.CheckAgent()
}

func (s Handler) installUnits(ctx context.Context, tx *step.Tx) error {
	if lack, err := s.checkUnits(ctx, tx.Env); err != nil || lack == "" {
		return err
	}
	units, err := s.units(tx.Env)
	if err != nil {
		return err
	}
	if err := tx.InstallAgent(ctx); err != nil {
		return err
	}
	for _, u := range units {
		if err := tx.WriteFile(ctx, u.file(), []byte(u.text), host.Perm{Mode: 0o644}); err != nil {
			return err
		}
		if err := tx.EnableUnit(ctx, u.name); err != nil {
			return err
		}
		// The spec is right already, so only the path unit needs to start. Waiting for that is safe, since it runs
		// no agent that would need the node's lock.
		if u.watches() {
			if _, err := tx.Host.Output(ctx, "systemctl", "restart", u.name); err != nil {
				return err
			}
		}
	}
	return nil
}
