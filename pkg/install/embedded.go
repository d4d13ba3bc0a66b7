package install

import (
	"context"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// stageEmbedded handles a bundle that has no registry to go to.
func (s *session) stageEmbedded(_ context.Context, b *bundle.Bundle, _ *Options) (record.Source, error) {
	return record.Source{}, fmt.Errorf("nodes cannot pull from %s: name a repository to copy it to with --registry", b.Location)
}
