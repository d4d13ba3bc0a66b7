package display

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Status prints what the status command found.
type Status struct {
	// Wide lists every node, however many there are, with all of its reported facts.
	Wide bool
	// Now is the time at which the ages of surveys are measured.
	Now time.Time

	// pools says that the tables have a column for the pool.
	pools bool
}

// Write prints each bundle's heading, its table, and the remarks on its nodes.
func (s Status) Write(w io.Writer, report status.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(report.Bundles) == 0 {
		fmt.Fprintln(table, "No bundle is installed.")
	}
	for i := range report.Bundles {
		if i > 0 {
			fmt.Fprintln(table)
		}
		s.bundle(table, &report.Bundles[i])
	}
	if report.Store != nil {
		fmt.Fprintf(table, "\n%s\n", report.Store)
	}
	return table.Flush()
}

func (s Status) bundle(w io.Writer, b *status.Bundle) {
	var states []string
	for _, state := range []record.State{
		record.Ready, status.Degraded, record.Pending, record.Failed, record.Unknown, record.Discovered, record.Skipped, record.NoDevice,
	} {
		if n := b.States[state]; n > 0 {
			states = append(states, fmt.Sprintf("%d %s", n, state))
		}
	}
	title := b.Name + ", discovered but not installed"
	if b.Revision > 0 {
		title = fmt.Sprintf("%s %s, revision %d (%s)", b.Name, b.Version, b.Revision, b.RevisionState)
	}
	verdict := cmp.Or(strings.Join(states, ", "), "no nodes")
	switch n := b.UnsoundObjects(); {
	case b.ClusterOnly && n == 0:
		verdict = string(record.Ready)
	case b.ClusterOnly:
		verdict = status.Attention(n, "object")
	case n > 0:
		verdict += "; " + status.Attention(n, "object")
	}
	printFullRow(w, title+": "+verdict)
	if b.Scope != nil {
		printFullRow(w, "Scope: "+b.Scope.String())
	}

	for _, pool := range b.Pools {
		printFullRow(w, fmt.Sprintf("Pool %s (%s): %d of %d nodes", pool.Name, pool.Selector, pool.Nodes, len(b.Nodes)))
	}
	s.pools = len(b.Pools) > 0

	rows := b.Nodes
	if len(rows) > maxNodeRows && !s.Wide {
		s.summarise(w, rows)
		rows = slices.DeleteFunc(slices.Clone(rows), func(n status.Node) bool { return n.Sound() })
	}
	if len(rows) > maxNodeRows && !s.Wide {
		s.nodes(w, rows[:maxNodeRows])
		fmt.Fprintf(w, "and %d more; -o wide lists every node\n", len(rows)-maxNodeRows)
	} else if len(rows) > 0 {
		s.nodes(w, rows)
	}
	s.remarks(w, b.Nodes)
	s.objects(w, b.Objects)
	if b.Advice != "" {
		fmt.Fprintf(w, "\n%s\n", b.Advice)
	}
}

func (s Status) nodes(w io.Writer, nodes []status.Node) {
	head := []string{"NODE", "CARDS", "ALLOCATABLE", "IN USE", "DRIVER", "REV", "SURVEYED", "STATE"}
	if s.Wide {
		head = append(head, "RESOURCES", "FACTS")
	}
	fmt.Fprintln(w)
	s.printRow(w, "POOL", head...)
	for i := range nodes {
		n := &nodes[i]
		var age, allocatable, inUse string
		if !n.SurveyedAt.IsZero() {
			age = duration.ShortHumanDuration(s.Now.Sub(n.SurveyedAt))
		}
		if len(n.Cards) > 0 || len(n.Allocatable) > 0 {
			allocatable, inUse = fmt.Sprint(status.Sum(n.Allocatable)), fmt.Sprint(status.Sum(n.InUse))
		}
		cells := []string{n.Name, cardsOf(n), allocatable, inUse, n.Report["driver"], revisionOf(n), age, n.Summary()}
		if s.Wide {
			cells = append(cells, pairs(n.Allocatable), pairs(n.Report))
		}
		s.printRow(w, n.Pool, cells...)
	}
}

// summarise prints one row for each set of nodes that are alike.
func (s Status) summarise(w io.Writer, nodes []status.Node) {
	type kind struct{ pool, cards, driver, revision, state string }
	type totals struct{ nodes, allocatable, inUse int64 }
	groups := map[kind]totals{}
	for i := range nodes {
		n := &nodes[i]
		k := kind{n.Pool, cardsOf(n), n.Report["driver"], revisionOf(n), n.Summary()}
		t := groups[k]
		groups[k] = totals{t.nodes + 1, t.allocatable + status.Sum(n.Allocatable), t.inUse + status.Sum(n.InUse)}
	}
	fmt.Fprintln(w)
	s.printRow(w, "POOL", "NODES", "CARDS", "ALLOCATABLE", "IN USE", "DRIVER", "REV", "STATE")
	for _, k := range slices.SortedFunc(maps.Keys(groups), func(a, b kind) int {
		return cmp.Or(cmp.Compare(groups[b].nodes, groups[a].nodes), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	}) {
		t := groups[k]
		s.printRow(w, k.pool, fmt.Sprint(t.nodes), k.cards, fmt.Sprint(t.allocatable), fmt.Sprint(t.inUse), k.driver, k.revision, k.state)
	}
}

// printRow prints a row of a table of nodes, with the pool after the first cell if the bundle has pools.
func (s Status) printRow(w io.Writer, pool string, cells ...string) {
	if s.pools {
		cells = slices.Insert(cells, 1, pool)
	}
	printFullRow(w, cells...)
}

// remarks prints each distinct message once, after the nodes that have it. Faults come first.
func (s Status) remarks(w io.Writer, nodes []status.Node) {
	var groups text.Groups
	for i := range nodes {
		if n := &nodes[i]; !n.Sound() {
			groups.AddCause(n.Name, cmp.Or(n.Message, n.Summary()))
		}
	}
	for i := range nodes {
		n := &nodes[i]
		if n.Sound() {
			groups.AddCause(n.Name, n.Message)
		}
		groups.Add(n.Name, n.Notes...)
	}
	s.printRemarks(w, groups)
}

func (s Status) printRemarks(w io.Writer, groups text.Groups) {
	limit := maxNodeRows
	if s.Wide {
		limit = len(groups.All)
	}
	printGroups(w, groups, limit, "and %d more remarks; -o wide shows them all\n")
}

func cardsOf(n *status.Node) string {
	var parts []string
	for _, card := range n.Cards {
		parts = append(parts, fmt.Sprintf("%d %s", card.Count, card.Name))
	}
	return strings.Join(parts, ", ")
}

func revisionOf(n *status.Node) string {
	if n.Revision == 0 {
		return ""
	}
	return strconv.Itoa(n.Revision)
}

// printFullRow prints cells that may hold text from a node. Unlike printRow it cuts none short, since -o wide promises every fact.
func printFullRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(strings.ReplaceAll(text.Printable(cell), "\n", " "), "-")
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}

func pairs[V string | int64](values map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if value := fmt.Sprint(values[key]); value != "" {
			parts = append(parts, key+"="+value)
		}
	}
	return strings.Join(parts, ",")
}
