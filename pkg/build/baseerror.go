package build

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// baseError reports a base that could not be had for a platform.
type baseError struct {
	error
	image, platform string
}

func (e *baseError) Unwrap() error { return e.error }

// joinOnce joins errors, and keeps only the first about each base, since many images share one.
func joinOnce(errs []error) error {
	platforms := map[string][]string{}
	errs = slices.DeleteFunc(errs, func(err error) bool {
		base, ok := errors.AsType[*baseError](err)
		if !ok {
			return false
		}
		known := platforms[base.image]
		if !slices.Contains(known, base.platform) {
			platforms[base.image] = append(known, base.platform)
		}
		return len(known) > 0
	})
	for i, err := range errs {
		if base, ok := errors.AsType[*baseError](err); ok && len(platforms[base.image]) > 1 {
			errs[i] = fmt.Errorf("%w. This base is also missing for %s", err, strings.Join(platforms[base.image][1:], ", "))
		}
	}
	return errors.Join(errs...)
}
