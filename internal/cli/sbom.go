package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/sbom"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// formatSPDX is the format of an SBOM. As for any other JSON, a failure is printed as the result.
const formatSPDX = "spdx-json"

func newSBOMCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		reg    registryFlags
		key    keyFlag
		output = outputFlag{format: formatSPDX}
	)
	cmd := &cobra.Command{
		Use:   "sbom BUNDLE",
		Short: "Print a bundle's software bill of materials",
		Long: `Print a bundle's software bill of materials (SBOM) as SPDX 2.3 JSON. It lists
each image with its Debian, RPM or Alpine packages, the Go modules of each
program, the host packages and files, and the inputs of the build.

'build' creates the SBOM, and the bundle's digest covers it. This command
refuses an SBOM that was changed. If the bundle has no SBOM, the command reads
the layers and creates one.

The command lists on standard error what it could not read. -o json is the same
as -o spdx-json.`,
		Example: `  kubectl accel sbom ascend.tar > ascend.spdx.json
  kubectl accel sbom harbor.example/accel/ascend:26.1.0 --key cosign.pub | grype`,
		Args:              positional(0, "BUNDLE"),
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			loc, source, err := targets.ParseBundleOrRecipe(args[0])
			if err != nil {
				return err
			}
			if source != nil {
				return usagef("%s is a recipe, and only a bundle has an SBOM: run `kubectl accel build %[1]s --to bundle.tar` first", args[0])
			}
			opts := bundle.OpenOptions{Registry: reg.options()}
			if opts.PublicKey, err = key.read(); err != nil {
				return err
			}
			b, err := bundle.Open(cmd.Context(), loc, opts)
			if err != nil {
				return err
			}
			defer b.Close()
			if err := printSBOM(cmd.Context(), streams, b); err != nil {
				return fmt.Errorf("%s: %w", loc, err)
			}
			return nil
		},
	}
	key.register(cmd)
	output.registerOnly(cmd, formatSPDX, "json")
	reg.register(cmd)
	return cmd
}

func printSBOM(ctx context.Context, streams genericiooptions.IOStreams, b *bundle.Bundle) error {
	document, err := sbom.Stored(ctx, b)
	if errors.Is(err, sbom.ErrAbsent) {
		document, err = workOutSBOM(ctx, streams.ErrOut, b)
	}
	if err != nil {
		return err
	}
	gaps, err := sbom.Gaps(document)
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		fmt.Fprintln(streams.ErrOut, "Not read in", text.Printable(gap))
	}
	_, err = streams.Out.Write(document)
	return err
}

func workOutSBOM(ctx context.Context, log io.Writer, b *bundle.Bundle) ([]byte, error) {
	locked := b.Lock.SBOM
	if locked == nil {
		fmt.Fprintln(log, "The bundle was built without an SBOM. Creating one from its layers.")
		return sbom.WorkOut(ctx, b)
	}
	fmt.Fprintln(log, "This copy of the bundle lacks its SBOM, which tools such as crane do not copy. Creating it again from the layers.")
	document, err := sbom.WorkOut(ctx, b)
	if err == nil && digest.FromBytes(document) != locked.Digest {
		fmt.Fprintln(log, "The result differs from the SBOM that the lock names. Another version of kubectl accel gives another SBOM.")
	}
	return document, err
}
