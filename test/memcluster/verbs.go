package memcluster

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// serve answers any call on objects but a watch.
func (c *Cluster) serve(call *call) (runtime.Object, error) {
	old := call.kind.get(call.Namespace, call.Name)
	switch {
	case call.Verb == "list":
		return c.list(call)
	case call.Verb == "deletecollection":
		return c.deleteAll(call, slices.DeleteFunc(slices.Clone(call.kind.objects), func(obj Object) bool { return !call.selects(obj) }))
	case old == nil && call.Verb != "create" && !call.applies():
		return nil, apierrors.NewNotFound(call.kind.resource, call.Name)
	case call.Verb == "get":
		return old, nil
	case call.Verb == "delete":
		return c.deleteAll(call, []Object{old})
	}
	obj, err := call.propose(old)
	if err != nil {
		return nil, err
	}
	obj.SetNamespace(call.Namespace)
	if err := c.admit(call.kind, old, obj); err != nil {
		return nil, err
	}
	if err := c.validate(call.kind, old, obj); err != nil {
		return nil, err
	}
	if call.DryRun {
		c.complete(call.kind, old, obj)
		return obj, nil
	}
	return c.put(call.kind, obj), nil
}

func (c *Cluster) admit(k *kind, old, obj Object) error {
	if old != nil {
		if version := obj.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
			return apierrors.NewConflict(k.resource, obj.GetName(), errors.New("the object has been modified"))
		}
		return nil
	}
	namespaces := c.kind("Namespace")
	switch home := namespaces.get("", obj.GetNamespace()); {
	case k.namespaced && home == nil:
		return apierrors.NewNotFound(namespaces.resource, obj.GetNamespace())
	case k.namespaced && home.GetDeletionTimestamp() != nil:
		err := apierrors.NewForbidden(k.resource, obj.GetName(), errors.New("its namespace is being terminated"))
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
		return err
	case k.get(obj.GetNamespace(), obj.GetName()) != nil:
		return apierrors.NewAlreadyExists(k.resource, obj.GetName())
	}
	return nil
}

func (c *Cluster) deleteAll(call *call, objects []Object) (runtime.Object, error) {
	var opts metav1.DeleteOptions
	if len(call.body) > 0 {
		if err := decode(call.body, &opts); err != nil {
			return nil, err
		}
	}
	for _, obj := range objects {
		want := opts.Preconditions
		switch {
		case want != nil && (want.UID != nil && *want.UID != obj.GetUID() ||
			want.ResourceVersion != nil && *want.ResourceVersion != obj.GetResourceVersion()):
			return nil, apierrors.NewConflict(call.kind.resource, obj.GetName(), errors.New("a precondition failed"))
		case len(opts.DryRun) > 0:
		case call.kind.gvk.Kind == "Pod" && opts.GracePeriodSeconds != nil && *opts.GracePeriodSeconds == 0:
			c.remove(obj)
		case opts.PropagationPolicy != nil && *opts.PropagationPolicy == metav1.DeletePropagationForeground:
			edit(c, obj, func(obj Object) { obj.SetFinalizers(append(obj.GetFinalizers(), metav1.FinalizerDeleteDependents)) })
			c.delete(call.kind.get(obj.GetNamespace(), obj.GetName()))
		default:
			c.delete(obj)
		}
	}
	return &metav1.Status{TypeMeta: statusType(), Status: metav1.StatusSuccess}, nil
}

// pageSize is far below any limit that a client asks for, as a server's may be, so that a few nodes take several pages.
const pageSize = 3

// list returns a page. Later pages show the objects as they are then, and keep the version of the first, from which a watch replays.
func (c *Cluster) list(call *call) (runtime.Object, error) {
	version, after := c.version(), ""
	if call.options.Continue != "" {
		version, after, _ = strings.Cut(call.options.Continue, " ")
	}
	var items []runtime.Object
	var last, next string
	for _, obj := range call.kind.objects {
		key := obj.GetNamespace() + " " + obj.GetName()
		if key <= after || !call.selects(obj) {
			continue
		}
		if limit := int(call.options.Limit); limit > 0 && len(items) == min(limit, pageSize) {
			next = version + " " + last
			break
		}
		items, last = append(items, obj), key
	}
	gvk := call.kind.gvk.GroupVersion().WithKind(call.kind.gvk.Kind + "List")
	list, err := scheme.Scheme.New(gvk)
	if err != nil {
		list = new(unstructured.UnstructuredList)
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	list.(metav1.ListInterface).SetResourceVersion(version)
	list.(metav1.ListInterface).SetContinue(next)
	return list, meta.SetList(list, items)
}

// selects reports whether a list or a watch covers an object, which may be nil.
func (call *call) selects(obj Object) bool {
	if obj == nil || call.Namespace != "" && obj.GetNamespace() != call.Namespace || !call.labels.Matches(labels.Set(obj.GetLabels())) {
		return false
	}
	set := fields.Set{"metadata.name": obj.GetName(), "metadata.namespace": obj.GetNamespace()}
	switch obj := obj.(type) {
	case *corev1.Pod:
		set["spec.nodeName"], set["status.phase"] = obj.Spec.NodeName, string(obj.Status.Phase)
	case *corev1.Event:
		set["involvedObject.name"], set["type"], set["reason"] = obj.InvolvedObject.Name, obj.Type, obj.Reason
	}
	return call.fields.Matches(set)
}

// startOf returns the index in the log at which a watch begins.
func startOf(call *call) (int, error) {
	start, err := strconv.Atoi(call.options.ResourceVersion)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("a watch must start at the version of a list: %v", err))
	}
	return start, nil
}
