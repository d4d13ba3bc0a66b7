//go:build unix

package build

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/cache"
)

const header = "apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: bench\nversion: 1\n"

// workshop is a folder, the plugin and a registry. The registry is a process
// of its own: Linux counts this one's memory into that of the commands it starts.
type workshop struct {
	*testing.B
	dir, plugin, registry string
}

func newWorkshop(b *testing.B) *workshop {
	w := &workshop{B: b, dir: b.TempDir()}
	w.plugin = w.path("kubectl-accel")
	w.output("go", "build", "-o", w.plugin, "../../../cmd/kubectl-accel")
	b.Setenv("DOCKER_CONFIG", w.dir)
	b.Setenv("GOGC", "")
	b.Setenv(cache.DirEnv, w.path("cache"))

	// A release carries the agents, so compiling them is no part of what is measured.
	buildtest.Write(b, w.dir, "bundle.yaml", header)
	w.run(w.plugin, "build", ".", "--to", "empty.tar")
	w.must(os.Rename(w.path("cache"), w.path("agents")))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	w.registry = listener.Addr().String()
	w.must(listener.Close())
	server := exec.CommandContext(b.Context(), w.plugin, "registry", "serve", "--dir", w.path("registry"), "--listen", w.registry)
	w.must(server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // it is killed when the context ends
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", w.registry); err == nil {
			conn.Close()
			return w
		} else if time.Since(start) > 30*time.Second {
			b.Fatalf("the registry did not start: %v", err)
		}
	}
}

func (w *workshop) must(err error) {
	w.Helper()
	buildtest.Must(w.B, err)
}

func (w *workshop) path(name string) string { return filepath.Join(w.dir, name) }

// resetCache leaves only the agents in the cache.
func (w *workshop) resetCache() {
	w.must(os.RemoveAll(w.path("cache")))
	w.must(os.CopyFS(w.path("cache"), os.DirFS(w.path("agents"))))
}

func (w *workshop) write(name string, content io.Reader) int64 {
	w.must(os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	f, err := os.Create(w.path(name))
	w.must(err)
	n, err := io.Copy(f, content)
	w.must(err)
	w.must(f.Close())
	return n
}

func (w *workshop) output(program string, args ...string) string {
	out, err := exec.CommandContext(w.Context(), program, args...).CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

// usage is what a command took. peak is its resident memory in bytes.
type usage struct {
	wall, cpu time.Duration
	peak      int64
}

func (u *usage) add(v usage) { u.wall, u.cpu, u.peak = u.wall+v.wall, u.cpu+v.cpu, max(u.peak, v.peak) }

// runs holds the times of a command, one for each turn.
type runs struct{ wall, cpu []time.Duration }

func (r *runs) add(u usage) { r.wall, r.cpu = append(r.wall, u.wall), append(r.cpu, u.cpu) }

func (w *workshop) run(program string, args ...string) usage {
	cmd := exec.CommandContext(w.Context(), program, args...)
	cmd.Dir = w.dir
	start := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	u := usage{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
		cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss}
	if runtime.GOOS != "darwin" {
		u.peak *= 1024
	}
	return u
}
