package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// early returns the pods that start during the node's host steps. A node on which any pod has to stop gets none,
// so that a step that fails finds its pods as they were.
func (p *planner) early(n *Node, d *draft) record.Placement {
	if len(n.Steps) == 0 || n.Serving || len(n.From) > 0 || len(n.To) != len(n.To.Runs()) {
		return nil
	}
	early := record.Placement{}
	for _, set := range d.sets {
		if slices.ContainsFunc(p.recipe.Workloads, func(w recipe.Workload) bool { return w.Name == set.Workload && w.StartsEarly }) {
			early[set.Label] = set.Hash
		}
	}
	return early
}

// spareUnprepared keeps a run that changes no host from setting up a node whose host steps have not succeeded.
// Such a node has no pods, or only those that an unfinished run started early. It is left with none.
func (p *planner) spareUnprepared(d *draft) {
	origin := d.from
	if d.Record.Move != nil {
		origin = d.Record.Move.From
	}
	isNew := len(origin) == 0 && len(d.rec.AdoptedFrom) == 0
	lacksStep := slices.ContainsFunc(d.Record.Drift, func(step string) bool { return slices.Contains(d.rec.Drift, step) })
	if p.LeaveHosts && d.restart == nil && d.rec.State == record.Ready && len(d.sets) > 0 && isNew && lacksStep {
		d.end(record.Skipped, "HostNotPrepared", "its host is not prepared, and a rollback changes no host; 'kubectl accel install' sets it up")
		d.sets = nil
		d.clear()
	}
}

// imagesToPull returns the images that are worth a pod of their own: where a running pod would be stopped before
// they have arrived, and where a host Job installs packages, which takes longer than that pod takes to start.
func (d *draft) imagesToPull(n *Node) (images []string) {
	stopsPod := n.Serving && !maps.Equal(d.from, d.from.Halfway(d.to))
	longJob := slices.ContainsFunc(n.Steps, func(step protocol.HostStep) bool {
		return step.Packages != nil && slices.Contains(d.rec.Drift, step.Name)
	})
	for _, set := range d.sets {
		if (stopsPod || longJob) && d.from[set.Label] != set.Hash && n.Early[set.Label] == "" {
			images = append(images, set.Images()...)
		}
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), d.runsImage)
}

// runsImage reports whether a running pod proves that the node has an image.
func (d *draft) runsImage(image string) bool {
	return slices.ContainsFunc(d.Pods, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.State.Running != nil && strings.TrimPrefix(status.ImageID, "docker-pullable://") == image
		})
	})
}
