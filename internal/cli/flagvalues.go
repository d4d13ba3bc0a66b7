package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// countFlag is a number from zero up that may also be left out.
type countFlag struct{ count *int }

func (c *countFlag) String() string { return "" }
func (c *countFlag) Type() string   { return "int" }

func (c *countFlag) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return errors.New("give a whole number from 0 up")
	}
	c.count = &n
	return nil
}

// dryRunFlag is a switch that also takes kubectl's words. Both client and server mean our one kind of dry run, which asks the server.
type dryRunFlag bool

func (d *dryRunFlag) String() string   { return strconv.FormatBool(bool(*d)) }
func (d *dryRunFlag) Type() string     { return "bool" }
func (d *dryRunFlag) IsBoolFlag() bool { return true }

func (d *dryRunFlag) Set(text string) error {
	switch text {
	case "true", "client", "server":
		*d = true
	case "false", "none":
		*d = false
	default:
		return errors.New("give it with no value, or with client, server or none")
	}
	return nil
}

// folderFlag is a path that cannot be given empty, as it would be by an unset shell variable.
type folderFlag string

func (f *folderFlag) String() string { return string(*f) }
func (f *folderFlag) Type() string   { return "string" }

func (f *folderFlag) Set(path string) error {
	if path == "" {
		return errors.New("it is empty; give a folder, or leave the flag out")
	}
	*f = folderFlag(path)
	return nil
}

// sizeFlag is a number of bytes, written with a unit.
type sizeFlag int64

func (s *sizeFlag) String() string { return "" }
func (s *sizeFlag) Type() string   { return "size" }

func (s *sizeFlag) Set(text string) error {
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	// The library drops commas, so it would read a decimal comma, as in 4,7GB, as 47GB.
	if err != nil || strings.Contains(text, ",") {
		return errors.New("write a size such as 4GB, 700MB or 2GiB")
	}
	if size < 1 || size > humanize.PByte {
		return errors.New("the size must be between 1 byte and 1000TB")
	}
	*s = sizeFlag(size)
	return nil
}
