package memcluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const templateHash = appsv1.DefaultDaemonSetUniqueLabelKey

// runDaemonSets keeps one pod of each DaemonSet on the nodes that it selects. A rolling update takes all nodes at once.
func (c *Cluster) runDaemonSets() {
	pods, nodes := all[*corev1.Pod](c), all[*corev1.Node](c)
	for _, ds := range all[*appsv1.DaemonSet](c) {
		hash := c.observe(ds)
		fits := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: ds.Spec.Template.Spec})
		rolls := ds.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
		for _, node := range nodes {
			wanted, _ := fits.Match(node) // a selector that cannot be read selects nothing
			i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, ds) && targetOf(pod) == node.Name })
			switch {
			case i < 0 && wanted:
				c.put(c.kind("Pod"), daemonPod(ds, hash, node.Name))
			case i >= 0 && !wanted && pods[i].Spec.NodeName == "" && !c.took(schedulerRetry, pods[i], "overlook"):
				// As in Kubernetes 1.34, a pod that never got the node is overlooked until the scheduler next writes to it.
			case i >= 0 && (!wanted || rolls && pods[i].Labels[templateHash] != hash):
				c.delete(pods[i])
			}
		}
	}
}

// observe returns the hash of a DaemonSet's template, and makes that its newest revision.
func (c *Cluster) observe(ds *appsv1.DaemonSet) string {
	template, _ := ds.Spec.Template.Marshal() // it has been decoded
	hash := record.Hash(template)
	if ds.Status.ObservedGeneration != ds.Generation {
		c.put(c.kind("ControllerRevision"), &appsv1.ControllerRevision{Revision: ds.Generation, ObjectMeta: metav1.ObjectMeta{
			Namespace: ds.Namespace, Name: ds.Name + "-" + hash, OwnerReferences: ownedBy(ds),
			Labels: labels.Merge(ds.Spec.Template.Labels, labels.Set{templateHash: hash}),
		}})
		edit(c, ds, func(ds *appsv1.DaemonSet) { ds.Status.ObservedGeneration = ds.Generation })
	}
	return hash
}

// daemonPod is tied to its node by affinity, so that it passes through the scheduler.
func daemonPod(ds *appsv1.DaemonSet, hash, node string) *corev1.Pod {
	pod := podOf(ds, &ds.Spec.Template)
	pod.Labels = labels.Merge(pod.Labels, labels.Set{templateHash: hash})
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = new(corev1.Affinity)
	}
	named := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}},
	}}
	return pod
}

// targetOf returns the node that a pod is on, or that its DaemonSet made it for.
func targetOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" || pod.Labels[templateHash] == "" || pod.Spec.Affinity == nil {
		return pod.Spec.NodeName
	}
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}
