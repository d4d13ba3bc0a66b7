package lab

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Status is the exit status, or -1 after a signal.
	Status int

	t       T
	command string
}

// OK fails the test unless the command succeeded. It returns the standard output.
func (r Result) OK() string {
	r.t.Helper()
	return r.Exits(0).Stdout
}

// Exits fails the test unless the command ended with that status.
func (r Result) Exits(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: exit status %d, want %d\n%s%s", r.command, r.Status, status, r.Stdout, r.Stderr)
	}
	return r
}

// Process is a command that runs in the background.
type Process struct {
	t              T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	done           chan struct{}
}

// Background starts cmd, and collects the output that cmd does not already send elsewhere.
// The process is killed at the end of the test.
func Background(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := launch(t, cmd)
	t.Cleanup(p.Kill)
	return p
}

// launch starts a process that the caller must end.
func launch(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	// A child that outlives the process must not keep Wait from returning.
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v", cmd, err)
	}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // Process.Wait reports the status.
	}()
	return p
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done reports whether the process has ended.
func (p *Process) Done() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatalf("signalling %s: %v", p.cmd, err)
	}
}

// Kill ends the process at once, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.done
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: p.cmd.ProcessState.ExitCode(), t: p.t, command: p.cmd.String()}
}

// Background starts cmd as the function [Background] does.
func (l *Lab) Background(cmd *exec.Cmd) *Process {
	l.t.Helper()
	return Background(l.t, cmd)
}

// Exec runs cmd to its end.
func (l *Lab) Exec(cmd *exec.Cmd) Result {
	l.t.Helper()
	return launch(l.t, cmd).Wait()
}

// Command prepares a tool, or a program given by its path, to act as the administrator.
// It gets the lab's own home folder, Docker configuration and cache.
func (l *Lab) Command(name string, args ...string) *exec.Cmd {
	l.t.Helper()
	if !filepath.IsAbs(name) {
		name = tools.Need(l.t, name)
	}
	cmd := exec.Command(name, args...)
	home := filepath.Join(l.Dir, "home")
	l.check(os.MkdirAll(home, 0o700))
	cmd.Env = append(os.Environ(), l.goEnv...)
	cmd.Env = append(cmd.Env,
		"HOME="+home,
		"KUBECONFIG="+l.Kubeconfig,
		"DOCKER_CONFIG="+filepath.Dir(l.DockerConfig()),
		"REGISTRY_AUTH_FILE="+l.DockerConfig(),
		"XDG_CONFIG_HOME="+filepath.Join(home, ".config"),
		// The labs of one run share a cache, so the plugin compiles its agents once.
		"XDG_CACHE_HOME="+filepath.Join(os.Getenv(runDirVariable), "cache"),
		"KUBECTL_ACCEL_CACHE_DIR=",
	)
	return cmd
}

// goSettings returns the places of Go's caches, which another home folder would otherwise move.
func (l *Lab) goSettings() []string {
	names := []string{"GOCACHE", "GOMODCACHE", "GOPATH"}
	out := l.Exec(exec.Command("go", append([]string{"env"}, names...)...)).OK()
	for i, value := range strings.Split(strings.TrimSpace(out), "\n") {
		names[i] += "=" + value
	}
	return names
}

// Run runs a tool, such as crane, to its end.
func (l *Lab) Run(name string, args ...string) Result {
	l.t.Helper()
	return l.Exec(l.Command(name, args...))
}

// Kubectl runs kubectl as the administrator.
func (l *Lab) Kubectl(args ...string) Result {
	l.t.Helper()
	return l.Run("kubectl", args...)
}

// Apply applies manifests with kubectl.
func (l *Lab) Apply(manifests string) {
	l.t.Helper()
	cmd := l.Command("kubectl", "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(manifests)
	l.Exec(cmd).OK()
}

// AccelCommand prepares the plugin. It acts as [PluginUser], so [Lab.Requests] lists what it does.
func (l *Lab) AccelCommand(args ...string) *exec.Cmd {
	l.t.Helper()
	cmd := l.Command(Plugin(), args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+l.KubeconfigOf(PluginUser))
	return cmd
}

// Accel runs the plugin to its end.
func (l *Lab) Accel(args ...string) Result {
	l.t.Helper()
	return l.Exec(l.AccelCommand(args...))
}

// syncBuffer can be read while a process writes to it.
type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
