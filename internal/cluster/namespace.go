package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const namespaceTerminating = corev1.NamespaceTerminatingCause

// PodSecurityLabel is the namespace label that Pod Security admission enforces.
const PodSecurityLabel = "pod-security.kubernetes.io/enforce"

// NamespaceLabels adds to the labels of a namespace those that it gets when we make it.
func NamespaceLabels(given map[string]string) map[string]string {
	labels := map[string]string{PodSecurityLabel: "privileged"}
	maps.Copy(labels, given)
	labels[record.ManagedByLabel] = record.ManagedBy
	return labels
}

// EnsureNamespace makes a namespace that admits privileged pods, unless it
// exists, and reports whether it made it. It waits out one that is being deleted.
func (c *Cluster) EnsureNamespace(ctx context.Context, meta metav1.ObjectMeta) (bool, error) {
	meta.Labels = NamespaceLabels(meta.Labels)
	wanted := &corev1.Namespace{ObjectMeta: meta}
	namespaces := c.Client.CoreV1().Namespaces()
	const patience = 2 * time.Minute
	for start := time.Now(); time.Since(start) < patience; {
		found, err := namespaces.Get(ctx, meta.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			if _, err = namespaces.Create(ctx, wanted, metav1.CreateOptions{}); err == nil {
				return true, nil
			}
		case err == nil && found.DeletionTimestamp == nil:
			return false, nil
		case err == nil:
			err = Sleep(ctx, 500*time.Millisecond)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return false, fmt.Errorf("making namespace %s: %w", meta.Name, err)
		}
	}
	return false, fmt.Errorf("namespace %[1]s is stuck in Terminating: see what holds it with 'kubectl describe namespace %[1]s'", meta.Name)
}

// ReleaseNamespace deletes a namespace that we made, unless it holds something
// other than what Kubernetes puts there, our lease and the bundle's own objects.
// It returns the first such thing.
func (c *Cluster) ReleaseNamespace(ctx context.Context, name, bundle string) (tenant *unstructured.Unstructured, err error) {
	namespaces := c.Client.CoreV1().Namespaces()
	found, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	if found.Labels[record.ManagedByLabel] != record.ManagedBy || found.DeletionTimestamp != nil {
		return nil, nil
	}
	if tenant, err := c.firstTenant(ctx, name, bundle); tenant != nil || err != nil {
		return tenant, err
	}
	if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("deleting namespace %s: %w", name, err)
	}
	return nil, nil
}

func (c *Cluster) firstTenant(ctx context.Context, namespace, bundle string) (*unstructured.Unstructured, error) {
	lists, err := c.Client.Discovery().ServerPreferredNamespacedResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("listing the cluster's kinds: %w", err)
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, resource := range list.APIResources {
			if slices.Contains([]string{"events", "endpoints"}, resource.Name) {
				continue
			}
			found, err := c.dynamic.Resource(groupVersion.WithResource(resource.Name)).Namespace(namespace).
				List(ctx, metav1.ListOptions{LabelSelector: record.BundleLabel + "!=" + bundle, Limit: pageSize})
			if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("listing %s in namespace %s: %w", resource.Name, namespace, err)
			}
			for i := range found.Items {
				if item := &found.Items[i]; !comesWithNamespace(item) {
					return item, nil
				}
			}
		}
	}
	return nil, nil
}

func comesWithNamespace(obj *unstructured.Unstructured) bool {
	stock := []string{"ServiceAccount/default", "ConfigMap/kube-root-ca.crt", "ConfigMap/openshift-service-ca.crt", "Lease/" + LeaseName}
	return slices.Contains(stock, obj.GetKind()+"/"+obj.GetName()) ||
		len(obj.GetOwnerReferences()) > 0 || obj.GetDeletionTimestamp() != nil ||
		obj.GetAnnotations()[corev1.ServiceAccountNameKey] != ""
}
