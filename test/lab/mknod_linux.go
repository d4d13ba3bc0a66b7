package lab

import (
	"os"

	"golang.org/x/sys/unix"
)

func mknod(path string, major, minor int) error {
	if err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(uint32(major), uint32(minor)))); err != nil {
		return &os.PathError{Op: "mknod", Path: path, Err: err}
	}
	return os.Chmod(path, 0o660)
}
