package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/oci/transfer"
	"github.com/kubectl-accel/kubectl-accel/internal/targets"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

func newVerifyCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		reg    registryFlags
		key    keyFlag
		output outputFlag
		opts   bundle.VerifyOptions
	)
	cmd := &cobra.Command{
		Use:   "verify BUNDLE",
		Short: "Check that a bundle is complete, and who signed it",
		Long: `Read every manifest and blob of a bundle, and list each one that is missing or
damaged.

With --key, the command first checks that the bundle was signed with that key.
It then lists each image that has no signature of its own. It accepts both of
cosign's signature formats, and it does not use the internet.`,
		Example: `  kubectl accel verify ascend.tar --key cosign.pub
  kubectl accel verify harbor.example/accel/ascend:7.3.0 --quick`,
		Args:              positional(0, "BUNDLE"),
		ValidArgsFunction: completeEach(completeFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			loc, err := targets.ParseBundle(args[0])
			if err != nil {
				return err
			}
			if err := checkConcurrency(opts.Concurrency); err != nil {
				return err
			}
			if opts.PublicKey, err = key.read(); err != nil {
				return err
			}
			view := display.NewBlobProgress(streams.ErrOut, "Checking")
			opts.Registry, opts.Progress = reg.options(), view.Update
			report, err := bundle.Verify(cmd.Context(), loc, opts)
			view.Close()
			if err != nil {
				return err
			}
			write := func(w io.Writer) { display.Verification(w, report, opts.Quick) }
			if err := printResult(streams.Out, output, report, write); err != nil {
				return err
			}
			if len(report.Unsigned) > 0 && len(report.Faults) == 0 {
				display.NeedsImageSignatures(streams.ErrOut, loc, len(report.Unsigned))
			}
			return faultsError(loc, report.Faults)
		},
	}
	cmd.Flags().BoolVar(&opts.Quick, "quick", false, "Check only that each blob exists and has the right size; do not read it")
	cmd.Flags().IntVar(&opts.Concurrency, "concurrency", transfer.DefaultConcurrency, "Number of blobs to read at the same time")
	key.register(cmd)
	output.register(cmd)
	reg.register(cmd)
	return cmd
}

func faultsError(loc bundle.Location, faults []bundle.Fault) error {
	if len(faults) == 0 {
		return nil
	}
	flag := ""
	if loc.IsRegistry() && slices.ContainsFunc(faults, func(f bundle.Fault) bool { return !f.Missing }) {
		flag = " --recheck"
	}
	return fmt.Errorf("%s has %s; repair it from a complete copy with `kubectl accel mirror COPY %[1]s%[3]s`",
		loc, english.Plural(len(faults), "missing or damaged piece", ""), flag)
}
