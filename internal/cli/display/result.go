package display

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// Results prints the result of a run for each bundle: a plan with its diffs if the run was dry, and else the outcome.
func Results(w io.Writer, results []*install.Result) {
	for i, result := range results {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if result.Planned {
			Plan(w, result, true)
		} else {
			printOutcome(w, result)
		}
	}
}

// printOutcome prints what a run did, and how the nodes ended.
func printOutcome(w io.Writer, result *install.Result) {
	heading := headingOf(result)
	if !result.Changed {
		heading += ": nothing changed" + caveat(result)
	}
	if len(result.Nodes)+len(result.Workloads) > 0 || result.Changed {
		fmt.Fprintln(w, heading)
	}
	printScope(w, result.Scope)
	printNodes(w, result.Nodes)
	printWorkloads(w, result.Workloads)
	printChanges(w, result)
	printRemarks(w, result)
	if result.Undo != nil {
		fmt.Fprint(w, "\nUndoing it: ")
		printOutcome(w, result.Undo)
	}
}

// Plan prints what a run would do.
func Plan(w io.Writer, result *install.Result, diffs bool) {
	heading := "Plan for " + headingOf(result)
	if result.PreviousVersion != "" {
		heading += ", from " + result.PreviousVersion
	}
	fmt.Fprintln(w, heading)
	printScope(w, result.Scope)
	printNodes(w, result.Nodes)
	printWorkloads(w, result.Workloads)
	printChanges(w, result)
	if diffs {
		printDiffs(w, result)
	}
	printRemarks(w, result)
	Unchecked(w, result.Unchecked)
	unknown := nodeNames(result.Nodes, func(node *install.Node) bool { return node.State == install.StateUnknown })
	switch {
	case len(unknown) > 0:
		fmt.Fprintf(w, "\nWhat would change on %s is not known, so the run may do more than this plan shows.\n", text.SomeOf(unknown))
	case result.Changed:
	case result.NeedsWork():
		fmt.Fprintln(w, "\nThis run would change nothing, but some nodes or workloads are not ready.")
	case caveat(result) != "":
		fmt.Fprintf(w, "\nThis run has nothing to do%s.\n", caveat(result))
	case len(result.Unchecked) > 0:
		fmt.Fprintln(w, "\nNothing would change in what was checked.")
	default:
		fmt.Fprintln(w, "\nNothing would change.")
	}
}

// caveat returns the words that follow "nothing changed" when some of the cluster still differs from the bundle.
func caveat(result *install.Result) string {
	words := ""
	if len(result.OutOfScope) > 0 {
		words = " in its scope"
	}
	if broken := nodeNames(result.OutOfScope, func(node *install.Node) bool { return node.Message != "" }); len(broken) > 0 {
		words += "; outside it, attention is needed on " + text.SomeOf(broken)
	}
	if len(result.Differs) > 0 {
		words += "; the cluster differs from the bundle"
	}
	return words
}

func headingOf(result *install.Result) string {
	heading := strings.TrimSpace(result.Name + " " + result.Version)
	if result.Revision > 0 {
		heading += fmt.Sprintf(", revision %d", result.Revision)
	}
	if result.RollbackTo != nil {
		heading += fmt.Sprintf(" (rollback to %d)", *result.RollbackTo)
	}
	return heading
}

func printScope(w io.Writer, scope *install.Scope) {
	switch {
	case scope == nil:
	case scope.Remembered:
		fmt.Fprintf(w, "Scope: %s (remembered from an earlier install)\n", scope)
	default:
		fmt.Fprintf(w, "Scope: %s (later installs use the same scope)\n", scope)
	}
}

// printChanges lists what changes, in the same words for a plan and for a report.
func printChanges(w io.Writer, result *install.Result) {
	var changes text.Groups
	for _, node := range result.Nodes {
		lines := slices.Concat(node.Actions, node.Changes)
		stopped := node.State == install.StateFailed || node.State == install.StatePending && node.Reason != install.ReasonHeldBack
		switch {
		case len(lines) == 0:
		case stopped && !result.Planned:
			changes.Add(node.Name, "not finished:\n"+strings.Join(lines, "\n"))
		default:
			changes.Add(node.Name, "\n"+strings.Join(lines, "\n"))
		}
	}
	printGroups(w, changes, maxRemarks, moreInJSON)
	var lines []string
	for _, change := range result.Objects {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", change.Action, change.Kind, objectName(change.Namespace, change.Name)))
	}
	printParagraph(w, append(lines, result.Also...))
}

func printDiffs(w io.Writer, result *install.Result) {
	for _, change := range result.Objects {
		if change.Diff != "" && !slices.ContainsFunc(result.Moves, func(move install.Move) bool { return move.Diff == change.Diff }) {
			fmt.Fprint(w, "\n", strings.ReplaceAll(change.Diff, "\t", " "))
		}
	}
	for _, move := range result.Moves {
		fmt.Fprintf(w, "\n%s: from %s to %s\n%s", text.SomeOf(move.Nodes), move.From, move.To, strings.ReplaceAll(move.Diff, "\t", " "))
	}
}

// printRemarks prints what the user may not expect, and what the run leaves as it is.
func printRemarks(w io.Writer, result *install.Result) {
	var lines []string
	for _, change := range result.Defaults {
		lines = append(lines, fmt.Sprintf("The default of %s changes from %q to %q; to keep a value, give --set %[1]s=VALUE.",
			change.Name, change.From, change.To))
	}
	for _, d := range result.Differs {
		lines = append(lines, text.Printable(fmt.Sprintf(
			"%s %s differs from the bundle, and install does not change that: %s set %s. Remove that change, or give it with --patch.",
			d.Kind, objectName(d.Namespace, d.Name), d.By, text.SomeOf(d.Fields))))
	}
	lines = slices.Concat(lines, unjudgedLines(result.Unjudged), result.Notes)
	if len(result.Nodes)+len(result.Workloads)+len(result.Objects) == 0 && len(lines) > 0 {
		fmt.Fprintln(w, strings.Join(lines, "\n"))
	} else {
		printParagraph(w, lines)
	}
	printOutOfScope(w, result.OutOfScope)
}

func printOutOfScope(w io.Writer, nodes []install.Node) {
	if len(nodes) == 0 {
		return
	}
	unsurveyed := func(node *install.Node) bool { return node.Reason == status.ReasonNotSurveyed }
	fmt.Fprintln(w, "\nOutside the scope, and left as they are:")
	printNodes(w, slices.DeleteFunc(slices.Clone(nodes), func(node install.Node) bool { return unsurveyed(&node) }))
	if names := nodeNames(nodes, unsurveyed); len(names) > 0 {
		fmt.Fprintf(w, "%s: never surveyed, and may have cards\n", text.SomeOf(names))
	}
	fmt.Fprintln(w, "'kubectl accel install --all-nodes' includes these nodes, and gives them the values and overrides of the latest "+
		"revision.")
}

func objectName(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

func nodeNames(nodes []install.Node, keep func(*install.Node) bool) []string {
	var names []string
	for i := range nodes {
		if keep(&nodes[i]) {
			names = append(names, nodes[i].Name)
		}
	}
	return names
}
