package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Copies says under which names pods read the bundle's ConfigMaps and Secrets. With the zero value they read the originals.
type Copies struct {
	// Known lists the names that contents have already. The first match counts, and it may be the original's own name.
	// One with no digest matches any content.
	Known []record.Copy
	// MakeNew gives any other content a new copy.
	MakeNew bool
	// ByPool names what each pool's pods read. It decides among the copies of one original that have no digest.
	ByPool map[string][]record.ObjectRef
}

// UseCopies must be called before anything is rendered.
func (r *Renderer) UseCopies(copies Copies) {
	r.copies = Copies{Known: slices.Clone(copies.Known), MakeNew: copies.MakeNew, ByPool: copies.ByPool}
}

// ReadCopies points the pods of objects at copies of the ConfigMaps and Secrets among them, and returns those copies.
// A changed setting thus changes the template of each pod that reads it.
func (r *Renderer) ReadCopies(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, obj := range objects {
		// An object that is never changed again would stay with its first copy.
		if record.IsEditable(obj) {
			continue
		}
		if err := editPodSpec(obj, func(pod *corev1.PodSpec) error {
			all = append(all, r.readCopies(pod, obj.GetNamespace(), obj.GetLabels()[record.WorkloadLabel], settings{originals: objects})...)
			return nil
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", record.RefTo(obj), err)
		}
	}
	return all, nil
}

// readCopies points one pod at copies of those originals that it reads, and returns the copies.
func (r *Renderer) readCopies(pod *corev1.PodSpec, namespace, workload string, from settings) []*unstructured.Unstructured {
	var copies []*unstructured.Unstructured
	for _, use := range podspec.Settings(pod) {
		ref := settingsRef(use, namespace)
		original, own := from.find(ref)
		// A redacted revision has emptied its Secrets, and only its copies tell which of them had data.
		emptied := slices.ContainsFunc(r.copies.Known, func(c record.Copy) bool { return c.Of.Same(ref) && c.Digest == "" })
		if original == nil || record.IsEditable(original) || IsFilledLater(original) && !own && !emptied {
			continue
		}
		*use.Name = r.copyName(ref, Digest(original), from.pool, own)
		if *use.Name != ref.Name {
			copies = append(copies, r.newCopy(original, *use.Name, workload))
		}
	}
	return copies
}

func settingsRef(use podspec.Reference, namespace string) record.ObjectRef {
	return record.ObjectRef{APIVersion: "v1", Kind: use.Kind, Namespace: namespace, Name: *use.Name}
}

// Reads names the ConfigMaps and Secrets that a pod in a namespace reads.
func Reads(pod *corev1.PodSpec, namespace string) []record.ObjectRef {
	var refs []record.ObjectRef
	for _, use := range podspec.Settings(pod) {
		refs = append(refs, settingsRef(use, namespace))
	}
	return refs
}

// ReadBy is [Reads] for the pod that an object makes, if it makes one. The object may be from a later Kubernetes than ours.
func ReadBy(obj *unstructured.Unstructured) []record.ObjectRef {
	fields := podFields(obj.GroupVersionKind().GroupKind())
	if fields == nil {
		return nil
	}
	content, _, _ := unstructured.NestedMap(obj.Object, fields...) // Rendering or the API server has refused a malformed one.
	var pod corev1.PodSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod) != nil {
		return nil
	}
	return Reads(&pod, obj.GetNamespace())
}

// MakesPods reports whether objects of a kind have a pod, or a template of one.
func MakesPods(ref record.ObjectRef) bool {
	return podFields(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()) != nil
}

// copyName returns the name under which pods read one content of an original. A pool's own is never read under the original's name.
func (r *Renderer) copyName(original record.ObjectRef, digest, pool string, own bool) string {
	known := r.copies.Known
	matches := func(c record.Copy) bool {
		return c.Of.Same(original) && cmp.Or(c.Digest, digest) == digest && (!own || c.Name != original.Name)
	}
	poolReads := func(c record.Copy) bool {
		return matches(c) && slices.ContainsFunc(r.copies.ByPool[pool], c.Ref().Same)
	}
	for _, fits := range []func(record.Copy) bool{poolReads, matches} {
		if i := slices.IndexFunc(known, fits); i >= 0 {
			return known[i].Name
		}
	}
	if !r.copies.MakeNew {
		return original.Name
	}
	seed := digest
	if original.IsSecret() {
		// Anyone who may list pods sees the name, so it must owe nothing to the content.
		seed = fmt.Sprint(r.rev.Content.Name(), " ", r.rev.Number)
	}
	for {
		seed = record.Hash([]byte(seed))
		name := record.Shorten(original.Name, validation.DNS1123SubdomainMaxLength-len(seed)-1) + "-" + seed
		if !slices.ContainsFunc(known, func(c record.Copy) bool { return c.Of.Same(original) && c.Name == name }) {
			r.copies.Known = append(known, record.Copy{Of: original, Digest: digest, Name: name})
			return name
		}
	}
}

// newCopy leaves out the original's labels and annotations, or a program that finds the original by them would find two.
func (r *Renderer) newCopy(original *unstructured.Unstructured, name, workload string) *unstructured.Unstructured {
	obj := original.DeepCopy()
	delete(obj.Object, "metadata")
	obj.Object["immutable"] = true
	obj.SetNamespace(original.GetNamespace())
	obj.SetName(name)
	obj.SetLabels(map[string]string{record.BundleLabel: r.rev.Content.Name(), record.WorkloadLabel: workload})
	obj.SetAnnotations(map[string]string{record.CopyAnnotation: original.GetName()})
	return obj
}

// CopiesAmong returns what a revision must remember of the copies among its rendered objects.
func CopiesAmong(objects []*unstructured.Unstructured) []record.Copy {
	var copies []record.Copy
	for _, obj := range objects {
		original := record.RefTo(obj)
		original.Name, original.Workload = obj.GetAnnotations()[record.CopyAnnotation], ""
		if original.Name != "" && original.HoldsSettings() {
			copies = append(copies, record.Copy{Of: original, Digest: Digest(obj), Name: obj.GetName()})
		}
	}
	return copies
}

// nodeSettings renders, with vars, the ConfigMaps and Secrets of the workloads that a node takes.
// The key is equal for nodes that get the same.
func (r *Renderer) nodeSettings(node, vars recipe.Vars) (originals []*unstructured.Unstructured, key string, err error) {
	var keys strings.Builder
	for i := range r.rev.Content.Recipe.Workloads {
		workload := &r.rev.Content.Recipe.Workloads[i]
		for j, base := range r.manifests[workload.Name] {
			if !record.RefTo(base).HoldsSettings() || !workload.When.Holds(node) {
				continue
			}
			own := fmt.Sprint(i, " ", j, " ", fingerprint(selectPatches(workload, base, vars), vars), ";")
			obj, rendered := r.settings[own]
			if !rendered {
				if obj, err = r.shared(workload, base, vars); err != nil {
					return nil, "", fmt.Errorf("%s %s of workload %s: %w", base.GetKind(), base.GetName(), workload.Name, err)
				}
				r.settings[own] = obj
			}
			if obj != nil {
				originals = append(originals, obj)
				keys.WriteString(own)
			}
		}
	}
	return originals, keys.String(), nil
}
