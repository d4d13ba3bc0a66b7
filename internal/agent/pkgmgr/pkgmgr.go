// Package pkgmgr drives a node's own package tools.
//
// Packages are always installed from files, by dpkg or rpm, which use no
// network. For a repository, apt or dnf only resolves, downloads and verifies.
// So the agent knows each package before any script of it runs.
package pkgmgr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const (
	// workTimeout bounds one run of a tool that installs or downloads. The task's own time usually ends first.
	workTimeout = 30 * time.Minute
	lockRetry   = 200 * time.Millisecond
)

// Manager is dpkg with apt, or rpm with dnf.
type Manager interface {
	// Installed returns the named packages that the node has, or all if none is named. It may return more.
	Installed(ctx context.Context, names ...string) (Inventory, error)
	// Inspect reads a package file on the node.
	Inspect(ctx context.Context, file string) (Package, error)
	// Files lists the paths in a package that Installed or Inspect returned.
	Files(ctx context.Context, p Package) ([]string, error)
	// Compare orders two versions.
	Compare(a, b string) int

	// Lock waits until no one else is changing packages. The methods below need it.
	Lock(ctx context.Context) (unlock func(), err error)
	// Repair finishes an interrupted install of the packages, as far as that needs no package file.
	Repair(ctx context.Context, names []string) error
	// Install installs what [Plan] returned.
	Install(ctx context.Context, packages []Package) error
	// CanRemove reports whether nothing else needs the packages.
	CanRemove(ctx context.Context, names ...string) (bool, error)
	// Remove removes packages, but not their configuration or logs.
	Remove(ctx context.Context, names ...string) error

	// Source returns the files that add a repository to the node under a name.
	Source(name string, repository protocol.Repository, key []byte) Source
	// Download fetches the packages, and what they need and the node lacks, to
	// a folder. An empty upstream version is the newest. It returns the files.
	Download(ctx context.Context, source Source, names []string, upstream, dir string) ([]string, error)
}

// Source is a repository in the node's settings.
type Source struct {
	// Files must be written before the source is used, in order.
	Files []File
	// id is what apt or dnf knows the source by.
	id string
}

// File is a world-readable settings file.
type File struct {
	Path string
	Data []byte
}

// Inventory holds packages by name.
type Inventory map[string]Package

// Only returns those of the named packages that are there.
func (in Inventory) Only(names ...string) []Package {
	var found []Package
	for _, name := range names {
		if p, ok := in[name]; ok {
			found = append(found, p)
		}
	}
	return found
}

// Package is a package on the node or in a file.
type Package struct {
	Name    string
	Version string
	// File is where the package's file is on the node, if it is one.
	File string
	// Unfinished marks an install or removal that was interrupted or failed.
	Unfinished bool
	// Held marks a package that the administrator has pinned.
	Held bool

	// qualifier tells a .deb from its namesakes of other architectures.
	qualifier string
	provides  []capability
	needs     []need
}

// capability is a name, with a version where it has or requires one.
type capability struct {
	name string
	// relation is the comparison that a needed version must pass: <, <=, =, >= or >.
	relation string
	version  string
}

// need is met by any one of its alternatives.
type need struct {
	alternatives []capability
	// early marks a pre-dependency, which must be fully installed before its dependent is unpacked.
	early bool
	// lenient marks a need that [Plan] does not enforce, because the tool checks it before it changes anything.
	lenient bool
}

func (n need) String() string {
	var words []string
	for _, c := range n.alternatives {
		words = append(words, strings.TrimSpace(c.name+" "+c.relation+" "+c.version))
	}
	return strings.Join(words, " or ")
}

func (n need) metBy(m Manager, p Package) bool {
	return slices.ContainsFunc(n.alternatives, func(wanted capability) bool {
		return slices.ContainsFunc(p.provides, func(c capability) bool {
			if c.name != wanted.name || wanted.relation == "" {
				return c.name == wanted.name
			}
			if c.version == "" {
				return n.lenient
			}
			sign := "<=>"[1+max(-1, min(1, m.Compare(c.version, wanted.version)))]
			return strings.IndexByte(wanted.relation, sign) >= 0
		})
	})
}

// Upstream returns the vendor's part of a version: 1.3.0 of 1:1.3.0~24.04 or 1.3.0-1.el9.
func Upstream(version string) string {
	version = version[strings.IndexByte(version, ':')+1:]
	if end := strings.IndexAny(version, "~-+"); end >= 0 {
		return version[:end]
	}
	return version
}

// lockFile waits for the kind of lock that dpkg and rpm use. Closing the file frees it.
func lockFile(ctx context.Context, h *host.Host, name string) (unlock func(), err error) {
	local, err := h.Local(name)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(local, os.O_RDWR|os.O_CREATE, 0o640)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil // no database yet, so no one is using it
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", name, errors.Unwrap(err))
	}
	unlock = func() { _ = f.Close() }
	for waited := false; ; waited = true {
		lock := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
		err := syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &lock)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES) {
			unlock()
			return nil, fmt.Errorf("locking %s: %w", name, err)
		}
		holder := "another process"
		if syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) == nil && lock.Pid > 0 {
			holder = strings.TrimSpace(fmt.Sprintf("process %d %s", lock.Pid, h.Text(fmt.Sprintf("/proc/%d/comm", lock.Pid))))
		}
		if !waited && h.Log != nil {
			fmt.Fprintf(h.Log, "waiting for %s, which %s holds\n", name, holder)
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, fmt.Errorf("%s still holds %s (%w): run the command again when that process has ended",
				holder, name, context.Cause(ctx))
		case <-time.After(lockRetry):
		}
	}
}

// paths returns the lines of a listing that are absolute paths.
func paths(listing string) []string {
	return slices.DeleteFunc(strings.Split(listing, "\n"), func(line string) bool { return !strings.HasPrefix(line, "/") })
}

// passes reports whether a trial run succeeded. It returns an error only if the program could not be run.
func passes(_ string, err error) (bool, error) {
	if host.ExitCode(err) != 0 {
		return false, nil
	}
	return err == nil, err
}
