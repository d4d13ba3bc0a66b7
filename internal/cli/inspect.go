package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-accel/kubectl-accel/internal/graph"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func newInspectCommand(streams genericiooptions.IOStreams) *cobra.Command {
	var (
		reg    registryFlags
		key    keyFlag
		output outputFlag
	)
	cmd := &cobra.Command{
		Use:   "inspect BUNDLE",
		Short: "Show what is in a bundle",
		Long: `Show a bundle's images, host packages and input files, each with its source,
size and checksum, and the values that --set accepts. No layer is read.

-o wide prints checksums in full. -o json is also what "mirror --since" takes
in place of the bundle itself.`,
		Example: `  kubectl accel inspect ascend.tar
  kubectl accel inspect harbor.example/accel/ascend:7.3.0 -o json > site.json`,
		Args: positional(0, "BUNDLE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			loc, err := parseLocation(args[0])
			if err != nil {
				return err
			}
			opts := bundle.OpenOptions{Registry: reg.options()}
			if opts.PublicKey, err = key.read(); err != nil {
				return err
			}
			summary, err := inspectBundle(cmd.Context(), loc, opts)
			if err != nil {
				return err
			}
			view := summaryView{Summary: summary, wide: output.format == "wide", trusted: opts.PublicKey != nil}
			return printResult(streams.Out, output, summary, view.text)
		},
	}
	key.register(cmd)
	output.register(cmd, "wide")
	reg.register(cmd)
	return cmd
}

func inspectBundle(ctx context.Context, loc bundle.Location, opts bundle.OpenOptions) (*bundle.Summary, error) {
	b, err := bundle.Open(ctx, loc, opts)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	return b.Inspect(ctx)
}

// printable keeps a bundle's text from steering the terminal or breaking a table.
func printable(text string) string { return graph.Printable(text) }

type summaryView struct {
	*bundle.Summary
	wide, trusted bool
}

func printRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func (v summaryView) text(w io.Writer) {
	v.header(w)
	fmt.Fprintln(w, "\nIMAGE\tPLATFORM\tSIZE\tDIGEST\tSOURCE")
	for _, image := range v.Images {
		source := cmp.Or(image.Source, "built")
		if image.SourceDigest != "" {
			source += " (was " + v.sum(image.SourceDigest) + ")"
		}
		printRow(w, image.Name, "index", "", v.sum(image.Digest), source)
		for _, p := range image.Platforms {
			fmt.Fprintf(w, "\t%s\t%s\t%s\t\n", printable(p.Platform), formatSize(p.Size), printable(v.sum(p.Digest)))
		}
	}
	if len(v.Packages) > 0 {
		fmt.Fprintln(w, "\nPACKAGE\tVERSION\tSYSTEM\tPLATFORM\tSIZE\tCHECKSUM\tSOURCE")
	}
	for _, p := range v.Packages {
		printRow(w, p.Name, p.Version, p.System, p.Platform, formatSize(p.Size), v.sum(p.Digest), p.Source)
	}
	if len(v.Inputs) > 0 {
		fmt.Fprintln(w, "\nINPUT\tSIZE\tCHECKSUM\tSOURCE")
	}
	for _, input := range v.Inputs {
		printRow(w, input.Name, formatSize(input.Size), v.sum(input.Digest), cmp.Or(input.Source, "local file"))
	}
	printValues(w, v.Values, recipe.StageInstall, "Values for install --set, with their defaults:")
	printValues(w, v.Values, recipe.StageBuild, "Values that the build used:")
}

func (v summaryView) header(w io.Writer) {
	signatures := "none"
	if v.trusted {
		signatures = fmt.Sprintf("%d, verified with the key", v.Signatures)
	} else if v.Signatures > 0 {
		signatures = fmt.Sprintf("%d, not checked (pass --key)", v.Signatures)
	}
	if v.Referrers > 0 {
		signatures += "; " + countOf(v.Referrers, "other referrer")
	}
	for _, field := range [][2]string{
		{"Name", v.Name},
		{"Version", v.Version},
		{"Description", v.Description},
		{"Digest", v.Digest.String()},
		{"Size", formatSize(v.Size)},
		{"Delta on", v.Base},
		{"Platforms", strings.Join(v.Platforms, ", ")},
		{"Workloads", strings.Join(v.Workloads, ", ")},
		{"Signatures", signatures},
	} {
		if field[1] != "" {
			fmt.Fprintf(w, "%-12s %s\n", field[0]+":", printable(field[1]))
		}
	}
}

func (v summaryView) sum(d digest.Digest) string {
	if v.wide {
		return d.String()
	}
	return fmt.Sprintf("%.12s", strings.TrimPrefix(d.String(), "sha256:"))
}

func printValues(w io.Writer, values []recipe.Value, stage recipe.Stage, title string) {
	const indent, width = "      ", 80
	for _, value := range values {
		if value.Stage != stage {
			continue
		}
		if title != "" {
			fmt.Fprintf(w, "\n%s\n", title)
			title = ""
		}
		kind := cmp.Or(strings.Join(value.Choices, "|"), string(value.Type))
		fmt.Fprintf(w, "  %s\n", printable(fmt.Sprintf("%s=%s  (%s)", value.Name, strings.Join(value.Default, ","), kind)))
		lines := []string{strings.Join(strings.Fields(value.Description), " ")}
		for _, other := range value.Defaults {
			if stage == recipe.StageInstall {
				lines = append(lines, fmt.Sprintf("The default is %q when %s.", strings.Join(other.Value, ","), describeCondition(other.When)))
			}
		}
		for line := range strings.Lines(wordwrap.WrapString(strings.Join(lines, "\n"), uint(width-len(indent)))) {
			fmt.Fprintf(w, "%s%s\n", indent, strings.TrimSpace(printable(line)))
		}
	}
}

// describeCondition puts a condition into words: "toolkit=false and version is at least 7.2".
func describeCondition(condition recipe.Condition) string {
	var clauses []string
	for _, clause := range condition {
		var tests []string
		for _, name := range slices.Sorted(maps.Keys(clause)) {
			match := clause[name]
			for _, test := range []struct {
				given bool
				text  string
			}{
				{len(match.In) > 0, "=" + strings.Join(match.In, "|")},
				{len(match.NotIn) > 0, " is not " + strings.Join(match.NotIn, "|")},
				{match.Exists != nil && *match.Exists, " is set"},
				{match.Exists != nil && !*match.Exists, " is not set"},
				{match.AtLeast != "", " is at least " + match.AtLeast},
				{match.Below != "", " is below " + match.Below},
			} {
				if test.given {
					tests = append(tests, name+test.text)
				}
			}
		}
		clauses = append(clauses, strings.Join(tests, " and "))
	}
	return strings.Join(clauses, ", or ")
}
