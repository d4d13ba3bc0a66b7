package manifests

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-accel/kubectl-accel/internal/build/apart"
)

// A few lines can make kustomize double an object again and again: with aliases in
// a patch, with copy operations, with replacements. It has no limits and cannot be
// stopped, so it runs in a process of its own.
const (
	processName = "kubectl-accel-kustomize"
	maxMemory   = 384 << 20
	maxTime     = 2 * time.Minute
)

func init() { apart.Serve(processName, job.run) }

// runApart is [job.run], within the limits.
func (j job) runApart(ctx context.Context) ([]byte, error) {
	text, err := apart.Run(ctx, processName, j, apart.Limits{Memory: j.Memory, Time: maxTime})
	if errors.Is(err, apart.ErrLimit) {
		return nil, fmt.Errorf("it exceeds the limit of %d MiB of memory or %.0f minutes; "+
			"look for aliases, copy operations or replacements that repeat each other", j.Memory>>20, maxTime.Minutes())
	}
	return text, err
}
