package render

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const (
	amd64 = "amd64"
	arm64 = "arm64"
)

// OnARM64 computes [record.Source.OnARM64] for a cluster with these nodes. before is the list of the last revision.
// An object changes its architecture only if the other one has a node that suits its pods better.
func OnARM64(rev *record.Revision, values recipe.Vars, nodes []*corev1.Node, before []string) ([]string, error) {
	if len(rev.Settings.Source.Unindexed) == 0 {
		return nil, nil
	}
	r, err := New(rev)
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range rev.Content.Recipe.Workloads {
		workload := &rev.Content.Recipe.Workloads[i]
		if workload.ServesCluster() && !workload.When.Holds(values) {
			continue
		}
		for _, base := range r.manifests[workload.Name] {
			if isPlaced(workload, base) || !MakesPods(record.RefTo(base)) {
				continue
			}
			// The plan reports a faulty object, if it needs it.
			obj, _ := r.unpinned(workload, base, values)
			if obj == nil {
				continue
			}
			pod, _ := PodSpec(obj)
			if pod == nil || !r.canHoldTo(pod, amd64) || !r.canHoldTo(pod, arm64) {
				continue
			}
			name := record.RefTo(obj).String()
			if lead := bestFit(pod, nodes, arm64) - bestFit(pod, nodes, amd64); lead > 0 || lead == 0 && slices.Contains(before, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// canHoldTo reports whether a pod admits an architecture, and has all its images for it.
func (r *Renderer) canHoldTo(pod *corev1.PodSpec, arch string) bool {
	pinned := pod.DeepCopy()
	return r.pinForAnyNode(pinned, arch == arm64) == nil && pinned.NodeSelector[corev1.LabelArchStable] == arch
}

// How well a node suits a pod. One that lacks the pod's labels may yet get them from the install.
const (
	noNode = iota
	repels
	lacksLabels
	suits
)

// bestFit rates the node of an architecture that suits a pod best.
func bestFit(pod *corev1.PodSpec, nodes []*corev1.Node, arch string) int {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod})
	best := noNode
	for _, node := range nodes {
		if record.Platform(node) != "linux/"+arch {
			continue
		}
		_, repelled := corev1helpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Tolerations, lastingBar, true)
		selected, _ := affinity.Match(node) // A faulty term selects no node.
		switch {
		case repelled:
			best = max(best, repels)
		case !selected:
			best = max(best, lacksLabels)
		default:
			return suits
		}
	}
	return best
}

// lastingBar reports whether a taint keeps pods off a node for good. A node that is down, cordoned or being changed will be back.
func lastingBar(taint *corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") &&
		taint.Key != record.RestartTaint
}
