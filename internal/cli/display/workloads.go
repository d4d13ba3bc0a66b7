package display

import (
	"fmt"
	"io"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// printWorkloads prints a row for each workload, and then what is wrong with any.
func printWorkloads(w io.Writer, workloads []install.Workload) {
	if len(workloads) == 0 {
		return
	}
	rows := []string{"WORKLOAD\tAFTER\tRUNS\tSTATE"}
	var remarks []string
	for _, workload := range workloads {
		state := string(workload.State)
		if workload.Reason != "" {
			state += " (" + workload.Reason + ")"
		}
		runs := make([]string, len(workload.Runs))
		for i, ref := range workload.Runs {
			kind, _, _ := strings.Cut(ref, "/")
			runs[i] = kind + "/" + ref[strings.LastIndex(ref, "/")+1:]
		}
		rows = append(rows, strings.Join([]string{workload.Name, listOrDash(workload.After), listOrDash(runs), state}, "\t"))
		if workload.Message != "" {
			remarks = append(remarks, workload.Name+": "+strings.ReplaceAll(workload.Message, "\n", "\n  "))
		}
	}
	printParagraph(w, rows)
	printParagraph(w, remarks)
}

func listOrDash(names []string) string {
	if len(names) == 0 {
		return "-"
	}
	return text.SomeOf(names)
}

// unjudgedLines words what a plan could not ask the cluster, once for each thing that is missing.
func unjudgedLines(all []install.Unjudged) []string {
	var groups text.Groups
	for _, u := range all {
		groups.Add(u.Kind+" "+u.Name, u.Needs)
	}
	var lines []string
	for _, group := range groups.All {
		lines = append(lines, fmt.Sprintf("Without %s, the cluster cannot check %s.", group.Text, text.SomeOf(group.Nodes)))
	}
	return lines
}
