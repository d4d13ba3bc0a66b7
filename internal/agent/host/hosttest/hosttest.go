// Package hosttest makes nodes out of temporary folders.
package hosttest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// Files maps a node's paths to contents. A path that ends in / is a folder, the
// content "-> target" makes a link, and one that starts with #! is executable.
type Files = map[string]string

// New returns a node that holds the files.
func New(t testing.TB, files ...Files) *host.Host {
	t.Helper()
	h := &host.Host{Root: t.TempDir()}
	for _, f := range files {
		Write(t, h, f)
	}
	return h
}

// Write adds files to a node.
func Write(t testing.TB, h *host.Host, files Files) {
	t.Helper()
	for name, content := range files {
		local, err := h.LocalLink(name)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(local), 0o755)
		}
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case err != nil:
		case strings.HasSuffix(name, "/"):
			err = os.MkdirAll(local, 0o755)
		case isLink:
			err = os.Symlink(target, local)
		case strings.HasPrefix(content, "#!"):
			err = os.WriteFile(local, []byte(content), 0o755)
		default:
			err = os.WriteFile(local, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Snapshot describes everything under dir, with modes and owners, for comparing before and after.
func Snapshot(t testing.TB, h *host.Host, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir(filepath.Join(h.Root, dir), func(local string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := "/" + strings.TrimLeft(strings.TrimPrefix(local, h.Root), "/")
		info, err := h.Lstat(name)
		if err != nil {
			return err
		}
		content, _ := h.Readlink(name)
		if info.Mode().IsRegular() {
			content = h.Text(name)
		}
		found[name] = fmt.Sprintf("%s, %s: %s", info.Mode().Type(), host.PermOf(info), content)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}
