package cli

import (
	"cmp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// registryFlags are the flags that say how to reach a registry.
type registryFlags struct {
	opts bundle.RegistryOptions
}

func (f *registryFlags) register(cmd *cobra.Command) {
	flags := new(pflag.FlagSet)
	addConnectionFlags(flags, &f.opts, "registry-", "the registry")
	flags.DurationVar(&f.opts.Timeout, "registry-timeout", registry.DefaultTimeout, "How long a request may send and receive nothing "+
		"before it is stopped")
	flags.IntVar(&f.opts.Retries, "registry-retries", registry.DefaultRetries, "How many times to repeat a request that makes no progress")
	addSharedFlags(cmd, registryGroup, flags)
}

func (f *registryFlags) options() bundle.RegistryOptions {
	opts := f.opts
	opts.Retries = cmp.Or(opts.Retries, -1) // in RegistryOptions, zero means the default and a negative number means none
	opts.Timeout = max(opts.Timeout, 0)
	return opts
}

func addConnectionFlags(flags *pflag.FlagSet, opts *bundle.RegistryOptions, prefix, whom string) {
	flags.BoolVar(&opts.PlainHTTP, prefix+"plain-http", false, "Reach "+whom+" over plain HTTP, without TLS")
	flags.BoolVar(&opts.InsecureSkipTLSVerify, prefix+"insecure-skip-tls-verify", false, "Accept any certificate from "+whom)
	flags.StringVar(&opts.CAFile, prefix+"ca-file", "", "`FILE` with the CA certificate of "+whom)
	flags.StringVar(&opts.CertFile, prefix+"cert-file", "", "`FILE` with a client certificate for "+whom)
	flags.StringVar(&opts.KeyFile, prefix+"key-file", "", "`FILE` with the private key of that certificate")
	flags.StringVar(&opts.ConfigFile, prefix+"config", "", "Docker config `FILE` with the login for "+whom)
	flags.StringVar(&opts.Proxy, prefix+"proxy", "", "`URL` of the proxy to "+whom+"; write none to use no proxy")
}

// sideFlags override [registryFlags] for one side of a mirror.
type sideFlags struct {
	opts   bundle.RegistryOptions
	flags  *pflag.FlagSet
	prefix string
}

func (f *sideFlags) register(cmd *cobra.Command, side, whom string) {
	f.flags, f.prefix = cmd.Flags(), "registry-"+side+"-"
	addConnectionFlags(f.flags, &f.opts, f.prefix, whom)
}

func (f *sideFlags) over(opts bundle.RegistryOptions) bundle.RegistryOptions {
	override(f, "plain-http", &opts.PlainHTTP, f.opts.PlainHTTP)
	override(f, "insecure-skip-tls-verify", &opts.InsecureSkipTLSVerify, f.opts.InsecureSkipTLSVerify)
	override(f, "ca-file", &opts.CAFile, f.opts.CAFile)
	override(f, "cert-file", &opts.CertFile, f.opts.CertFile)
	override(f, "key-file", &opts.KeyFile, f.opts.KeyFile)
	override(f, "config", &opts.ConfigFile, f.opts.ConfigFile)
	override(f, "proxy", &opts.Proxy, f.opts.Proxy)
	return opts
}

func override[T any](f *sideFlags, name string, shared *T, own T) {
	if f.flags.Changed(f.prefix + name) {
		*shared = own
	}
}
