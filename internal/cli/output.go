package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/cli/display"
)

// outputFlag is -o. Its zero value prints text.
type outputFlag struct {
	format  string
	formats []string
}

// register adds -o with json, yaml and the command's own extra formats.
func (o *outputFlag) register(cmd *cobra.Command, extra ...string) {
	o.registerOnly(cmd, append([]string{"json", "yaml"}, extra...)...)
}

// registerOnly adds -o with the given formats.
func (o *outputFlag) registerOnly(cmd *cobra.Command, formats ...string) {
	o.formats = formats
	cmd.Flags().VarP(o, "output", "o", "Output format: "+strings.Join(o.formats, ", "))
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlag) String() string { return o.format }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(format string) error {
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

// printResult writes result as JSON or YAML if that was asked for, and else has write print it for people.
func printResult[T any](w io.Writer, o outputFlag, result T, write func(io.Writer)) error {
	switch o.format {
	case "json":
		enc := json.NewEncoder(w)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		return enc.Encode(result)
	case "yaml":
		data, err := yaml.Marshal(result)
		if err != nil {
			return err
		}
		_, err = w.Write(data)
		return err
	default:
		return display.Aligned(w, write)
	}
}
