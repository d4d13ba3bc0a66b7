package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-accel/kubectl-accel/internal/fleet"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// keyFlag is --key, the public key that must have signed a bundle.
type keyFlag struct {
	path  string
	flags *pflag.FlagSet
}

func (f *keyFlag) register(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.StringVar(&f.path, "key", "", "Refuse a bundle unless its signature matches the public key in this `FILE`")
}

// registerInstalled adds the flag to a command that runs a bundle which the cluster has already.
func (f *keyFlag) registerInstalled(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.StringVar(&f.path, "key", "", "Refuse a bundle unless it was verified with the public key in this `FILE` when it was installed")
}

// read returns the key in PEM form, or nil if the flag was not given.
func (f *keyFlag) read() ([]byte, error) {
	if f.path == "" && f.flags.Changed("key") {
		// An unset shell variable must not turn the check off.
		return nil, usagef("--key is empty: name the public key's file")
	}
	if f.path == "" {
		return nil, nil
	}
	key, err := readKey(f.path)
	if err != nil {
		return nil, err
	}
	if key, err = signature.PublicKey(key); err != nil {
		return nil, fmt.Errorf("reading --key %s: %w", f.path, err)
	}
	return key, nil
}

func readKey(path string) ([]byte, error) {
	key, err := textfile.Read(path, fleet.MaxKeySize)
	if err != nil {
		return nil, fmt.Errorf("reading --key: %w", err)
	}
	if len(key) == 0 {
		return nil, fmt.Errorf("reading --key: %s is empty", path)
	}
	return key, nil
}
