package status

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// design is the wanted state of a bundle's objects: what its revisions applied, rendered again from the records.
type design struct {
	history record.History
	// objects are the latest revision's.
	objects []*unstructured.Unstructured
	// read names the settings that the DaemonSets which nodes run read, and readEarlier those of earlier revisions' DaemonSets.
	read, readEarlier []record.ObjectRef
}

// render fills in the design, and judges the DaemonSets that nodes are placed on. listErr is from the reading of live.
func (d *design) render(live []appsv1.DaemonSet, listErr error, nodes []*corev1.Node) (found []Object) {
	latest := d.history.Latest()
	samples, hashes := sample(latest.Content.Name(), nodes)
	wanted, earlier := map[string]*render.DaemonSet{}, map[string]bool{}
	for _, rev := range d.history {
		if rev != latest && (rev.Number == 0 || len(samples[rev.Number]) == 0) {
			continue
		}
		shared, sets, err := plan.Applied(d.history, rev, samples[rev.Number], live)
		if err != nil {
			secret := record.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: record.Namespace, Name: rev.SecretName()}
			found = append(found, NewObject(secret, outcome(record.Unknown, ReasonObjectUnreadable,
				"the objects of revision %d cannot be checked for edits: %v; %s", rev.Number, err, rerun)))
		}
		// The latest comes last.
		d.objects = shared
		for _, set := range sets {
			wanted[set.Hash], earlier[set.Hash] = set, rev != latest
		}
	}
	if listErr != nil {
		return append(found, unreadable(record.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "*"}, listErr))
	}
	for _, hash := range hashes {
		if earlier[hash] {
			set := wanted[hash].Object
			d.readEarlier = append(d.readEarlier, render.Reads(&set.Spec.Template.Spec, set.Namespace)...)
		}
		object := d.judgePlaced(wanted[hash], live, hash)
		if !object.Sound() || len(object.Notes) > 0 {
			found = append(found, object)
		}
	}
	return found
}

// sample returns, by revision, one node for each placement, since the others render alike. It also lists every hash that is placed.
func sample(bundle string, nodes []*corev1.Node) (samples map[int][]plan.Snapshot, hashes []string) {
	samples = map[int][]plan.Snapshot{}
	placed, sampled := map[string]bool{}, map[string]bool{}
	for _, node := range nodes {
		runs := record.PlacementOf(bundle, node.Labels).Runs()
		for _, hash := range runs {
			placed[hash] = true
		}
		key := fmt.Sprint(runs)
		if len(runs) == 0 || sampled[key] || !health.IsReady(node) {
			continue
		}
		// The node itself is reported if its record is damaged.
		if rec, err := record.ReadNode(node, bundle); err == nil && rec.Move == nil {
			sampled[key] = true
			samples[rec.Revision] = append(samples[rec.Revision], plan.Snapshot{Node: node, Record: rec})
		}
	}
	return samples, slices.Sorted(maps.Keys(placed))
}

// judgePlaced judges the DaemonSet with a hash. wanted is nil if no node's record renders it any more.
func (d *design) judgePlaced(wanted *render.DaemonSet, all []appsv1.DaemonSet, hash string) Object {
	i := slices.IndexFunc(all, func(ds appsv1.DaemonSet) bool {
		return ds.Labels[record.PlacementLabel] == hash && ds.DeletionTimestamp == nil
	})
	if i < 0 {
		ref := record.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "*-" + hash}
		if wanted != nil {
			ref = plan.DaemonSetRef(wanted.Object)
		}
		return NewObject(ref, outcome(record.Failed, ReasonObjectMissing, "it is missing; %s", d.cure()))
	}
	ref := plan.DaemonSetRef(&all[i])
	d.read = append(d.read, objects.ReadByDaemonSets(all[i:i+1])...)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&all[i])
	// Without the rendering, what was set by hand still shows.
	live, applied := &unstructured.Unstructured{Object: content}, new(unstructured.Unstructured)
	if err == nil && wanted != nil {
		applied, err = wanted.Unstructured()
	}
	if err != nil {
		return unreadable(ref, err)
	}
	live.SetAPIVersion(ref.APIVersion)
	live.SetKind(ref.Kind)
	return d.edited(ref, applied, live, objects.Edits(applied, live))
}

// earlierSettings names what only the nodes that are still at an earlier revision read.
func (d *design) earlierSettings() []record.ObjectRef {
	var refs []record.ObjectRef
	for _, ref := range d.readEarlier {
		if d.wasApplied(ref) && !slices.ContainsFunc(d.history.Latest().Objects, ref.Same) && !slices.ContainsFunc(refs, ref.Same) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// wasApplied reports whether a revision before the latest lists an object.
func (d *design) wasApplied(ref record.ObjectRef) bool {
	return slices.ContainsFunc(d.history[:len(d.history)-1], func(rev *record.Revision) bool {
		return slices.ContainsFunc(rev.Objects, ref.Same)
	})
}

// awaitsOlderPods reports whether the latest revision's change to a ConfigMap or Secret waits for nodes that still read it.
func (d *design) awaitsOlderPods(ref record.ObjectRef) bool {
	return d.history.Latest().HasCopyOf(ref) && slices.ContainsFunc(d.read, ref.Same)
}

// cure words the run that mends an object.
func (d *design) cure() string {
	if d.history.Latest().Settings.Scope != (record.Scope{}) {
		return rerun + " (with --all-nodes if it is for nodes outside the scope)"
	}
	return rerun
}
