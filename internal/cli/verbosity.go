package cli

import (
	"flag"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// addVerbosityFlag adds kubectl's -v. It prints the time of each step, and has client-go log its requests.
func addVerbosityFlag(root *cobra.Command) {
	var logging flag.FlagSet
	klog.InitFlags(&logging)
	level := logging.Lookup("v")
	level.Usage = "Print the time of each step. A `level` above 1 adds kubectl's log: 6 shows each request to the cluster"
	level.DefValue = "0" // klog gives its current level, which an earlier command of this process may have set.
	root.PersistentFlags().AddGoFlag(level)
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("v") || level.Value.String() == "1" {
			// client-go logs the orderly end of a stream as an error. Real failures are returned to us, so its log is off unless asked for.
			klog.SetLogger(logr.Discard())
		}
		if cmd.Flags().Changed("v") && level.Value.String() != "0" {
			cmd.SetContext(steptime.With(cmd.Context(), cmd.ErrOrStderr()))
		}
	}
}

// withVerbosityLevel gives the level 1 to a -v that has none. pflag's NoOptDefVal would do that too, but would break "-v 6".
func withVerbosityLevel(root *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if arg != "-v" || i+1 < len(args) && isNumber(args[i+1]) || awaitsValue(root, args[:i]) {
			continue
		}
		args[i] = "-v=1"
	}
	return args
}

func isNumber(arg string) bool {
	_, err := strconv.Atoi(arg)
	return err == nil
}

// awaitsValue reports whether the last of args is a flag that takes the next argument as its value.
func awaitsValue(root *cobra.Command, args []string) bool {
	cmd, _, err := root.Find(args)
	if err != nil || len(args) == 0 {
		return false
	}
	last, found := args[len(args)-1], false
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		found = found || f.NoOptDefVal == "" && (last == "--"+f.Name || f.Shorthand != "" && last == "-"+f.Shorthand)
	})
	return found
}
