package display

import (
	"fmt"
	"io"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

// Inputs prints the inputs of a build. The error of the command says more about those that are missing.
func Inputs(w io.Writer, list *build.InputList) {
	title := text.Line(list.Name + " " + list.Version)
	if len(list.Inputs) == 0 {
		fmt.Fprintf(w, "%s needs no inputs\n", title)
		return
	}
	fmt.Fprintln(w, "KIND\tNAME\tFOR\tSTATE\tFOUND")
	for _, input := range list.Inputs {
		target := strings.TrimSpace(input.System + " " + strings.Join(input.Platforms, ","))
		found := strings.Join(input.Found, ", ")
		if input.Kind == build.InputPackages && input.AtHand {
			found = countOf(len(input.Found), "file") + " in " + input.Path
		}
		printRow(w, input.Kind, input.Name, target, inputState(input), found)
	}
	if list.Missing == 0 {
		fmt.Fprintf(w, "\nA build of %s for %s needs no network with these inputs.\n", title, strings.Join(list.Platforms, ", "))
	}
	if len(list.Parts) > 0 {
		fmt.Fprintf(w, "\nOptional parts that are not listed: %s. Add one with --set NAME=true.\n", text.Line(strings.Join(list.Parts, ", ")))
	}
}

func inputState(input build.Input) string {
	switch {
	case input.Fetched:
		return "fetched"
	case input.AtHand:
		return "present"
	case input.Optional && input.Problem == "":
		return "optional"
	}
	return "missing"
}
