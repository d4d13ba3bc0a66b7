// Command cmd is what make demo runs.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/test/demo"
	"github.com/kubectl-accel/kubectl-accel/test/lab"
)

func main() {
	os.Exit(lab.Main(func() int {
		var s script
		s.run(func() { perform(&s) })
		for _, cleanup := range slices.Backward(s.cleanups) {
			s.run(cleanup)
		}
		if s.failed {
			return 1
		}
		return 0
	}))
}

func perform(s *script) {
	if reason := lab.Unavailable(); reason != nil {
		dir, err := os.MkdirTemp("", "accel-demo-")
		if err != nil {
			s.Fatalf("%v", err)
		}
		s.Cleanup(func() { os.RemoveAll(dir) })
		demo.WithoutLab(s, dir, os.Stdout)
		fmt.Printf("\n# The install on a cluster was left out: %v.\n", reason)
		return
	}
	fmt.Println("# Start a cluster: nodes with 8 Ascend NPUs, 4 AMD GPUs, 4 NVIDIA GPUs and no card (the cards are made up)")
	l := lab.Start(s, demo.Spec())
	fmt.Print("$ kubectl get nodes\n", l.Kubectl("get", "nodes").OK())
	demo.OnLab(l, os.Stdout)
	fmt.Println("\n# Remove the cluster and the registry")
}

// script takes the place of a test for the lab.
type script struct {
	cleanups []func()
	failed   bool
}

// run calls f in a goroutine of its own, which Fatalf can end.
func (s *script) run(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (s *script) Fatalf(format string, args ...any) {
	s.Logf("error: "+format, args...)
	s.failed = true
	runtime.Goexit()
}

func (s *script) Skipf(format string, args ...any) { s.Fatalf(format, args...) }
func (*script) Logf(format string, args ...any)    { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (s *script) Cleanup(f func())                 { s.cleanups = append(s.cleanups, f) }
func (s *script) Failed() bool                     { return s.failed }
func (*script) Context() context.Context           { return context.Background() }
func (*script) Helper()                            {}
