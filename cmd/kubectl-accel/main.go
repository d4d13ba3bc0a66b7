// Command kubectl-accel is the kubectl plugin.
package main

import (
	"os"
	"runtime/debug"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC logins

	"github.com/kubectl-accel/kubectl-accel/internal/cli"
)

func main() {
	// On thousands of nodes, collect garbage sooner rather than let the heap double. The limit is a soft one.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(210 << 20)
	}
	os.Exit(cli.Run(untilSignalled(), os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
