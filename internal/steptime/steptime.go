// Package steptime prints how long each step of a command takes, for -v.
package steptime

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"
)

type clockKey struct{}

// clock is a writer that the steps of one command share.
type clock struct {
	start time.Time
	mu    sync.Mutex
	out   io.Writer
}

func (c *clock) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(p)
}

// With returns a context whose steps print their times to out.
func With(ctx context.Context, out io.Writer) context.Context {
	return context.WithValue(ctx, clockKey{}, &clock{start: time.Now(), out: out})
}

// Begin starts a step, and returns the function that ends it and prints its line. Only the first call of that function counts.
// The line also says when the step began, since steps overlap. Nothing is printed unless the context comes from [With].
func Begin(ctx context.Context, name string) (end func()) {
	c, ok := ctx.Value(clockKey{}).(*clock)
	if !ok {
		return func() {}
	}
	began := time.Now()
	return sync.OnceFunc(func() {
		fmt.Fprintf(c, "time: %-32s %7.3fs (from %.3fs)\n", name, time.Since(began).Seconds(), began.Sub(c.start).Seconds())
	})
}

// Output returns where to show progress. While times are printed, that is their writer, which takes one line at a time
// and is not a terminal, so that no progress bar is drawn over them. Otherwise it is usual.
func Output(ctx context.Context, usual io.Writer) io.Writer {
	if c, ok := ctx.Value(clockKey{}).(*clock); ok {
		return c
	}
	return usual
}
