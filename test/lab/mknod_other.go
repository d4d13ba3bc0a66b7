//go:build !linux

package lab

import "errors"

func mknod(string, int, int) error { return errors.ErrUnsupported }
