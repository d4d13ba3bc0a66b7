package cli

import (
	"io"

	"github.com/spf13/pflag"
)

// failure is why a command failed, for scripts.
type failure struct {
	Message    string `json:"message"`
	ExitStatus int    `json:"exitStatus"`
}

// failureResult is what -o json prints for a command that failed before it had a result.
type failureResult struct {
	Error failure `json:"error"`
}

// resultWriter is the standard output of a command that was asked for JSON or YAML. It knows whether a result was printed.
type resultWriter struct {
	io.Writer
	output outputFlag
	used   bool
}

// newResultWriter returns nil unless args ask for JSON or YAML. It reads them by itself, since cobra stops at the first mistake.
func newResultWriter(out io.Writer, args []string) *resultWriter {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.BoolP("help", "h", false, "")
	format := flags.StringP("output", "o", "", "")
	for len(args) > 0 && flags.Parse(args) != nil && *format == "" {
		args = args[1:] // Not even unknown flags may be malformed, so such a word is passed over.
	}
	if *format == formatSPDX {
		*format = "json"
	}
	if *format != "json" && *format != "yaml" {
		return nil
	}
	return &resultWriter{Writer: out, output: outputFlag{format: *format}}
}

func (w *resultWriter) Write(data []byte) (int, error) {
	w.used = true
	return w.Writer.Write(data)
}

// fail prints the failure as the result, if one was asked for and the command has printed none.
func (w *resultWriter) fail(err error, status int) {
	if w != nil && !w.used {
		// The error has gone to standard error too, so nothing is lost if this fails.
		_ = printResult(w, w.output, failureResult{failure{Message: err.Error(), ExitStatus: status}}, nil)
	}
}
