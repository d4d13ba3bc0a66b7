// Package program is what the stand-ins for Huawei's programs
// share: the release they act as, their flags, and the checks
// that the real programs make at start.
package program

import (
	"bytes"
	"fmt"
	"os"
	"slices"
)

// Release is a MindCluster version, such as 7.2.RC1.
type Release string

// From reports whether the release is major.minor or later.
func (r Release) From(major, minor int) bool {
	var own [2]int
	// A number that cannot be read stays zero, which is before every release.
	_, _ = fmt.Sscanf(string(r), "%d.%d", &own[0], &own[1])
	return slices.Compare(own[:], []int{major, minor}) >= 0
}

const stampPrefix = "\nrelease="

// Stamp returns a copy of a compiled stand-in that acts as this release.
// The release follows the program's last byte, so that one link serves them all.
func (r Release) Stamp(program []byte) []byte {
	return slices.Concat(program, []byte(stampPrefix+r))
}

// OwnRelease reads the running program's stamp.
func OwnRelease() (Release, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	_, stamp, ok := bytes.Cut(program[len(program)-64:], []byte(stampPrefix))
	if !ok {
		return "", fmt.Errorf("%s is not stamped with a release", path)
	}
	return Release(stamp), nil
}
