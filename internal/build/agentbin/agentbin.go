// Package agentbin supplies the node agent's binary. A release carries it; a
// plugin built from source compiles it on first use, from the source that it carries.
package agentbin

import (
	"context"
	"fmt"
	"go/version"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/opencontainers/go-digest"

	accel "github.com/kubectl-accel/kubectl-accel"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

// FileName is the name under which a release embeds the agent for arch.
func FileName(arch string) string { return "accel-agent-linux-" + arch }

// Get returns the agent for arch, which is amd64 or arm64. If it has to be
// compiled, progress is told first, unless it is nil.
func Get(ctx context.Context, c *cache.Cache, arch string, progress func(string)) (cache.Blob, error) {
	if binary, ok := prebuilt(arch); ok {
		d := digest.FromString(binary)
		if blob, ok := c.Get(ctx, d); ok {
			return blob, nil
		}
		return c.Put(d, func(w io.Writer) error {
			_, err := io.WriteString(w, binary)
			return err
		})
	}
	source, err := sourceDigest()
	if err != nil {
		return cache.Blob{}, err
	}
	return c.Memo(ctx, fmt.Sprintln("agent", source, runtime.Version(), buildArguments(), arch), func(w io.Writer) error {
		if progress != nil {
			progress("compiling the node agent for linux/" + arch + " (only on first use)")
		}
		dir, err := c.TempDir()
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		return Compile(ctx, dir, arch, w)
	})
}

// Compile writes the agent for arch to w, and uses the empty folder dir for its work.
// The result depends on nothing but the plugin's own build.
func Compile(ctx context.Context, dir, arch string, w io.Writer) error {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return fmt.Errorf("kubectl accel was built from source, and needs Go once to compile its node agent: %w; put go on PATH, "+
			"or install a release of kubectl accel", err)
	}
	if err := os.CopyFS(dir, accel.AgentSource); err != nil {
		return fmt.Errorf("unpacking the node agent's source: %w", err)
	}
	output := filepath.Join(dir, FileName(arch))
	cmd := exec.CommandContext(ctx, goTool, append(buildArguments(), "-o", output, "./cmd/accel-agent")...)
	cmd.Dir = dir
	// An empty setting would let the user's "go env -w" through, so each one is spelled out.
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0",
		"GOFLAGS=-mod=readonly", "GOWORK=off", "GO111MODULE=on", "GOFIPS140=off", "GOTMPDIR="+dir)
	if toolchain, _, _ := strings.Cut(runtime.Version(), " "); version.IsValid(toolchain) && !strings.Contains(toolchain, "-") {
		cmd.Env = append(cmd.Env, "GOTOOLCHAIN="+toolchain)
	}
	log, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return fmt.Errorf("compiling the node agent for linux/%s: %w\n%sinstall kubectl accel again with this Go, or install a release, "+
			"which includes the agent", arch, err, log)
	}
	f, err := os.Open(output)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

func buildArguments() []string {
	return []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid="}
}

func sourceDigest() (digest.Digest, error) {
	sum := digest.SHA256.Digester()
	err := fs.WalkDir(accel.AgentSource, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		data, err := accel.AgentSource.ReadFile(name)
		fmt.Fprintf(sum.Hash(), "%s %d\n%s", name, len(data), data)
		return err
	})
	return sum.Digest(), err
}
