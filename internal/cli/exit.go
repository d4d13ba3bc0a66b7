package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-accel/kubectl-accel/internal/targets"
)

// Exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitPartial = 3
)

// The exit statuses of diff, which are those of kubectl diff: no error may pass for a difference.
const (
	exitDiffers    = 1
	exitDiffFailed = 2
)

// errDiffers ends a diff that has found changes, and has printed them.
var errDiffers = errors.New("install would change the cluster")

// usageError is a mistake in the command line itself.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// partialError is a failure on some nodes only.
type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }

func exitStatus(err error) int {
	switch {
	case errors.As(err, &usageError{}), errors.As(err, &targets.ArgumentError{}):
		return exitUsage
	case errors.As(err, &partialError{}):
		return exitPartial
	default:
		return exitFailed
	}
}

// positional accepts the required arguments, which it names when they are missing, and up to optional more.
func positional(optional int, required ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(required) {
			return usagef("missing argument %s", required[len(args)])
		}
		if limit := len(required) + optional; len(args) > limit {
			return usagef("unexpected argument %q", args[limit])
		}
		return nil
	}
}
