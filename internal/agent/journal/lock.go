package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

const lockRetry = 50 * time.Millisecond

// Open waits for the node's one lock and reads the journal.
func Open(ctx context.Context, h *host.Host) (*Journal, error) {
	lock, err := Lock(ctx, h, Dir)
	if err != nil {
		return nil, err
	}
	j, err := Read(h)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	j.lock = lock
	return j, nil
}

// Lock makes a folder of the agent's, and waits until it holds it alone. The kernel frees
// the lock when its holder dies, so it is never stale.
func Lock(ctx context.Context, h *host.Host, name string) (*os.File, error) {
	dir, err := h.Local(name)
	if err != nil {
		return nil, err
	}
	for {
		lock, err := tryLock(dir)
		if err != nil {
			return nil, fmt.Errorf("locking %s: %w", name, err)
		}
		if lock != nil {
			return lock, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another agent is at work on the node and holds %s (%w): "+
				"run the command again when that agent has ended",
				name, context.Cause(ctx))
		case <-time.After(lockRetry):
		}
	}
}

// tryLock locks the folder itself, which leaves no file behind. It returns nil if the folder is busy.
func tryLock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = nil
		}
		return nil, errors.Join(err, f.Close())
	}
	// The last holder may have removed the folder between the open and the lock.
	held, _ := f.Stat()
	if current, err := os.Stat(dir); err != nil || !os.SameFile(held, current) {
		return nil, f.Close()
	}
	if err := f.Chmod(0o700); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close frees the lock. If nothing of ours is left on the node, the state folder goes too.
func (j *Journal) Close() error {
	err := errors.Join(j.host.RemoveAll(ScratchDir), j.host.RemoveTemp(file))
	if dir, linkErr := j.host.LocalLink(Dir); linkErr == nil {
		_ = syscall.Rmdir(dir) // fails unless it is an empty folder
	}
	return errors.Join(err, j.lock.Close())
}
