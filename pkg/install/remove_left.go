package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// whatIsLeft words what a removal leaves: the definitions and the storage among its objects, and the users' resources.
func whatIsLeft(ctx context.Context, e *env, refs []record.ObjectRef) (notes []string, err error) {
	var empty []string
	for _, ref := range refs {
		if !ref.IsDefinition() && !ref.IsStorage() || slices.ContainsFunc(e.objects.Others, ref.Same) {
			continue
		}
		live, err := e.cluster.Get(ctx, ref)
		switch {
		case err != nil:
			return nil, err
		case live == nil:
		case ref.IsStorage():
			notes = append(notes, fmt.Sprintf("%s stays, with its data; delete it yourself when you do not need the data.", ref))
		default:
			notes = append(notes, lostConversion(ref, render.DefinitionOf(live), refs, e.objects.Others)...)
			if resources := usersResources(ctx, e, render.DefinitionOf(live), refs); resources != "" {
				notes = append(notes, text.Printable(fmt.Sprintf("CustomResourceDefinition %s stays, %s.", ref.Name, resources)))
			} else {
				empty = append(empty, ref.Name)
			}
		}
	}
	if len(empty) > 0 {
		notes = append(notes, "These CustomResourceDefinitions stay, and have no resources: "+strings.Join(empty, ", ")+".")
	}
	return notes, nil
}

// lostConversion warns of a definition that stays while the Service that converts between its versions goes.
func lostConversion(ref record.ObjectRef, d *render.Definition, removed, shared []record.ObjectRef) []string {
	to := d.Conversion.Webhook.ClientConfig.Service
	if to == nil || len(d.Versions) < 2 {
		return nil
	}
	service := record.ObjectRef{APIVersion: "v1", Kind: "Service", Namespace: to.Namespace, Name: to.Name}
	if !slices.ContainsFunc(removed, service.Same) || slices.ContainsFunc(shared, service.Same) {
		return nil
	}
	return []string{text.Printable(fmt.Sprintf("%s converts its versions through %s, which is removed. "+
		"A resource can then be read only in the version that it is stored in, as with 'kubectl get %s.%s.%s -A', "+
		"and deleting a namespace may hang. Install the bundle again, or delete the definition and all its resources with 'kubectl "+
		"delete crd %s'.",
		ref, service, d.Names.Plural, d.Storage(), d.Group, ref.Name))}
}

// usersResources words the resources of a kind that are not among those being removed. It is empty only if there are surely none.
func usersResources(ctx context.Context, e *env, d *render.Definition, removed []record.ObjectRef) string {
	// The stored version can be read with the webhook that converts it gone.
	kind := schema.GroupVersionResource{Group: d.Group, Version: d.Storage(), Resource: d.Names.Plural}
	var names []string
	held := false
	err := e.cluster.EachResource(ctx, kind, func(item *metav1.PartialObjectMetadata) {
		ref := record.ObjectRef{APIVersion: kind.GroupVersion().String(), Kind: d.Names.Kind, Namespace: item.Namespace, Name: item.Name}
		if item.Labels[record.BundleLabel] != e.name || !slices.ContainsFunc(removed, ref.Same) {
			names = append(names, strings.TrimPrefix(item.Namespace+"/"+item.Name, "/"))
			held = held || len(item.Finalizers) > 0
		}
	})
	switch {
	case err != nil:
		return fmt.Sprintf("and so do any resources of yours, which cannot be listed (%v)", err)
	case len(names) == 0:
		return ""
	case held:
		return "and so do its resources: " + text.SomeOf(names) + ". One that has a finalizer cannot be deleted while no controller runs"
	}
	return "and so do its resources: " + text.SomeOf(names)
}
