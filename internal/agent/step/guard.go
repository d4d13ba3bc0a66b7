package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// The watcher is a second agent that systemd runs, outside the Job. It waits
// for the node's lock, so it wakes the moment that the Job ends or dies, or at
// boot after a power cut, and then restores whatever is still guarded.
const (
	watcherUnit  = "kubectl-accel-recover.service"
	watcherFile  = UnitDir + "/" + watcherUnit
	watcherAgent = "/usr/local/sbin/kubectl-accel-recover"
)

// guardTime bounds guarded work, so that a later change to a file is known not to be ours.
const guardTime = 30 * time.Minute

// guarded runs do, and then puts back every file under paths that is gone or changed.
//
// The copies are in the journal before do starts. Hiding the paths behind
// mounts would be neater, but scripts that remove or rename them would fail.
func (env *Env) guarded(ctx context.Context, paths []string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, guardTime)
	defer cancel()
	backups, err := backUpTrees(env.Host, paths)
	if err != nil {
		return fmt.Errorf("copying the files to preserve: %w", err)
	}
	if len(backups) == 0 {
		return do(ctx)
	}
	deadline, _ := ctx.Deadline()
	env.Journal.Guard = &journal.Guard{Until: deadline.Add(cleanUpTime).UTC(), Backups: backups}
	err = env.Journal.Save()
	// Without systemd nothing can outlive the Job, so the next task restores the copies.
	if err == nil && env.Host.HasSystemd() {
		if err = env.startWatcher(ctx); err != nil {
			err = fmt.Errorf("no package was changed, because %s did not start (it restores preserved files if the Job is killed): %w; "+
				"fix that and run the command again", watcherUnit, err)
		}
	}
	if err == nil {
		err = do(ctx)
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	return errors.Join(err, env.releaseGuard(ctx))
}

// backUpTrees copies paths, what is under them, and what they lead to if they are links.
func backUpTrees(h *host.Host, paths []string) ([]journal.Backup, error) {
	var backups []journal.Backup
	size := 0
	var walk func(name string) error
	walk = func(name string) error {
		if info, err := h.Lstat(name); err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return nil // a socket or the like has no content to keep
		}
		b, err := backUp(h, name)
		if err != nil || b == nil {
			return err
		}
		size += len(name) + len(b.Data)
		if size > maxBackup {
			return fmt.Errorf("with %s they exceed the limit of %d MiB: move the large files away and run again", name, maxBackup>>20)
		}
		backups = append(backups, *b)
		if !b.Dir {
			return nil
		}
		entries, err := h.ReadDir(name)
		for _, entry := range entries {
			err = errors.Join(err, walk(path.Join(name, entry.Name())))
		}
		return err
	}
	for _, name := range paths {
		target, err := h.Resolve(name)
		if err == nil && target != name {
			err = walk(target)
		}
		if err = errors.Join(err, walk(name)); err != nil {
			return nil, err
		}
	}
	return backups, nil
}

// releaseGuard restores the guarded files, if there are any, and ends the guard.
func (env *Env) releaseGuard(ctx context.Context) error {
	guard := env.Journal.Guard
	if guard == nil {
		return nil
	}
	var errs []error
	for _, b := range guard.Backups {
		errs = append(errs, putBack(env.Host, &b, guard.Until))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("restoring preserved files, whose copies stay in %s for the next run: %w", journal.Dir, err)
	}
	if err := env.removeWatcher(ctx); err != nil {
		return err
	}
	env.Journal.Guard = nil
	return env.Journal.Save()
}

// putBack restores one guarded file, unless it is unchanged or someone else changed it after until.
func putBack(h *host.Host, b *journal.Backup, until time.Time) error {
	current, err := backUp(h, b.Path)
	if err != nil {
		return err
	}
	if current == nil {
		// A script may have removed the folder above a preserved file too.
		dir, err := h.Local(path.Dir(b.Path))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return restore(h, b.Path, b)
	}
	info, err := h.Lstat(b.Path)
	if err != nil || current.Dir || info.ModTime().After(until) || fingerprint(current) == fingerprint(b) && current.Perm == b.Perm {
		return err
	}
	return restore(h, b.Path, b)
}

func (env *Env) startWatcher(ctx context.Context) error {
	// At boot the first task restores the files before the runtime reads them. While the Job has the
	// lock it gives up at once, since a unit that is still starting would hold up a restart of those after it.
	atBoot, bootErr := protocol.EncodeTask(protocol.Task{Action: protocol.Recover, OnHost: true, TimeoutSeconds: 1})
	onDeath, deathErr := protocol.EncodeTask(protocol.Task{
		Action: protocol.Recover, OnHost: true, TimeoutSeconds: int(2 * guardTime.Seconds()),
	})
	if err := errors.Join(bootErr, deathErr); err != nil {
		return err
	}
	agent, err := os.Open(env.Executable)
	if err != nil {
		return err
	}
	defer agent.Close()
	if err := env.Host.WriteFile(watcherAgent, agent, host.Perm{Mode: 0o700}); err != nil {
		return err
	}
	unit := fmt.Appendf(nil, `[Unit]
Description=Restore the files that kubectl accel preserves, if its Job is killed
RequiresMountsFor=%s
Before=containerd.service crio.service docker.service kubelet.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=-%[2]s %[3]s
ExecStart=-%[2]s %[4]s

[Install]
WantedBy=multi-user.target
`, journal.Dir, watcherAgent, atBoot, onDeath)
	if err := env.Host.WriteFile(watcherFile, bytes.NewReader(unit), host.Perm{Mode: 0o644}); err != nil {
		return err
	}
	if err := env.systemctl(ctx, "enable", watcherUnit); err != nil {
		return err
	}
	// Not "start": the watcher of an earlier guard may still be starting, from a unit that has been removed since.
	return env.systemctl(ctx, "restart", "--no-block", watcherUnit)
}

// removeWatcher does not stop the watcher, which may be this very process. It ends once it has had the lock.
func (env *Env) removeWatcher(ctx context.Context) error {
	loaded := env.Host.Exists(watcherFile)
	for _, name := range []string{UnitDir + "/multi-user.target.wants/" + watcherUnit, watcherFile, watcherAgent} {
		// On a read-only /usr, removing a file fails even if it does not exist, so look first.
		if _, err := env.Host.Lstat(name); err != nil {
			_ = env.Host.RemoveTemp(name)
		} else if err := env.Host.Remove(name); err != nil {
			return err
		}
	}
	if loaded {
		_ = env.systemctl(ctx, "daemon-reload") // if this fails, any later reload drops the unit
	}
	return nil
}
