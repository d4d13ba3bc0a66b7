package display

import (
	"fmt"
	"io"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Unchecked prints what a command could not look at, for lack of rights.
func Unchecked(w io.Writer, list []string) {
	if len(list) > 0 {
		fmt.Fprintln(w, text.Printable("\nNot checked, because you lack the rights:\n  "+strings.Join(list, "\n  ")))
	}
}
