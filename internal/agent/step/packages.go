package step

import (
	"context"
	"errors"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/journal"
)

func (env *Env) hasPackage(context.Context, *journal.Entry) (bool, error) {
	return false, errors.ErrUnsupported
}

func (env *Env) removePackages(context.Context, []*journal.Entry) ([]string, error) {
	return nil, errors.ErrUnsupported
}
