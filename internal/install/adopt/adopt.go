// Package adopt decides how to take over from the DaemonSets of other installers: which they are, who owns
// them, what their nodes keep, and how to narrow them so that nodes can leave one at a time. It sends no request.
package adopt

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Name is how records and messages refer to a DaemonSet.
func Name(ds *appsv1.DaemonSet) string { return ds.Namespace + "/" + ds.Name }

// Rule returns the workload's rule that describes a DaemonSet, or nil if it is not a predecessor.
func Rule(workload *recipe.Workload, ds *appsv1.DaemonSet) *recipe.Predecessor {
	if _, ours := ds.Labels[record.BundleLabel]; ours {
		return nil
	}
	for i := range workload.Replaces {
		rule := &workload.Replaces[i]
		described := len(rule.PodLabels) > 0
		if rule.Container != "" {
			described = containerIndex(&ds.Spec.Template.Spec, rule.Container) >= 0
		}
		if (rule.Namespace == "" || rule.Namespace == ds.Namespace) && described &&
			labels.SelectorFromSet(rule.PodLabels).Matches(labels.Set(ds.Spec.Template.Labels)) {
			return rule
		}
	}
	return nil
}

func containerIndex(pod *corev1.PodSpec, name string) int {
	return slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return name != "" && c.Name == name })
}

// Unlisted returns the rule for a device plugin that no rule describes, but that serves the workload's
// resources. It most likely runs the same program as those that the workload knows, so their rule holds.
func Unlisted(workload *recipe.Workload) *recipe.Predecessor {
	if len(workload.Replaces) > 0 {
		return &workload.Replaces[0]
	}
	return new(recipe.Predecessor)
}

// Saved returns a DaemonSet as revision 0 keeps it: enough to create it again.
func Saved(ds *appsv1.DaemonSet) appsv1.DaemonSet {
	ds = ds.DeepCopy()
	delete(ds.Annotations, appsv1.DeprecatedTemplateGeneration)
	return appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: ds.Name, Namespace: ds.Namespace, Labels: ds.Labels, Annotations: ds.Annotations},
		Spec:       ds.Spec,
	}
}

// IsNarrowed reports whether the bundle's evict label keeps a DaemonSet off a node.
func IsNarrowed(bundle string, ds *appsv1.DaemonSet) bool {
	key := record.EvictLabel(bundle, ds.Namespace, ds.Name)
	affinity := ds.Spec.Template.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	avoids := func(r corev1.NodeSelectorRequirement) bool { return r.Key == key }
	return len(terms) > 0 && slices.ContainsFunc(terms[0].MatchExpressions, avoids)
}

// Narrow makes a DaemonSet avoid the nodes that have the bundle's evict label.
// That edits its template, so it also stops it from restarting the pods that stay.
// A DaemonSet that has a switch is left as it is.
func Narrow(bundle string, ds *appsv1.DaemonSet) {
	if IsNarrowed(bundle, ds) || HasSwitch(ds) {
		return
	}
	ds.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	pod := &ds.Spec.Template.Spec
	if pod.Affinity == nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if pod.Affinity.NodeAffinity == nil {
		pod.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := &pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	avoid := corev1.NodeSelectorRequirement{Key: record.EvictLabel(bundle, ds.Namespace, ds.Name), Operator: corev1.NodeSelectorOpDoesNotExist}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, avoid)
	}
}
