package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
	"github.com/kubectl-accel/kubectl-accel/internal/doctor"
)

type doctorResult struct {
	Findings []doctor.Finding `json:"findings"`
	Smoke    []doctor.Trial   `json:"smoke,omitempty"`
	// Unchecked words what the user lacks the rights to look at.
	Unchecked []string `json:"unchecked,omitempty"`
}

func newDoctorCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var flags reportFlags
	var smoke bool
	var archive string
	cmd := &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Find out why devices are missing, and what to do",
		Long: `Find out why devices or metrics are missing, and what to do.

The command reads the node records, the states and events of the pods, and the
logs of up to ten pods for each DaemonSet and symptom. It recognizes the
failures that any bundle can have, and the failures that the bundle's recipe
lists. It also lists the bundle's objects that were deleted or edited. It needs
no registry. Without --smoke or --refresh, it changes nothing.

The exit status is 0 if there are no findings or only warnings. If there is an
error, the status is 3 when at least one node offers devices, and 1 when no node
does.`,
		Example: `  # Examine every bundle
  kubectl accel doctor

  # Also run a pod that asks for a device, on one node of each kind
  kubectl accel doctor ascend --smoke

  # Write a file to attach to a support request
  kubectl accel doctor --collect support.tar.gz`,
		Args:              positional(1),
		ValidArgsFunction: completeEach(flags.cluster.completeInstalled),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			found, err := flags.take(ctx, args)
			if err != nil {
				return err
			}
			d := &doctor.Doctor{Cluster: found.cluster, Snapshot: found.snapshot, Report: found.report}
			var result doctorResult
			if result.Findings, err = d.Examine(ctx); err != nil {
				return err
			}
			if result.Unchecked, err = d.Unchecked(ctx); err != nil {
				return err
			}
			if smoke {
				var more []doctor.Finding
				if result.Smoke, more, err = d.Smoke(ctx, flags.timeout); err != nil {
					return err
				}
				result.Findings = doctor.Merge(append(result.Findings, more...))
			}
			write := func(w io.Writer) {
				display.Diagnosis(w, result.Findings, result.Smoke, len(found.report.Bundles))
				display.Unchecked(w, result.Unchecked)
			}
			if err := printResult(streams.Out, flags.output, result, write); err != nil {
				return err
			}
			if archive != "" {
				if err := collect(ctx, d, result.Findings, archive); err != nil {
					return fmt.Errorf("writing %s: %w", archive, err)
				}
				fmt.Fprintf(streams.ErrOut, "Wrote %s. It holds node names, addresses and pod logs. "+
					"Text that looks like a credential is hidden.\n", archive)
			}
			problems := slices.DeleteFunc(result.Findings, func(f doctor.Finding) bool { return f.Severity != doctor.Error })
			return found.verdict(len(problems), "problem")
		},
	}
	flags.register(cmd, streams)
	cmd.Flags().BoolVar(&smoke, "smoke", false, "Run a pod that asks for a free device, on one node of each kind")
	cmd.Flags().StringVar(&archive, "collect", "", "Write a support file (a gzipped tar) to `FILE`")
	return cmd
}

// collect writes the support archive. It goes through a temporary file, so that it is never half-written and only its owner can read it.
func collect(ctx context.Context, d *doctor.Doctor, findings []doctor.Finding, path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file; give a file name, such as support.tar.gz")
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(d.Collect(ctx, file, findings), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
