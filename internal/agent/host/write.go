package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Perm is a file's mode and owner.
type Perm struct {
	// Mode holds Unix permission bits, with setuid, setgid and sticky.
	Mode uint32 `json:"mode"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
}

// PermOf returns the mode and owner of a file on the node.
func PermOf(info fs.FileInfo) Perm {
	stat := info.Sys().(*syscall.Stat_t)
	return Perm{Mode: uint32(stat.Mode) & 0o7777, UID: int(stat.Uid), GID: int(stat.Gid)} //nolint:unconvert // Mode is narrower on macOS
}

func (p Perm) String() string { return fmt.Sprintf("mode %04o and owner %d:%d", p.Mode, p.UID, p.GID) }

func (p Perm) set(local string) error {
	// Only root can chown. Another user, as in tests, owns the whole tree and so stands in for root.
	if os.Geteuid() == 0 || p.UID != 0 || p.GID != 0 {
		if err := os.Lchown(local, p.UID, p.GID); err != nil {
			return err
		}
	}
	// The mode is set last, since chown clears the setuid bit.
	return syscall.Chmod(local, p.Mode)
}

// WriteFile replaces name, whose folder exists, in one step that survives a power cut.
func (h *Host) WriteFile(name string, content io.Reader, perm Perm) error {
	return h.replace("write", name, func(temp string) error {
		f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if _, err = io.Copy(f, content); err == nil {
			err = errors.Join(perm.set(temp), f.Sync())
		}
		return errors.Join(err, f.Close())
	})
}

// Mkdir makes one folder by rename, so that it is never seen with another mode or owner.
func (h *Host) Mkdir(name string, perm Perm) error {
	return h.replace("mkdir", name, func(temp string) error {
		if err := os.Mkdir(temp, 0o700); err != nil {
			return err
		}
		return perm.set(temp)
	})
}

// Symlink makes name a link to target, replacing any file.
func (h *Host) Symlink(target, name string) error {
	return h.replace("symlink", name, func(temp string) error { return os.Symlink(target, temp) })
}

// Link makes name a second name of the file existing, replacing any file. It needs no free space for the content.
func (h *Host) Link(existing, name string) error {
	local, err := h.LocalLink(existing)
	if err == nil {
		err = h.replace("link", name, func(temp string) error { return os.Link(local, temp) })
	}
	// Renaming one name of a file to another does nothing, and so leaves the first.
	return errors.Join(err, h.RemoveTemp(name))
}

// Remove removes a file, a link or an empty folder, and what a killed write to it left. It need not exist.
func (h *Host) Remove(name string) error {
	if err := h.RemoveTemp(name); err != nil {
		return err
	}
	return h.remove(name, os.Remove)
}

// RemoveTemp removes what a killed write to name left beside it.
func (h *Host) RemoveTemp(name string) error { return h.remove(tempName(name), os.Remove) }

// RemoveAll removes a tree. It is for the agent's own scratch folders.
func (h *Host) RemoveAll(name string) error { return h.remove(name, os.RemoveAll) }

func (h *Host) remove(name string, remove func(string) error) error {
	local, err := h.LocalLink(name)
	if err != nil {
		return err
	}
	if err := remove(local); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return pathError("remove", name, err)
	}
	return nil
}

// tempName returns the temporary file for name, with a suffix that CDI, apt and systemd all ignore. It is always the
// same, so killed runs do not pile files up. That is safe because writers hold the node's lock.
func tempName(name string) string {
	return filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".accel~")
}

func (h *Host) replace(op, name string, create func(temp string) error) error {
	local, err := h.LocalLink(name)
	if err != nil {
		return err
	}
	temp := tempName(local)
	_ = os.Remove(temp)
	if err = create(temp); err == nil {
		err = os.Rename(temp, local)
	}
	if err != nil {
		_ = os.Remove(temp)
		return pathError(op, name, err)
	}
	dir, err := os.Open(filepath.Dir(local))
	if err != nil {
		return pathError(op, name, err)
	}
	defer dir.Close()
	return pathError(op, name, dir.Sync())
}
