package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Applied renders again, from the records alone, what a revision has applied: its objects, and the DaemonSets of some nodes.
// live are the bundle's DaemonSets in the cluster.
func Applied(
	history record.History, rev *record.Revision, nodes []Snapshot, live []appsv1.DaemonSet,
) (objects []*unstructured.Unstructured, sets []*render.DaemonSet, err error) {
	in := Input{Revision: rev, Cluster: rev.Cluster, DaemonSets: live, Copies: render.Copies{Known: rev.Copies}, LeaveHosts: true}
	if in.Values, err = Values(rev, rev.Cluster); err != nil {
		return nil, nil, err
	}
	if zero := history.Find(0); zero != nil {
		in.Saved = zero.Adopted
	}
	p, err := newPlanner(in)
	if err != nil {
		return nil, nil, err
	}
	p.asRecorded = true
	for i := range nodes {
		// A node that cannot be planned from its record only adds no DaemonSet.
		if d := p.newDraft(&nodes[i]); p.assess(d) == nil {
			sets = append(sets, d.sets...)
		}
	}
	clear(p.taken)
	for _, ref := range rev.Objects {
		p.taken[ref.Workload] = true
	}
	if objects, err = p.sharedObjects(); err != nil {
		return nil, nil, err
	}
	objects, err = p.withCopies(objects, sets)
	return slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(rev.Objects, record.RefTo(obj).Same)
	}), sets, err
}
