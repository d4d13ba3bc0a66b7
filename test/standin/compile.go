// Package standin makes the files that take the place of vendors' downloads in
// tests and in the demo. Its subfolders hold each vendor's programs.
package standin

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Root returns the folder that holds go.mod. The working directory must be inside it.
func Root(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("asking go for the module's folder: %w", err)
	}
	gomod := strings.TrimSpace(string(out))
	if filepath.Base(gomod) != "go.mod" {
		return "", fmt.Errorf("the working directory is outside the repository")
	}
	return filepath.Dir(gomod), nil
}

// Compile builds the main package in dir, a path from the module's root such as
// test/standin/example/plugin, as a static Linux program for arch. It returns the
// program's path, which callers only read. The program is kept under bin/, and
// is linked again only when its source changes.
func Compile(ctx context.Context, dir, arch string) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	program := filepath.Join(root, "bin", "standin", arch, strings.ReplaceAll(strings.TrimPrefix(dir, "test/standin/"), "/", "-"))
	// Linked on the same file system, the program arrives by rename, so a test in another process never reads half of it.
	scratch := filepath.Join(root, "bin", "_link")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", program, "./"+dir)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOTMPDIR="+scratch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("compiling %s for %s: %w\n%s", dir, arch, err, out)
	}
	return program, nil
}
