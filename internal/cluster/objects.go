package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Mapping returns how the cluster serves a kind, or nil if it does not.
// If the server of the kind's group does not answer, that is an error.
func (c *Cluster) Mapping(apiVersion, kind string) (*meta.RESTMapping, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	mapping, err := c.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) {
		// The mapper says "no match" too for a group whose discovery failed, so ask for the group itself.
		_, err = c.kinds.ServerResourcesForGroupVersion(apiVersion)
		if err == nil || errors.Is(err, memory.ErrCacheNotFound) {
			return nil, nil
		}
		c.mapper.Reset()
		return nil, fmt.Errorf("cannot tell whether the cluster serves %s %s: %w; see 'kubectl get apiservices'", apiVersion, kind, err)
	}
	if err != nil {
		return nil, fmt.Errorf("looking up %s %s: %w", apiVersion, kind, err)
	}
	return mapping, nil
}

// resource returns the client for an object, or nil if the cluster does not serve its kind.
func (c *Cluster) resource(ref record.ObjectRef) (dynamic.ResourceInterface, error) {
	mapping, err := c.Mapping(ref.APIVersion, ref.Kind)
	switch {
	case mapping == nil:
		return nil, err
	case mapping.Scope.Name() == meta.RESTScopeNameNamespace:
		return c.dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), nil
	default:
		return c.dynamic.Resource(mapping.Resource), nil
	}
}

// Get returns an object, or nil if there is none.
func (c *Cluster) Get(ctx context.Context, ref record.ObjectRef) (*unstructured.Unstructured, error) {
	resource, err := c.anyVersion(ref)
	if resource == nil {
		return nil, err
	}
	obj, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return obj, nil
}

// Preview returns what [Cluster.Apply] would make of an object, and writes
// nothing. It returns nil if the object's kind or namespace does not exist yet.
func (c *Cluster) Preview(ctx context.Context, manager string, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.resource(record.RefTo(obj))
	if resource == nil {
		return nil, err
	}
	opts := metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: []string{metav1.DryRunAll}}
	merged, err := resource.Apply(ctx, obj.GetName(), obj, opts)
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster refuses %s: %w", record.RefTo(obj), err)
	}
	return merged, nil
}

// Apply makes an object true by server-side apply.
func (c *Cluster) Apply(ctx context.Context, manager string, obj *unstructured.Unstructured) error {
	ref := record.RefTo(obj)
	resource, err := c.resource(ref)
	// The kind may come from a definition that was applied a moment ago.
	for try := 0; resource == nil && try < 10; try++ {
		if err := Sleep(ctx, time.Second); err != nil {
			return err
		}
		c.mapper.Reset()
		resource, err = c.resource(ref)
	}
	if err != nil {
		return err
	}
	if resource == nil {
		return fmt.Errorf("applying %s: the cluster does not serve %s %s; install its definition first", ref, ref.APIVersion, ref.Kind)
	}
	if _, err := resource.Apply(ctx, ref.Name, obj, metav1.ApplyOptions{FieldManager: manager, Force: true}); err != nil {
		return fmt.Errorf("applying %s: %w", ref, err)
	}
	return nil
}

// Patch sends a merge patch to an object, or with dryRun only has the server judge it.
func (c *Cluster) Patch(ctx context.Context, ref record.ObjectRef, patch []byte, dryRun bool) error {
	resource, err := c.resource(ref)
	if resource == nil {
		return err
	}
	opts := metav1.PatchOptions{FieldManager: record.ManagedBy}
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	if _, err := resource.Patch(ctx, ref.Name, types.MergePatchType, patch, opts); err != nil {
		return fmt.Errorf("changing %s: %w", ref, err)
	}
	return nil
}

// Replace overwrites an object whole, provided that it still has obj's resource version.
func (c *Cluster) Replace(ctx context.Context, obj *unstructured.Unstructured) error {
	resource, err := c.resource(record.RefTo(obj))
	if resource == nil {
		return err
	}
	if _, err := resource.Update(ctx, obj, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("restoring %s: %w", record.RefTo(obj), err)
	}
	return nil
}

// Delete removes an object, if it exists.
func (c *Cluster) Delete(ctx context.Context, ref record.ObjectRef) error {
	return c.delete(ctx, ref, metav1.DeletePropagationBackground)
}

// DeleteWithPods is [Cluster.Delete] for an object that is to stay until its pods have gone.
func (c *Cluster) DeleteWithPods(ctx context.Context, ref record.ObjectRef) error {
	return c.delete(ctx, ref, metav1.DeletePropagationForeground)
}

// DeleteLeavingPods is [Cluster.Delete] for an object whose pods are to go on running, for its successor to take over.
func (c *Cluster) DeleteLeavingPods(ctx context.Context, ref record.ObjectRef) error {
	return c.delete(ctx, ref, metav1.DeletePropagationOrphan)
}

func (c *Cluster) delete(ctx context.Context, ref record.ObjectRef, dependents metav1.DeletionPropagation) error {
	resource, err := c.anyVersion(ref)
	if resource == nil {
		return err
	}
	opts := metav1.DeleteOptions{PropagationPolicy: &dependents}
	if err := resource.Delete(ctx, ref.Name, opts); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}
