// Package apart runs a library that has no limits of its own, and cannot be stopped, in a
// process of its own: this program, started under another name.
package apart

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"
)

// The exit statuses of a process that has no result.
const (
	// exitPanic is the status that Go's runtime gives.
	exitPanic = 2
	// exitRefused says that the process has printed an error.
	exitRefused = 3
	exitLimit   = 4
	exitTime    = 5
)

var (
	// ErrLimit reports a job that passed its [Limits].
	ErrLimit = errors.New("it exceeds the limit of memory or time")
	// ErrTime is the [ErrLimit] of a job that ran out of time. Unlike the others, it depends on the machine.
	ErrTime = fmt.Errorf("%w", ErrLimit)
	// ErrPanic is wrapped by the error of a job that panicked.
	ErrPanic = errors.New("it crashed")
)

// RefusedError is the error that a job returned.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Limits bounds a job.
type Limits struct {
	Memory uint64
	Time   time.Duration
}

type request[J any] struct {
	Job    J
	Limits Limits
}

// Serve runs one job and exits, if the process was started under name. The package that owns
// the job calls it from init, which makes it work in every program that imports that package.
func Serve[J any](name string, run func(J) ([]byte, error)) {
	if len(os.Args) == 1 && os.Args[0] == name {
		os.Exit(serve(os.Stdin, os.Stdout, run))
	}
}

// Run gives job to a new process, in which the [Serve] of the same name runs it.
func Run[J any](ctx context.Context, name string, job J, limits Limits) ([]byte, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var in, log bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(request[J]{job, limits}); err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, program)
	process.Args, process.Stdin, process.Stderr = []string{name}, &in, &log
	out, err := process.Output()
	switch status := process.ProcessState.ExitCode(); {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case status == exitRefused:
		return nil, RefusedError(out)
	case status == exitTime:
		return nil, ErrTime
	case status == exitLimit, strings.Contains(log.String(), "out of memory"), strings.Contains(log.String(), "stack overflow"):
		return nil, ErrLimit
	case status == exitPanic:
		err = ErrPanic
	}
	return nil, fmt.Errorf("running it as a process: %w: %.200s", err, &log)
}

// serve returns the exit status. The process must then end, since the job may not have.
func serve[J any](in io.Reader, out io.Writer, run func(J) ([]byte, error)) int {
	var r request[J]
	if err := gob.NewDecoder(in).Decode(&r); err != nil {
		return 1
	}
	result, err := r.Limits.watch(func() ([]byte, error) { return run(r.Job) })
	if errors.Is(err, ErrTime) {
		return exitTime
	}
	if errors.Is(err, ErrLimit) {
		return exitLimit
	}
	if err != nil {
		fmt.Fprint(out, err)
		return exitRefused
	}
	if _, err := out.Write(result); err != nil {
		return 1
	}
	return 0
}

// watch returns what run returns, unless the process passes a limit first.
func (l Limits) watch(run func() ([]byte, error)) ([]byte, error) {
	// Garbage must not count against the limit.
	debug.SetMemoryLimit(int64(l.Memory / 4 * 3))
	debug.SetGCPercent(100)
	var result []byte
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = run()
		done <- err
	}()
	memory := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	deadline, tick := time.After(l.Time), time.Tick(2*time.Millisecond)
	for {
		select {
		case err := <-done:
			return result, err
		case <-deadline:
			return nil, ErrTime
		case <-tick:
			metrics.Read(memory)
			if memory[0].Value.Uint64()+memory[1].Value.Uint64() > l.Memory {
				return nil, ErrLimit
			}
		}
	}
}
