package cluster

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// ForgetKinds has the cluster asked again which kinds it serves.
func (c *Cluster) ForgetKinds() { c.mapper.Reset() }

// anyVersion is resource for an object that is read or deleted. Any version of its kind will do for that,
// and the one that it names may have come or gone with a change of its definition.
func (c *Cluster) anyVersion(ref record.ObjectRef) (dynamic.ResourceInterface, error) {
	resource, err := c.resource(ref)
	if resource != nil || err != nil {
		return resource, err
	}
	// The first lookup has found that discovery works, so an error says that no version is served.
	if mapping, _ := c.mapper.RESTMapping(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()); mapping != nil {
		ref.APIVersion = mapping.GroupVersionKind.GroupVersion().String()
		return c.resource(ref)
	}
	return nil, nil
}

// TryAnew returns why the cluster would refuse an object that exists if it did not, and writes nothing.
// The server validates and admits a new object before it looks whether the name is taken.
func (c *Cluster) TryAnew(ctx context.Context, obj *unstructured.Unstructured) error {
	resource, err := c.resource(record.RefTo(obj))
	if resource == nil {
		return err
	}
	_, err = resource.Create(ctx, obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("the cluster refuses %s: %w", record.RefTo(obj), err)
	}
	return nil
}

// EachResource calls visit with the metadata of a kind's objects, in all namespaces.
func (c *Cluster) EachResource(ctx context.Context, kind schema.GroupVersionResource, visit func(*metav1.PartialObjectMetadata)) error {
	_, err := eachItem(ctx, c.metadata.Resource(kind).List, metav1.ListOptions{}, func(item *metav1.PartialObjectMetadata) error {
		visit(item)
		return nil
	})
	return err
}
