package cli

import (
	"errors"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/build"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// parseLocation reads a BUNDLE argument.
func parseLocation(arg string) (bundle.Location, error) {
	loc, err := bundle.ParseLocation(arg)
	if err != nil {
		return loc, usageError{err}
	}
	return loc, nil
}

// parseBundleOrBuiltin reads a BUNDLE argument that may also name a built-in recipe, which it then returns.
func parseBundleOrBuiltin(arg string) (bundle.Location, *build.Source, error) {
	loc, err := parseLocation(arg)
	if !errors.Is(err, bundle.ErrBareName) || !slices.Contains(build.Builtins(), arg) {
		return loc, nil, err
	}
	builtin, err := build.Load(arg)
	if err != nil {
		return loc, nil, usageError{err}
	}
	return loc, builtin, nil
}
