package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/oci/signature"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// signResult is what sign -o json prints.
type signResult struct {
	Name    string        `json:"name"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
	// Added is false if the key had signed the bundle and all its manifests before.
	Added bool `json:"added"`
}

func newSignCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		reg     registryFlags
		output  outputFlag
		keyFile string
	)
	cmd := &cobra.Command{
		Use:   "sign BUNDLE --key FILE",
		Short: "Sign a bundle with a cosign key",
		Long: `Sign a bundle and each of its images, offline. The signatures are stored beside
the bundle in cosign's format. The digest does not change, and mirror copies the
signatures with the bundle. A second run adds only the signatures that are
missing. An archive is written again, which needs free space for a second copy.

The key's password is read from COSIGN_PASSWORD. If that is not set, the command
asks for the password.`,
		Example: `  cosign generate-key-pair
  kubectl accel sign ascend.tar --key cosign.key`,
		Args:              positional(0, "BUNDLE"),
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			loc, err := targets.ParseBundle(args[0])
			if err != nil {
				return err
			}
			if keyFile == "" {
				return usagef("missing flag --key, the private key's file")
			}
			opts := bundle.SignOptions{Registry: reg.options(), Password: func() ([]byte, error) { return keyPassword(ctx, streams, keyFile) }}
			if opts.PrivateKey, err = readKey(keyFile); err != nil {
				return err
			}
			b, err := bundle.Open(ctx, loc, bundle.OpenOptions{Registry: opts.Registry})
			if err != nil {
				return err
			}
			defer b.Close()
			result := signResult{Name: b.Lock.Name, Version: b.Lock.Version, Digest: b.Digest}
			result.Added, err = b.Sign(ctx, opts)
			if errors.Is(err, signature.ErrPassword) {
				return fmt.Errorf("%s: %w; %s", keyFile, signature.ErrPassword, passwordAdvice())
			}
			if err != nil {
				return err
			}
			return printResult(streams.Out, output, result, func(w io.Writer) {
				state := "This key has already signed"
				if result.Added {
					state = "Signed"
				}
				fmt.Fprintf(w, "%s %s in %s\nDigest: %s\n", state, text.Line(result.Name+" "+result.Version), loc, result.Digest)
			})
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "`FILE` with the private key")
	output.register(cmd)
	reg.register(cmd)
	return cmd
}

func passwordAdvice() string {
	if _, set := os.LookupEnv("COSIGN_PASSWORD"); set {
		return "set COSIGN_PASSWORD to the key's password, or unset it to be asked"
	}
	return "the password is read from COSIGN_PASSWORD or, if that is not set, from the terminal or standard input"
}

// keyPassword reads the password as cosign does: from the environment, else the terminal, else standard input.
func keyPassword(ctx context.Context, streams genericiooptions.IOStreams, keyFile string) ([]byte, error) {
	if password, ok := os.LookupEnv("COSIGN_PASSWORD"); ok {
		return []byte(password), nil
	}
	read := func() ([]byte, error) {
		// PowerShell writes a file in UTF-16, or with a byte-order mark.
		line, err := bufio.NewReader(transform.NewReader(io.LimitReader(streams.In, 4096), unicode.BOMOverride(transform.Nop))).ReadBytes('\n')
		if err == io.EOF {
			err = nil
		}
		return line, err
	}
	if in, ok := streams.In.(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		state, err := term.GetState(int(in.Fd()))
		if err != nil {
			return nil, err
		}
		// An interrupt must not leave the terminal without its echo.
		defer func() { _ = term.Restore(int(in.Fd()), state) }()
		fmt.Fprintf(streams.ErrOut, "Password for %s: ", keyFile)
		defer fmt.Fprintln(streams.ErrOut)
		read = func() ([]byte, error) { return term.ReadPassword(int(in.Fd())) }
	}
	var password []byte
	done := make(chan error, 1)
	go func() {
		var err error
		password, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return password, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
