// Command fetch installs the tools that a make target lacks.
//
//	go run ./test/tools/fetch demo|test|lint|bench...
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(targets []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	var anywhere, forLab []tools.Package
	for _, target := range targets {
		switch target {
		case "demo":
			forLab = slices.Concat(forLab, tools.Lab())
		case "test":
			anywhere = slices.Concat(anywhere, tools.Clients())
			forLab = slices.Concat(forLab, tools.Lab(), tools.LabOptions())
		case "bench":
			anywhere = slices.Concat(anywhere, tools.Clients())
			forLab = slices.Concat(forLab, tools.Lab(), tools.Bench())
		case "lint":
			anywhere = slices.Concat(anywhere, tools.Linters())
		default:
			return fmt.Errorf("unknown target %q: use demo, test, lint or bench", target)
		}
	}
	if tools.LabPossible() != nil {
		forLab = nil
	}
	return tools.Fetch(ctx, os.Stderr, slices.Concat(forLab, anywhere))
}
