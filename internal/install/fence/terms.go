package fence

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/adopt"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// terms returns the fence of a new DaemonSet. It is one term wherever one will do: see [Map.Oversleeps].
func (m *Map) terms(in Input, set *render.DaemonSet, live map[string]*appsv1.DaemonSet) []corev1.PodAffinityTerm {
	terms, rivals := slices.Concat(againstPredecessors(in, set), againstUnlisted(in, set)), m.rivals(in, set)
	if len(terms) > 0 && !slices.ContainsFunc(rivals, func(hash string) bool { return live[hash] != nil }) {
		return terms
	}
	// The slot covers the renderings of later revisions too, and so the way back from them.
	ours := term(set, nil,
		in.ofBundle(), requirement(slotLabel, metav1.LabelSelectorOpIn, set.Object.Spec.Template.Labels[slotLabel]),
		requirement(record.PlacementLabel, metav1.LabelSelectorOpNotIn, set.Hash))
	if slices.ContainsFunc(rivals, func(hash string) bool { return !matches(set.Object, ours, m.sets[hash]) }) {
		var namespaces []string
		for _, hash := range rivals {
			namespaces = append(namespaces, m.sets[hash].Namespace)
		}
		ours = term(set, namespaces, in.ofBundle(), requirement(record.PlacementLabel, metav1.LabelSelectorOpIn, rivals...))
	}
	return append(terms, ours)
}

// rivals lists the hashes of the other DaemonSets under the same run label, and of the device plugins that a
// new one takes over from. It lists no more, because a fence against a pod that is to stay would never open.
func (m *Map) rivals(in Input, set *render.DaemonSet) []string {
	rivals := map[string]bool{}
	for key, ds := range m.sets {
		if key != set.Hash && runLabel(ds) == set.Label {
			rivals[key] = true
		}
	}
	for _, n := range in.Plan.Nodes {
		if n.To[set.Label] != set.Hash || n.From[set.Label] != "" || !isPlugin(set.Object) {
			continue
		}
		for label, hash := range n.From.Runs() {
			if n.To[label] == "" && m.IsPlugin(hash) {
				rivals[hash] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(rivals))
}

// againstPredecessors has a term for each rule by which the workload replaces a DaemonSet in the cluster.
func againstPredecessors(in Input, set *render.DaemonSet) []corev1.PodAffinityTerm {
	workload := &in.Recipe.Workloads[slices.IndexFunc(in.Recipe.Workloads, func(w recipe.Workload) bool { return w.Name == set.Workload })]
	var terms []corev1.PodAffinityTerm
	for i := range workload.Replaces {
		rule := &workload.Replaces[i]
		var namespaces []string
		for _, ds := range in.Predecessors {
			if adopt.Rule(workload, &ds) == rule {
				namespaces = append(namespaces, ds.Namespace)
			}
		}
		// Where it takes a container to tell the DaemonSet, its labels also select pods that are to stay.
		if len(namespaces) > 0 && rule.Container == "" {
			against := term(set, namespaces, notOurs())
			against.LabelSelector.MatchLabels = maps.Clone(rule.PodLabels)
			terms = append(terms, against)
		}
	}
	return terms
}

// againstUnlisted has a term for each device plugin that no rule describes, and that a new one's nodes leave.
func againstUnlisted(in Input, set *render.DaemonSet) []corev1.PodAffinityTerm {
	var terms []corev1.PodAffinityTerm
	for _, ds := range in.Predecessors {
		key := record.EvictLabel(in.Recipe.Name, ds.Namespace, ds.Name)
		listed := slices.ContainsFunc(in.Recipe.Workloads, func(w recipe.Workload) bool { return adopt.Rule(&w, &ds) != nil })
		left := slices.ContainsFunc(in.Plan.Nodes, func(n *plan.Node) bool { return n.To[set.Label] == set.Hash && n.To.Expels(key) })
		if !listed && left && isPlugin(set.Object) {
			against := term(set, []string{ds.Namespace}, append(slices.Clone(ds.Spec.Selector.MatchExpressions), notOurs())...)
			against.LabelSelector.MatchLabels = maps.Clone(ds.Spec.Selector.MatchLabels)
			terms = append(terms, against)
		}
	}
	return terms
}

// notOurs leaves our own pods out of a term, since they may have the same labels as another installer's.
func notOurs() metav1.LabelSelectorRequirement {
	return requirement(record.BundleLabel, metav1.LabelSelectorOpDoesNotExist)
}

func (in Input) ofBundle() metav1.LabelSelectorRequirement {
	return requirement(record.BundleLabel, metav1.LabelSelectorOpIn, in.Recipe.Name)
}

func requirement(key string, operator metav1.LabelSelectorOperator, values ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values}
}

func term(set *render.DaemonSet, namespaces []string, all ...metav1.LabelSelectorRequirement) corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchExpressions: all}, TopologyKey: corev1.LabelHostname}
	// A quota can forbid terms that name a namespace, so a term names one only if it has to.
	if slices.ContainsFunc(namespaces, func(namespace string) bool { return namespace != set.Object.Namespace }) {
		term.Namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	}
	return term
}
