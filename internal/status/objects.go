package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// The reasons of an object that is not as its revision has it. Others come from its pods.
const (
	ReasonObjectMissing    = "ObjectMissing"
	ReasonObjectEdited     = "ObjectEdited"
	ReasonObjectUnreadable = "ObjectUnreadable"
	// ReasonNotFinished is a Job that is not there, and that no run has seen complete.
	ReasonNotFinished = "NotFinished"
)

// Object is the status of one of a bundle's objects. Its message does not name it.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Workload  string `json:"workload,omitempty"`
	// Pod names the pod whose log may say more.
	Pod string `json:"pod,omitempty"`
	record.Outcome

	ref record.ObjectRef
}

// NewObject returns the status of an object.
func NewObject(ref record.ObjectRef, found record.Outcome) Object {
	return Object{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Workload: ref.Workload, Outcome: found, ref: ref}
}

// Ref names the object.
func (o *Object) Ref() record.ObjectRef { return o.ref }

// Summary returns the state with its reason.
func (o *Object) Summary() string { return summary(o.Outcome) }

// Sound reports whether the object needs no attention.
func (o *Object) Sound() bool { return o.State == record.Ready }

// maxReads is how many objects are read at a time.
const maxReads = 16

// inspectAll returns, by bundle, the objects that are worth listing. nodes waits until those have been read.
func inspectAll(
	ctx context.Context, c *cluster.Cluster, histories map[string]record.History, nodes func() []*corev1.Node,
) map[string][]Object {
	all := map[string][]Object{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for name, history := range histories {
		if latest := history.Latest(); latest == nil || latest.Withdrawn() {
			continue
		}
		wg.Go(func() {
			found := inspect(ctx, c, history, nodes)
			mu.Lock()
			defer mu.Unlock()
			all[name] = found
		})
	}
	wg.Wait()
	return all
}

// reading is an object as the cluster has it: nil if it is gone, or if it could not be read.
type reading struct {
	ref  record.ObjectRef
	live *unstructured.Unstructured
	err  error
}

// readEach gets the objects one by one, since a role may well allow that and no list.
func readEach(ctx context.Context, c *cluster.Cluster, refs []record.ObjectRef) []reading {
	readings := make([]reading, len(refs))
	var group errgroup.Group
	group.SetLimit(maxReads)
	for i, ref := range refs {
		group.Go(func() error {
			live, err := c.Get(ctx, ref)
			readings[i] = reading{ref, live, err}
			return nil
		})
	}
	_ = group.Wait() // Each error stays with its object.
	return readings
}

// inspect lists a bundle's workloads, and those of its other objects about which there is something to say.
func inspect(ctx context.Context, c *cluster.Cluster, history record.History, nodes func() []*corev1.Node) []Object {
	latest := history.Latest()
	var readings []reading
	var wg sync.WaitGroup
	wg.Go(func() { readings = readEach(ctx, c, readable(history, latest.Objects)) })
	d := &design{history: history}
	sets, err := c.DaemonSets(ctx, "", record.Selector(latest.Content.Name()))
	found := d.render(sets, err, nodes())
	wg.Wait()
	for _, r := range append(readings, readEach(ctx, c, readable(history, d.earlierSettings()))...) {
		object := d.judge(r)
		if object.Sound() && r.live != nil {
			object = withHealth(ctx, c, object, r.live)
		}
		if !object.Sound() || len(object.Notes) > 0 || r.ref.RunsPods() {
			found = append(found, object)
		}
	}
	return found
}

// judge compares an object with what its revision has applied.
func (d *design) judge(r reading) Object {
	latest := d.history.Latest()
	switch {
	case r.err != nil:
		return unreadable(r.ref, r.err)
	case r.live == nil && (latest.Finished[r.ref.String()] != "" || d.awaitsOlderPods(r.ref) && !d.wasApplied(r.ref)):
		return NewObject(r.ref, record.Outcome{State: record.Ready})
	case r.live == nil && r.ref.RunsOnce() && r.ref.Kind == "Job":
		return NewObject(r.ref, outcome(record.Failed, ReasonNotFinished, "it was not seen to complete: either it failed and was deleted "+
			"(for example by ttlSecondsAfterFinished), or the run stopped before it ended; %s", d.cure()))
	case r.live == nil:
		return NewObject(r.ref, outcome(record.Failed, ReasonObjectMissing, "it is missing; %s", d.cure()))
	case r.live.GetDeletionTimestamp() != nil:
		return NewObject(r.ref, outcome(record.Failed, ReasonObjectMissing, "it is being deleted; once it is gone, %s", d.cure()))
	}
	i := slices.IndexFunc(d.objects, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).Same(r.ref) })
	// A namespace is only ever made, and a pull secret or an earlier copy has no manifest.
	if i < 0 || r.ref.IsNamespace() {
		return NewObject(r.ref, record.Outcome{State: record.Ready})
	}
	wanted := d.objects[i]
	edits := objects.Edits(wanted, r.live)
	if len(edits) > 0 && r.ref.IsDefinition() {
		// An install never narrows a definition, so what it would keep is no edit.
		if wider, _, err := objects.Preserve(wanted, r.live); err == nil {
			edits = objects.Edits(wider, r.live)
		}
	}
	// Where the rendering may not be what was applied, a field that is absent proves nothing.
	if d.awaitsOlderPods(r.ref) || latest.Cluster == nil && len(latest.Content.Recipe.Cluster) > 0 {
		edits = slices.DeleteFunc(edits, func(e objects.Edit) bool { return e.By == "" })
	}
	return d.edited(r.ref, wanted, r.live, edits)
}

func unreadable(ref record.ObjectRef, err error) Object {
	return NewObject(ref, outcome(record.Unknown, ReasonObjectUnreadable,
		"it cannot be checked: %s; try again, as a user who may read it", text.Printable(err.Error())))
}

// edited words an object's edits, and notes how else it differs.
func (d *design) edited(ref record.ObjectRef, wanted, live *unstructured.Unstructured, edits []objects.Edit) Object {
	object := NewObject(ref, record.Outcome{State: record.Ready})
	if len(edits) > 0 {
		cure := d.cure() + " to restore it, or give the change with --patch"
		if live.GetLabels()[record.BundleLabel] == "" {
			cure = "it is not marked as the bundle's, so run 'kubectl accel install --adopt' to restore it"
		}
		object.Outcome = outcome(Degraded, ReasonObjectEdited, "it was edited: %s; %s", describeEdits(edits), cure)
	}
	for _, added := range objects.Left(wanted, live) {
		object.Notes = append(object.Notes, fmt.Sprintf("%s set %s, which install does not remove", added.By, text.SomeOf(added.Fields())))
	}
	return object
}

func describeEdits(edits []objects.Edit) string {
	byEditor := map[string][]string{}
	for _, edit := range edits {
		byEditor[edit.By] = append(byEditor[edit.By], edit.Field)
	}
	var parts []string
	for _, editor := range slices.Sorted(maps.Keys(byEditor)) {
		what := editor + " set "
		if editor == "" {
			what = "it lacks the bundle's "
		}
		parts = append(parts, what+text.SomeOf(byEditor[editor]))
	}
	return strings.Join(parts, ", and ")
}
