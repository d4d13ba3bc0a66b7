package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// cautions words what a plan does that the user may not expect of it.
func cautions(ctx context.Context, e *env, p *checked) []string {
	var notes []string
	for _, change := range p.edited {
		notes = append(notes, editNote(change, "Its nodes move to an unedited DaemonSet, starting with a canary node."))
	}
	for _, change := range p.changes {
		switch displaced := change.Displaced(); {
		case len(displaced) > 0:
			notes = append(notes, displacedNote(change.Ref, displaced))
		case len(change.Preserved) > 0 && p.in.Revision.State != record.RevisionDeployed:
			notes = append(notes, text.Printable(fmt.Sprintf("%s keeps %s, since its resources could otherwise lose data.",
				change.Ref, strings.Join(change.Preserved, ", and "))))
		case len(change.KeptSizes()) > 0 && p.in.Revision.State != record.RevisionDeployed:
			notes = append(notes, fmt.Sprintf("%s keeps its size of %s, which is more than the bundle asks for, "+
				"because a volume cannot shrink.",
				change.Ref, strings.Join(change.KeptSizes(), " and ")))
		case change.Ref.IsPlaced() && change.Action == objects.Update:
			how := "It is restored, and its pods keep running."
			if change.RestartsPods() {
				how = "It does not follow the placement label, so its nodes cannot move to another DaemonSet. It is restored in place, " +
					"which restarts its pods."
			}
			notes = append(notes, editNote(change, how))
		case change.Action == objects.Create && change.Ref.Kind == "NetworkPolicy" && isolatesAdopted(ctx, e, p, change.Ref.Namespace):
			notes = append(notes, change.Ref.String()+" is new to the adopted workload, and blocks all traffic that it does not allow. "+
				"'kubectl accel inspect' lists the values that widen it or turn it off.")
		}
	}
	if blind := p.unsearched(); len(blind) > 0 {
		notes = append(notes, "The bundle's agent could not look for a device plugin outside a pod on "+text.SomeOf(blind)+
			". If the first release built the bundle, build it again.")
	}
	return notes
}

// unsearched names the nodes that are to have a device plugin, and whose survey could not tell whether they have another.
func (p *checked) unsearched() []string {
	var names []string
	for i, n := range p.plan.Nodes {
		if node := &p.in.Nodes[i]; len(n.Done.Resources) > 0 && surveyed(node) && node.Survey.Summary.Sockets == nil {
			names = append(names, n.Name)
		}
	}
	return names
}

// displacedNote names the settings that an adoption replaces.
func displacedNote(ref record.ObjectRef, settings []string) string {
	const most = 30
	if len(settings) > most {
		settings = append(settings[:most], fmt.Sprintf("and %d more", len(settings)-most))
	}
	return text.Printable(fmt.Sprintf("%s is taken over, and loses these settings. To keep one, give it with "+
		"--arg, --resources, --toleration or --patch. The original stays in its annotation %s.\n  %s",
		ref, record.ReplacedAnnotation, strings.Join(settings, "\n  ")))
}

func editNote(change objects.Change, how string) string {
	by := ""
	if len(change.Editors) > 0 {
		by = " (by " + strings.Join(change.Editors, ", ") + ")"
	}
	return fmt.Sprintf("%s was edited%s. %s To keep an edit, give it with --patch.", change.Ref, by, how)
}

// differences lists what others have added to the bundle's objects, and the plan leaves there.
// nodes are all the nodes, in scope or not.
func (p *checked) differences(bundle string, nodes []*corev1.Node) []Difference {
	var all []Difference
	add := func(ref record.ObjectRef, kept []objects.Addition) {
		for _, a := range kept {
			all = append(all, Difference{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, By: a.By, Fields: a.Fields()})
		}
	}
	for _, change := range p.changes {
		add(change.Ref, change.Kept)
	}
	// A DaemonSet that the plan has no use for stays as it is while a node that does not move runs it.
	for i := range p.in.DaemonSets {
		ds := &p.in.DaemonSets[i]
		ref, kept := plan.DaemonSetRef(ds), objects.AddedByHand(ds)
		runs := func(node *corev1.Node) bool {
			return !record.PlacementOf(bundle, node.Labels).Expels(ds.Labels[record.PlacementLabel])
		}
		if len(kept) > 0 && !slices.ContainsFunc(p.refs(), ref.Same) && slices.ContainsFunc(p.plan.Arrived(bundle, nodes), runs) {
			add(ref, kept)
		}
	}
	return all
}

// isolatesAdopted reports whether a network policy would be the first in a namespace that
// is being taken over. Policies add up, so beside another one it shuts nobody out.
func isolatesAdopted(ctx context.Context, e *env, p *checked, namespace string) bool {
	if !slices.ContainsFunc(p.plan.Hold, func(ds appsv1.DaemonSet) bool { return ds.Namespace == namespace }) {
		return false
	}
	policies, err := e.cluster.Client.NetworkingV1().NetworkPolicies(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err != nil || len(policies.Items) == 0 // A user who cannot list the policies is warned anyway.
}

// outOfScope judges the nodes that a limited run leaves alone.
func outOfScope(e *env, p *checked) ([]Node, error) {
	rev := p.in.Revision
	if rev.Settings.Scope == (record.Scope{}) || rev.Withdrawn() || rev.Content.ClusterOnly() || e.run.named {
		return nil, nil
	}
	planned := make(map[string]bool, len(p.plan.Nodes))
	for _, n := range p.plan.Nodes {
		planned[n.Name] = true
	}
	for _, node := range p.unread {
		planned[node.Name] = true
	}
	outside := &status.Snapshot{Histories: map[string]record.History{e.name: e.history().With(rev)}, Pods: map[string][]*corev1.Pod{}}
	for _, node := range e.view.Nodes() {
		if !planned[node.Name] {
			outside.Nodes, outside.Pods[node.Name] = append(outside.Nodes, node), e.view.State(node.Name).Pods
		}
	}
	return withCards(outside, e.name)
}

// withCards returns, as 'status' sees them, the nodes that are not known to lack a bundle's cards.
func withCards(snapshot *status.Snapshot, bundle string) ([]Node, error) {
	report, err := snapshot.Report(bundle)
	if err != nil {
		return nil, err
	}
	var nodes []Node
	for _, seen := range report.Bundles[0].Nodes {
		node := newNode(seen.Name, &record.Node{Cards: seen.Cards, Outcome: record.Outcome{State: seen.State, Reason: seen.Reason}}, nil, nil)
		node.Allocatable = seen.Allocatable
		if !seen.Sound() {
			node.Message = seen.Message
		}
		switch {
		case len(seen.Cards) > 0 || len(seen.Allocatable) > 0:
		case seen.SurveyedAt.IsZero() && seen.Reason != status.ReasonSkipLabel:
			node.State, node.Reason, node.Message = StateUnknown, status.ReasonNotSurveyed, ""
		default:
			continue
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}
