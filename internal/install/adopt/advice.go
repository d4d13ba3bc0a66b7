package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Object is a live object that a takeover depends on.
type Object struct {
	Ref record.ObjectRef
	metav1.Object
}

// DaemonSetObject returns a DaemonSet as an [Object].
func DaemonSetObject(ds *appsv1.DaemonSet) Object {
	return Object{record.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: ds.Namespace, Name: ds.Name}, ds}
}

// Claim is an owner and its objects.
type Claim struct {
	Owner   Owner
	Objects []Object
	// Elsewhere says that the cluster does not serve the owner's kind.
	Elsewhere bool
	// Disposable says that the owner was seen to have no finalizer, so that deleting it sets off no clean-up.
	Disposable bool
}

// ClaimsOn sorts objects by owner. Namespaces and definitions serve many installers, so they count only for an
// owner that has other objects here. That includes a Kustomization that has let go of those.
func ClaimsOn(objects []Object) []*Claim {
	common := func(obj Object) bool { return obj.Ref.IsNamespace() || obj.Ref.IsDefinition() }
	var claims []*Claim
	var involved []Owner
	for _, obj := range objects {
		if labels := obj.GetLabels(); !common(obj) {
			involved = append(involved, Owner{
				Tool: kustomization, Namespace: labels[fluxKustomize+"/namespace"], Name: labels[fluxKustomize+"/name"],
			})
		}
		for _, o := range ownersOf(obj) {
			i := slices.IndexFunc(claims, func(c *Claim) bool { return c.Owner.same(o) })
			if i < 0 {
				i, claims = len(claims), append(claims, &Claim{Owner: o})
			}
			claims[i].Objects = append(claims[i].Objects, obj)
			if !common(obj) {
				involved = append(involved, o)
			}
		}
	}
	return slices.DeleteFunc(claims, func(c *Claim) bool { return !slices.ContainsFunc(involved, c.Owner.same) })
}

// Ref names the owner, if it is an object.
func (o Owner) Ref() (ref record.ObjectRef, ok bool) {
	ref = record.ObjectRef{APIVersion: o.apiVersion, Kind: o.kind, Namespace: o.Namespace, Name: o.Name}
	// With no version, the cluster's own is meant.
	switch o.Tool {
	case helmRelease:
		ref.APIVersion, ref.Kind = fluxHelm+"/", "HelmRelease"
	case application:
		ref.APIVersion, ref.Kind = "argoproj.io/", "Application"
	}
	return ref, ref.Kind != ""
}

// Advice words how to make the owner let go: a sentence, and then commands, one on a line.
func (c *Claim) Advice(r *recipe.Recipe) string {
	var how string
	var commands []string
	onEach := func(verb string, args ...string) {
		for _, obj := range c.Objects {
			commands = append(commands, kubectl(verb, obj.Ref, args...))
		}
	}
	self, _ := c.Owner.Ref()
	onOwner := func(verb string, args ...string) {
		command := kubectl(verb, self, args...)
		if c.Elsewhere {
			command = "# in the cluster that holds it: " + command
		}
		commands = append(commands, command)
	}
	switch c.Owner.Tool {
	case kustomization:
		how = "Tell Flux to ignore them"
		onEach("annotate", "--overwrite", fluxReconcile+"=disabled")
	case helmRelease:
		how = "Suspend it, and resume it only after you have removed them from its chart"
		// A Kustomization that applies the HelmRelease takes back what kubectl sets under its own name.
		onOwner("patch", "--field-manager", "flux-client-side-apply", "--type", "merge", "-p", `{"spec":{"suspend":true}}`)
		onEach("label", fluxHelm+"/name-", fluxHelm+"/namespace-")
	case application:
		how = "Pause it, and remove the annotation again only after you have removed them from its source"
		onOwner("annotate", "--overwrite", "argocd.argoproj.io/skip-reconcile=true")
		onEach("patch", "--type", "merge", "-p",
			fmt.Sprintf(`{"metadata":{"annotations":{%q:null},"labels":{%q:null,%q:null}}}`, argoTracking, argoInstance, appInstance))
	case operator:
		how = "Stop it permanently, and then remove its label"
		onEach("label", record.ManagedByLabel+"-")
	default:
		switch release := releasePatch(r, c); {
		case release != "":
			how = "Tell its operator to remove them, and make the same change in the chart or file " +
				"that " + c.Owner.String() + " comes from. " +
				"Their settings are not carried over, and until you install, the nodes accept no new pod that asks for a device"
			onOwner("patch", "--type", "merge", "-p", release)
		case c.Owner.controls && c.Disposable:
			how = "Delete only that owner; everything that it created keeps running"
			onOwner("delete", "--cascade=orphan")
		default:
			how = "If an operator manages it, stop that operator permanently. Then remove their owner references"
			onEach("patch", "--type", "merge", "-p", `{"metadata":{"ownerReferences":null}}`)
		}
	}
	return fmt.Sprintf("%s manages %s. %s:\n  %s", c.Owner, c.Names(), how, strings.Join(commands, "\n  "))
}

// releasePatch is what the recipe knows to make the claim's owner give up a DaemonSet, or "".
func releasePatch(r *recipe.Recipe, c *Claim) string {
	for _, obj := range c.Objects {
		ds, ok := obj.Object.(*appsv1.DaemonSet)
		for i := 0; ok && i < len(r.Workloads); i++ {
			workload := &r.Workloads[i]
			j := slices.IndexFunc(workload.Operators, func(o recipe.Operator) bool { return o.Kind == c.Owner.groupKind() })
			if j >= 0 && (Rule(workload, ds) != nil || podspec.IsDevicePlugin(&ds.Spec.Template.Spec)) {
				return string(workload.Operators[j].Release)
			}
		}
	}
	return ""
}

// Removal words how to do without a DaemonSet whose settings cannot be carried over.
func Removal(r *recipe.Recipe, ds *appsv1.DaemonSet) string {
	obj, first := DaemonSetObject(ds), ""
	for _, o := range ownersOf(ds) {
		if c := (Claim{Owner: o, Objects: []Object{obj}}); o.Tool == Reference && releasePatch(r, &c) != "" {
			return c.Advice(r)
		}
		first = " have " + o.String() + " leave it out, or else"
	}
	return fmt.Sprintf("To install without them,%s run:\n  %s", first, kubectl("delete", obj.Ref))
}

// Names lists the claim's objects.
func (c *Claim) Names() string {
	names := make([]string, len(c.Objects))
	for i, obj := range c.Objects {
		names[i] = obj.Ref.String()
	}
	return strings.Join(names, ", ")
}

// kubectl spells a command on an object, fit to paste into a shell whatever the object's marks hold.
func kubectl(verb string, ref record.ObjectRef, args ...string) string {
	kind := strings.ToLower(ref.Kind)
	if group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group; group != "" {
		kind += "." + group
	}
	words := []string{"kubectl", verb, kind + "/" + ref.Name}
	if ref.Namespace != "" {
		words = append(words, "-n", ref.Namespace)
	} else if kind == "application.argoproj.io" {
		// Its mark leaves out the namespace that Argo CD runs in.
		words = []string{"kubectl", verb, kind, "-A", "--field-selector", "metadata.name=" + ref.Name}
	}
	words = append(words, args...)
	plain := regexp.MustCompile(`^[\w./=:-]+$`)
	for i, word := range words {
		if !plain.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
