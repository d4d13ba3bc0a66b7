package adopt

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The marks that installers leave on their objects.
const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"

	fluxKustomize = "kustomize.toolkit.fluxcd.io"
	fluxHelm      = "helm.toolkit.fluxcd.io"
	// fluxReconcile set to disabled on a live object keeps a Kustomization from applying or deleting it.
	fluxReconcile = fluxKustomize + "/reconcile"

	argoTracking = "argocd.argoproj.io/tracking-id"
	argoInstance = "argocd.argoproj.io/instance"
	// appInstance is Argo CD's mark before version 3, but also a common label of charts.
	appInstance = "app.kubernetes.io/instance"

	// takenFrom names the Helm release that an object was taken out of.
	takenFrom = record.Prefix + "taken-from"
)

// Tool is a kind of owner.
type Tool string

// The kinds of owner.
const (
	Helm          Tool = "Helm release"
	kustomization Tool = "Flux Kustomization"
	helmRelease   Tool = "Flux HelmRelease"
	application   Tool = "Argo CD Application"
	// Reference is an object in ownerReferences, and operator a program that is only named in a label.
	Reference Tool = "reference"
	operator  Tool = "operator"
)

// Owner is something that would undo a change to an object, or delete it.
type Owner struct {
	Tool            Tool
	Namespace, Name string
	// The rest describes a reference.
	uid              types.UID
	apiVersion, kind string
	controls         bool
}

func (o Owner) String() string {
	what := string(o.Tool)
	if o.Tool == Reference {
		what = o.kind
	}
	return what + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// same also compares UIDs, since references from different namespaces to one cluster-wide owner differ in Namespace.
func (o Owner) same(other Owner) bool {
	return o == other || o.uid != "" && o.uid == other.uid
}

func (o Owner) groupKind() string {
	return schema.FromAPIVersionAndKind(o.apiVersion, o.kind).GroupKind().String()
}

// ownersOf reads an object's marks. It asks no owner, since Flux and Argo CD may run in another cluster.
func ownersOf(obj metav1.Object) (owners []Owner) {
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	if name := annotations[helmName]; name != "" {
		owners = append(owners, Owner{Tool: Helm, Namespace: annotations[helmNamespace], Name: name})
	}
	if name := labels[fluxKustomize+"/name"]; name != "" && !ignoredByFlux(obj) {
		owners = append(owners, Owner{Tool: kustomization, Namespace: labels[fluxKustomize+"/namespace"], Name: name})
	}
	if name := labels[fluxHelm+"/name"]; name != "" {
		owners = append(owners, Owner{Tool: helmRelease, Namespace: labels[fluxHelm+"/namespace"], Name: name})
	}
	if app := argoApplication(obj); app != "" {
		o := Owner{Tool: application, Name: app}
		if namespace, name, ok := strings.Cut(app, "_"); ok {
			o.Namespace, o.Name = namespace, name
		}
		owners = append(owners, o)
	}
	for _, ref := range obj.GetOwnerReferences() {
		owners = append(owners, Owner{
			Tool: Reference, Namespace: obj.GetNamespace(), Name: ref.Name,
			uid: ref.UID, apiVersion: ref.APIVersion, kind: ref.Kind, controls: ref.Controller != nil && *ref.Controller,
		})
	}
	// On an object of ours, the label came with the recipe's manifest.
	by := labels[record.ManagedByLabel]
	if labels[record.BundleLabel] == "" && (strings.Contains(by, "operator") || strings.Contains(by, "controller")) {
		owners = append(owners, Owner{Tool: operator, Name: by})
	}
	return owners
}

func ignoredByFlux(obj metav1.Object) bool {
	return strings.EqualFold(obj.GetAnnotations()[fluxReconcile], "disabled") || strings.EqualFold(obj.GetLabels()[fluxReconcile], "disabled")
}

func argoApplication(obj metav1.Object) string {
	// A mark that names another object was copied from it, and Argo CD ignores it.
	if id := obj.GetAnnotations()[argoTracking]; strings.HasSuffix(id, "/"+obj.GetName()) {
		app, _, _ := strings.Cut(id, ":")
		return app
	}
	if app := obj.GetLabels()[argoInstance]; app != "" {
		return app
	}
	byArgo := func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "argocd") }
	if slices.ContainsFunc(obj.GetManagedFields(), byArgo) {
		return obj.GetLabels()[appInstance]
	}
	return ""
}

// HoldsName reports whether a DaemonSet that every node has left must stay, with no pods. Helm
// refuses to overwrite it and Flux passes over it, while both would make it again if it were gone.
func HoldsName(ds *appsv1.DaemonSet) bool {
	return ds.Annotations[takenFrom] != "" || ds.Labels[fluxKustomize+"/name"] != "" && ignoredByFlux(ds)
}

// ReturnToHelm gives a DaemonSet the marks by which the next upgrade of its release takes it in again.
func ReturnToHelm(ds, saved *appsv1.DaemonSet) {
	if ds.Annotations[takenFrom] == "" {
		return
	}
	delete(ds.Annotations, takenFrom)
	if saved.Annotations[helmName] != "" {
		ds.Annotations[helmName], ds.Annotations[helmNamespace] = saved.Annotations[helmName], saved.Annotations[helmNamespace]
	}
}
