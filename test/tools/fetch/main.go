// Command fetch installs the tools that a make target lacks.
//
//	go run ./test/tools/fetch demo|test|lint|bench...
//	go run ./test/tools/fetch -bin|-left-out
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/test/tools"
)

func main() {
	bin := flag.Bool("bin", false, "print the folder that holds the fetched tools")
	leftOut := flag.Bool("left-out", false, "say which tests this machine cannot run")
	flag.Parse()
	switch {
	case *bin:
		fmt.Println(tools.Bin())
	case *leftOut:
		reportLeftOut()
	default:
		if err := run(flag.Args()); err != nil {
			fmt.Fprintln(os.Stderr, "error:", err)
			os.Exit(1)
		}
	}
}

func reportLeftOut() {
	needed := tools.Clients()
	if err := tools.LabPossible(); err != nil {
		fmt.Printf("The tests on a cluster were left out: %v.\n", err)
	} else {
		needed = slices.Concat(needed, tools.Lab(), tools.LabOptions())
	}
	if missing := tools.Missing(needed); len(missing) > 0 {
		fmt.Printf("The tests that need %s were left out: this machine has no way to fetch them.\n", strings.Join(missing, ", "))
	}
}

func run(targets []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	var anywhere, forLab []tools.Package
	for _, target := range targets {
		switch target {
		case "demo":
			forLab = slices.Concat(forLab, tools.Lab(), tools.NVIDIA())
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
