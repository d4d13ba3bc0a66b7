package cli

import (
	"errors"
	"strconv"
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

// dryRunFlag is a switch that also takes kubectl's words. There is one kind of dry run, which asks the server.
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
