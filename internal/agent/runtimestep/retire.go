package runtimestep

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/step"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/survey"
)

// A running container calls the program that started it, by its path, to be stopped, entered or removed. That holds for the
// pod of the very task that removes the program. So a script that runs runc takes the program's place until the next boot.
// A link would not do: an installer that copies its program over the link would overwrite runc.
const (
	forwarderMark = "kubectl-accel-forwarder"
	forwarderText = "#!/bin/sh\n# " + forwarderMark + ": running containers need this file. It is removed at the next boot.\nexec %s \"$@\"\n"
	// The unit removes the file only if that is still the script, and then removes itself.
	sweepText = `[Unit]
Description=Remove what stood in for a container runtime (kubectl accel)
RequiresMountsFor=%[1]s

[Service]
Type=oneshot
ExecStart=-/usr/bin/env find %[1]s -maxdepth 0 -size -2 -exec grep -q ` + forwarderMark + ` {} \; -delete
%[2]sExecStart=/usr/bin/env rm -f %[3]s %[4]s

[Install]
WantedBy=multi-user.target
`
)

func (n *Node) isForwarder(name string) bool {
	const block = 512
	info, err := n.Host.Stat(name)
	return err == nil && info.Size() <= block && strings.Contains(n.Host.Text(name), forwarderMark)
}

// retire deletes files that a step added, and the folders that it made, as far as nothing needs them. It can be run twice.
// kept says that all of them had to stay, and the note says what did and why.
func (n *Node) retire(
	ctx context.Context, program string, files []journal.RuntimeFile, folders []string,
) (kept bool, note string, err error) {
	var ours, notes []string
	for _, f := range files {
		have, err := sumOf(n.Host, f.Path)
		switch {
		case err != nil:
			return false, "", err
		case have == f.SHA256:
			ours = append(ours, f.Path)
		case have != "" && !n.isForwarder(f.Path):
			notes = append(notes, f.Path+" was changed later, and stays")
		}
	}
	real, err := n.Host.Resolve(program)
	if err != nil {
		return false, "", err
	}
	// A program that is someone else's by now may need the files that we put beside it.
	needed := ours
	if len(notes) > 0 && !slices.Contains(ours, real) {
		needed = append(slices.Clone(ours), real)
	}
	if len(ours) > 0 {
		if named, err := step.NamedByRuntime(n.Host, needed...); err != nil || named != "" {
			return true, "left in place: " + named + ". To remove it, take that setting out, restart that runtime, then install and purge again", err
		}
	}
	inUse, complete := survey.ContainerPrograms(n.Host)
	for _, name := range ours {
		if name == real && (!complete || slices.Contains(inUse, program)) {
			notes = append(notes, program+" passes running containers on to runc until the next boot")
			err = n.leaveForwarder(ctx, name, folders)
		} else {
			err = n.Host.Remove(name)
		}
		if err != nil {
			return false, "", err
		}
		n.logf("retired %s", name)
	}
	n.removeEmpty(folders...)
	return false, strings.Join(notes, "; "), nil
}

func (n *Node) leaveForwarder(ctx context.Context, name string, folders []string) error {
	target, err := n.Host.LookPath(runc)
	if err != nil {
		target = runc // the shim's own PATH has it
	}
	if n.Host.HasSystemd() && plainPath(name) {
		var sweeps strings.Builder
		for _, dir := range slices.Backward(folders) {
			if strings.HasPrefix(name, dir+"/") {
				fmt.Fprintf(&sweeps, "ExecStart=-/usr/bin/env rmdir %s\n", dir)
			}
		}
		unit := "kubectl-accel-sweep-" + sum([]byte(name))[:8] + ".service"
		text := fmt.Sprintf(sweepText, name, sweeps.String(), path.Join(wantsDir, unit), path.Join(step.UnitDir, unit))
		// A unit from an earlier purge knows of more folders.
		if !n.Host.Exists(path.Join(wantsDir, unit)) {
			if err := n.enable(ctx, unit, text); err != nil {
				return err
			}
		}
	}
	return n.Host.WriteFile(name, strings.NewReader(fmt.Sprintf(forwarderText, target)), host.Perm{Mode: 0o550})
}
