package install_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// state describes each object and each host, by name.
type state map[string]string

// state waits for the cluster to settle, and describes it without the times and the made-up names in which any two runs differ.
func (w *world) state() state {
	w.settle()
	s := state{}
	for _, obj := range memcluster.All[memcluster.Object](w.Cluster) {
		switch obj := obj.(type) {
		case *corev1.Event, *appsv1.ControllerRevision:
		case *corev1.Node:
			s[nameOf(obj)] = w.describeNode(obj)
			s["host "+obj.Name] = fmt.Sprint(slices.Sorted(maps.Keys(w.Machine(obj.Name).Steps)), w.Machine(obj.Name).Runtime.Programs)
		case *corev1.Pod:
			s["pods of "+obj.Spec.NodeName] += fmt.Sprintln(obj.Namespace, podKind(obj), obj.Status.Phase)
		default:
			s[nameOf(obj)] = w.describe(obj)
		}
	}
	return s
}

func nameOf(obj memcluster.Object) string {
	return obj.GetObjectKind().GroupVersionKind().Kind + " " + obj.GetNamespace() + "/" + obj.GetName()
}

func podKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.Name
	}
	return pod.Name
}

func (w *world) describeNode(node *corev1.Node) string {
	records := map[string]record.Node{}
	for _, name := range record.BundlesOn(node) {
		rec, err := record.ReadNode(node, name)
		check(w.t, err)
		rec.SurveyedAt = time.Time{}
		records[name] = rec
	}
	return w.text(node.Labels) + fmt.Sprint(node.Spec.Taints) + w.text(records) + w.text(record.Counts(node.Status.Allocatable, []string{"*"}))
}

func (w *world) describe(obj memcluster.Object) string {
	if obj.GetLabels()[record.RevisionLabel] != "" {
		var rev *record.Revision
		var err error
		switch stored := obj.(type) {
		case *corev1.Secret:
			rev, err = record.FromSecret(stored)
		case *corev1.ConfigMap:
			rev, err = record.FromView(stored)
		}
		check(w.t, err)
		rev.Time, rev.Content = time.Time{}, record.Content{Digest: rev.Content.Digest}
		return w.text(rev)
	}
	obj = obj.DeepCopyObject().(memcluster.Object)
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetManagedFields(nil)
	if ds, ok := obj.(*appsv1.DaemonSet); ok {
		ds.Status = appsv1.DaemonSetStatus{}
	}
	return w.text(obj)
}

func (w *world) text(value any) string {
	data, err := json.MarshalIndent(value, "", " ")
	check(w.t, err)
	return string(data)
}

func (w *world) wantState(want state) {
	w.t.Helper()
	if got := w.state(); !maps.Equal(want, got) {
		w.t.Errorf("the cluster differs (-want +got):\n%s", cmp.Diff(want, got))
	}
}

// versions waits for the cluster to settle, and tells each object from any that has been written or made anew since.
// A kubelet writes its node all the time, so a node goes by its labels and annotations.
func (w *world) versions() state {
	w.settle()
	s := state{}
	for _, obj := range memcluster.All[memcluster.Object](w.Cluster) {
		s[nameOf(obj)] = obj.GetResourceVersion()
		if _, ok := obj.(*corev1.Node); ok {
			s[nameOf(obj)] = fmt.Sprint(obj.GetLabels(), obj.GetAnnotations())
		}
	}
	return s
}

// runIdle runs a command that must write nothing that lasts.
func (w *world) runIdle(cmd command, faults ...fault) *run {
	w.t.Helper()
	before := w.versions()
	r := w.run(cmd, faults...)
	if after := w.versions(); !maps.Equal(before, after) {
		w.t.Errorf("the run changed the cluster (-before +after):\n%s\n%s", cmp.Diff(before, after), r)
	}
	return r
}

// wantIdle runs a command that must find nothing to do, and say so.
func (w *world) wantIdle(cmd command) {
	w.t.Helper()
	if r := w.runIdle(cmd).succeeds(); r.result.Changed {
		w.t.Errorf("the run claims a change\n%s", r)
	}
}

func (w *world) wantObject(exists bool, kind, namespace, name string) {
	w.t.Helper()
	if got := w.Get(kind, namespace, name) != nil; got != exists {
		w.t.Errorf("%s %s/%s exists: %t, want %t", kind, namespace, name, got, exists)
	}
}
