package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Vacating describes a namespace that a run no longer needs.
type Vacating struct {
	Namespace string
	// Leaves reports whether an object is one of ours that the run deletes.
	// It is also asked, with no labels, about the cluster-wide owners of objects.
	Leaves func(ref record.ObjectRef, labels map[string]string) bool
	// DryRun reports what would happen, and deletes nothing.
	DryRun bool
}

// Vacate deletes a namespace that we made, if it can list all that is in it and
// nothing of that would be lost. For one of ours that stays, it returns a sentence that says why.
func (c *Cluster) Vacate(ctx context.Context, v Vacating) (deleted bool, stays string, err error) {
	namespaces := c.Client.CoreV1().Namespaces()
	found, err := namespaces.Get(ctx, v.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, "", nil
	}
	if err != nil {
		return false, "", fmt.Errorf("reading namespace %s: %w", v.Namespace, err)
	}
	if found.Labels[record.ManagedByLabel] != record.ManagedBy || found.DeletionTimestamp != nil {
		return false, "", nil
	}
	switch tenant, err := c.firstTenant(ctx, v); {
	case ctx.Err() != nil:
		return false, "", context.Cause(ctx)
	case err != nil:
		return false, fmt.Sprintf("Namespace %s stays, since it may hold other objects: %s. If it holds none, "+
			"remove it with 'kubectl delete namespace %[1]s'.",
			v.Namespace, text.Printable(err.Error())), nil
	case tenant != "":
		return false, fmt.Sprintf("Namespace %s stays, since it holds %s.", v.Namespace, text.Printable(tenant)), nil
	case v.DryRun:
		return true, "", nil
	}
	err = namespaces.Delete(ctx, v.Namespace, *metav1.NewPreconditionDeleteOptions(string(found.UID)))
	// A conflict says that it is going already, or has been made anew.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return false, "", fmt.Errorf("deleting namespace %s: %w", v.Namespace, err)
	}
	return true, "", nil
}

// storedKind is a kind whose objects go when their namespace does.
type storedKind struct {
	resource schema.GroupVersionResource
	kind     schema.GroupKind
}

func (c *Cluster) storedKinds(ctx context.Context) ([]storedKind, error) {
	lists, err := c.Client.Discovery().ServerPreferredNamespacedResourcesWithContext(ctx)
	if failed, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		var groups []string
		for group := range failed.Groups {
			groups = append(groups, group.String())
		}
		slices.Sort(groups)
		return nil, fmt.Errorf("the cluster cannot tell the kinds of %s", strings.Join(groups, ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the cluster's kinds: %w", err)
	}
	var kinds []storedKind
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"delete"}}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, resource := range list.APIResources {
			kinds = append(kinds, storedKind{version.WithResource(resource.Name), version.WithKind(resource.Kind).GroupKind()})
		}
	}
	// Discovery has no order, and a dry run should name what the run will.
	slices.SortFunc(kinds, func(a, b storedKind) int { return strings.Compare(a.resource.String(), b.resource.String()) })
	return kinds, nil
}

// errFound ends a search early.
var errFound = errors.New("found")

// firstTenant names an object that would be lost with the namespace. An error means that there may be one.
func (c *Cluster) firstTenant(ctx context.Context, v Vacating) (string, error) {
	kinds, err := c.storedKinds(ctx)
	if err != nil {
		return "", err
	}
	for _, k := range kinds {
		if k.kind.Kind == "Event" && (k.kind.Group == "" || k.kind.Group == "events.k8s.io") {
			continue
		}
		var tenant string
		list := c.metadata.Resource(k.resource).Namespace(v.Namespace).List
		_, err := eachItem(ctx, list, metav1.ListOptions{}, func(item *metav1.PartialObjectMetadata) error {
			if v.goesAnyway(k, &item.ObjectMeta, kinds) {
				return nil
			}
			tenant = k.kind.Kind + " " + item.Name
			return errFound
		})
		switch {
		case tenant != "":
			return tenant, nil
		case apierrors.IsForbidden(err):
			return "", fmt.Errorf("you may not list its %s", k.resource.GroupResource())
		case err != nil:
			return "", fmt.Errorf("listing its %s: %w", k.resource.GroupResource(), err)
		}
	}
	return "", nil
}

// goesAnyway reports whether an object would go even if its namespace stayed, or came with the namespace.
func (v Vacating) goesAnyway(k storedKind, obj *metav1.ObjectMeta, kinds []storedKind) bool {
	ref := record.ObjectRef{APIVersion: k.resource.GroupVersion().String(), Kind: k.kind.Kind, Namespace: v.Namespace, Name: obj.Name}
	if k.kind == (schema.GroupKind{Kind: "Endpoints"}) {
		ref.Kind = "Service" // A Service's endpoints have its name and no owner, and go with it.
	}
	if obj.DeletionTimestamp != nil || v.Leaves(ref, obj.Labels) || v.comesWithNamespace(k.kind, obj) {
		return true
	}
	// A StatefulSet's claims are released before it goes.
	if ref.IsStorage() && slices.ContainsFunc(obj.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "StatefulSet" }) {
		return false
	}
	// An owner in the namespace is judged in its own turn, and one outside it keeps the object alive.
	return len(obj.OwnerReferences) > 0 && !slices.ContainsFunc(obj.OwnerReferences, func(owner metav1.OwnerReference) bool {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		return !slices.ContainsFunc(kinds, func(k storedKind) bool { return k.kind == kind }) &&
			!v.Leaves(record.ObjectRef{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name}, nil)
	})
}

func (v Vacating) comesWithNamespace(kind schema.GroupKind, obj *metav1.ObjectMeta) bool {
	switch kind.String() {
	case "ServiceAccount":
		return obj.Name == "default"
	case "ConfigMap":
		return obj.Name == "kube-root-ca.crt" || obj.Name == "openshift-service-ca.crt"
	case "Lease.coordination.k8s.io":
		return v.Namespace == record.Namespace && obj.Name == LeaseName
	case "Secret":
		// Before 1.24, each account is given a token with a name of this form.
		account := obj.Annotations[corev1.ServiceAccountNameKey]
		suffix, generated := strings.CutPrefix(obj.Name, account+"-token-")
		return account != "" && generated && len(suffix) == 5
	}
	return false
}
