//go:build linux

// Command accel-agent surveys and prepares a node for kubectl accel, which starts it in a pod.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kubectl-accel/kubectl-accel/internal/agent"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := agent.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}
