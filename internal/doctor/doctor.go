// Package doctor looks for the causes behind a [status.Report], tries the
// devices with a pod, and collects what someone else needs in order to help.
package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Error is something that keeps a node from being as the user asked.
	Error Severity = "error"
	// Warning is something that may be meant, or that costs no device.
	Warning Severity = "warning"
)

// Finding is one problem, with all the nodes that have it.
type Finding struct {
	Bundle   string   `json:"bundle"`
	Severity Severity `json:"severity"`
	// Problem is a CamelCase word for scripts.
	Problem string   `json:"problem"`
	Nodes   []string `json:"nodes,omitempty"`
	Cause   string   `json:"cause"`
	Cure    string   `json:"cure,omitempty"`
	// Evidence is what was seen on the first of the nodes.
	Evidence string `json:"evidence,omitempty"`
}

// Doctor examines the bundles of one report.
type Doctor struct {
	Cluster  *cluster.Cluster
	Snapshot *status.Snapshot
	Report   status.Report
}

// Examine returns the problems that it finds, errors first. It changes nothing.
func (d *Doctor) Examine(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	if store := d.Report.Store; store.Ailing() {
		findings = append(findings, Finding{Bundle: "store", Severity: Error, Problem: "Store" + store.State, Cause: store.Message})
	}
	for i := range d.Report.Bundles {
		e := &exam{Doctor: d, bundle: &d.Report.Bundles[i], latest: d.Snapshot.Histories[d.Report.Bundles[i].Name].Latest()}
		e.checkNodes()
		if e.latest != nil {
			e.checkObjects(ctx)
			e.checkSigns(ctx)
			if err := e.checkWorkloads(ctx); err != nil {
				return nil, err
			}
			if err := e.checkPolicies(ctx); err != nil {
				return nil, err
			}
		}
		findings = append(findings, e.findings...)
	}
	return Merge(findings), nil
}

// Merge joins findings that differ only in their nodes, pods and evidence, and puts errors first.
func Merge(findings []Finding) []Finding {
	merged := []Finding{}
	index := map[[3]string]text.ByCause[int]{}
	for _, f := range findings {
		topic := [3]string{f.Bundle, string(f.Severity), f.Problem}
		if index[topic] == nil {
			index[topic] = text.ByCause[int]{}
		}
		if i, known := index[topic].File(len(merged), f.Cause+"\n"+f.Cure, f.Nodes...); known {
			merged[i].Nodes = append(merged[i].Nodes, f.Nodes...)
			continue
		}
		f.Nodes = slices.Clone(f.Nodes)
		merged = append(merged, f)
	}
	for i := range merged {
		slices.Sort(merged[i].Nodes)
		merged[i].Nodes = slices.Compact(merged[i].Nodes)
	}
	slices.SortStableFunc(merged, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return merged
}

// exam is the examination of one bundle.
type exam struct {
	*Doctor
	bundle *status.Bundle
	// latest is nil for a bundle that was only discovered.
	latest   *record.Revision
	findings []Finding
	// outside holds the nodes that a bare install leaves out.
	outside map[string]bool
}

func (e *exam) add(f Finding, nodes ...string) {
	f.Bundle, f.Nodes = e.bundle.Name, nodes
	if slices.ContainsFunc(nodes, func(name string) bool { return e.outside[name] }) {
		f.Cure = strings.ReplaceAll(f.Cure, rerun, rerunAll)
	}
	e.findings = append(e.findings, f)
}

// checkNodes reports what the records and the nodes say by themselves. Faults of pods are left to checkWorkloads.
func (e *exam) checkNodes() {
	e.outside = map[string]bool{}
	for i := range e.bundle.Nodes {
		node := &e.bundle.Nodes[i]
		e.outside[node.Name] = node.OutOfScope()
		switch node.Reason {
		case status.ReasonPodMissing, status.ReasonPodNotReady, status.ReasonNotAllocatable:
		default:
			if !node.Sound() {
				// A pod that failed an install is gone by now, but the message quotes its log.
				known, ok := e.diagnose(false, quotedLog(node.Message))
				if !ok {
					known = fromMessage(Error, cmp.Or(node.Reason, string(node.State)), node.Message)
					known.Cure = cmp.Or(known.Cure, e.bundle.Advice, rerun)
				}
				e.add(known, node.Name)
			} else if node.State == record.Skipped && node.Reason != status.ReasonOutOfScope && node.Reason != status.ReasonNotInstalled {
				e.add(fromMessage(Warning, node.Reason, node.Message), node.Name)
			}
		}
		for _, note := range node.Notes {
			e.add(Finding{Severity: Warning, Problem: "Note", Cause: note}, node.Name)
		}
	}
}

// fromMessage makes a finding of the message in a node's record.
func fromMessage(severity Severity, problem, message string) Finding {
	cause, evidence, cure := health.Split(message)
	return Finding{Severity: severity, Problem: problem, Cause: cmp.Or(cause, "an install has not finished"), Cure: cure, Evidence: evidence}
}

const (
	rerun    = "Run 'kubectl accel install' again."
	rerunAll = "Run 'kubectl accel install --all-nodes'."
)

// diagnose returns the recipe's finding for a log, if it shows a known failure. ready is as for [health.Diagnose].
func (e *exam) diagnose(ready bool, log string) (Finding, bool) {
	if e.latest == nil {
		return Finding{}, false
	}
	known, line := health.Diagnose(e.latest.Content.Recipe.Diagnoses, ready, log)
	if known == nil {
		return Finding{}, false
	}
	f := Finding{Severity: Error, Problem: known.Name, Cause: known.Cause, Cure: known.Cure, Evidence: line}
	if ready {
		f.Severity = Warning
	}
	return f, true
}

// quotedLog leaves out of a message the diagnosis that the install added, whose words are no lines of the log.
func quotedLog(message string) string {
	log, _, _ := strings.Cut(message, "\nCause: ")
	return log
}
