package agent

import (
	"io/fs"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

// grantedDevices lists the character devices in a container's /dev, less those that every container has.
func grantedDevices(dev fs.FS) ([]string, error) {
	standard := []string{"null", "zero", "full", "random", "urandom", "tty", "console", "ptmx"}
	var devices []string
	err := fs.WalkDir(dev, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "pts":
			return fs.SkipDir
		case len(devices) == protocol.MaxDevices:
			return fs.SkipAll
		case entry.Type()&fs.ModeCharDevice != 0 && !slices.Contains(standard, name):
			devices = append(devices, "/dev/"+name)
		}
		return nil
	})
	return devices, err
}
