package cli

import (
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/registry/server"
)

func newRegistryCommand(streams genericiooptions.IOStreams) *cobra.Command {
	cmd := &cobra.Command{Use: "registry", Short: "Run a registry on this machine"}
	cmd.AddCommand(newRegistryServeCommand(streams))
	return cmd
}

func newRegistryServeCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		opts   server.Options
		listen string
	)
	cmd := &cobra.Command{
		Use:   "serve --dir DIR",
		Short: "Run a registry from a folder, until you stop it",
		Long: `Run a registry (CNCF distribution) that keeps its content in a folder.

By default, the registry listens only on the loopback address. On any other
address, you must give --htpasswd with TLS, --read-only or
--allow-anonymous-push. The reason is that anyone who can push to the registry
can choose what runs as root on the nodes.`,
		Example: `  kubectl accel registry serve --dir ./registry

  # Let the nodes pull from it, with TLS and a login
  kubectl accel registry serve --dir ./registry --listen :5000 \
    --tls-cert-file tls.crt --tls-key-file tls.key --htpasswd users`,
		Args:              positional(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Dir == "" {
				return usagef("missing flag --dir, the folder for the registry's content")
			}
			if _, _, err := net.SplitHostPort(listen); err != nil {
				return usagef("--listen %q is not HOST:PORT or :PORT", listen)
			}
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			opts.Log = streams.ErrOut
			opts.Ready = func() { announceRegistry(streams, listener.Addr().String(), opts) }
			err = server.Serve(cmd.Context(), listener, opts)
			if errors.Is(err, server.ErrAnonymousPush) {
				return usagef("%w: pass --htpasswd FILE with TLS, --read-only or --allow-anonymous-push", err)
			}
			if errors.Is(err, server.ErrClearLogin) {
				return usagef("%w: pass --tls-cert-file and --tls-key-file, or listen on 127.0.0.1 behind a proxy that has TLS", err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Dir, "dir", "", "Keep the content in this `DIR`; it is created if it does not exist")
	flags.StringVar(&listen, "listen", "127.0.0.1:5000", "Listen on this `ADDR`; port 0 picks a free port")
	flags.StringVar(&opts.CertFile, "tls-cert-file", "", "Turn on TLS, with the server certificate in this `FILE`")
	flags.StringVar(&opts.KeyFile, "tls-key-file", "", "`FILE` with the private key of that certificate")
	flags.StringVar(&opts.Htpasswd, "htpasswd", "", "Require a login for every request; this `FILE` lists the logins, with bcrypt hashes")
	flags.BoolVar(&opts.ReadOnly, "read-only", false, "Refuse pushes and deletions")
	flags.BoolVar(&opts.AllowAnonymousPush, "allow-anonymous-push", false, "Accept pushes without a login, even on an address that is "+
		"not loopback")
	return cmd
}

func announceRegistry(streams genericiooptions.IOStreams, addr string, opts server.Options) {
	scheme := "http"
	if opts.CertFile != "" {
		scheme = "https"
	}
	fmt.Fprintf(streams.Out, "Serving %s at %s://%s\n", opts.Dir, scheme, addr)
}
