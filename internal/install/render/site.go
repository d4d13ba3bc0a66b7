package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// ParseObjects reads a file of the site's own objects. Each of its documents is an object, or a List as kubectl prints one.
func ParseObjects(name string, data []byte) ([]*unstructured.Unstructured, error) {
	docs, err := new(textfile.Budget).Expanded(name, data)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, doc := range docs {
		entries := []*yaml.Node{doc}
		if kind, items := field(doc, "kind"), field(doc, "items"); kind != nil && items != nil && strings.HasSuffix(kind.Value, "List") {
			entries = items.Content
		}
		for _, entry := range entries {
			obj, err := parseObject(entry)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, entry.Line, err)
			}
			objects = append(objects, obj)
		}
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s holds no object", name)
	}
	return objects, nil
}

func parseObject(entry *yaml.Node) (*unstructured.Unstructured, error) {
	// A schema has fields called labels and args that hold no text.
	if kind := field(entry, "kind"); kind != nil && kind.Value != "CustomResourceDefinition" {
		keepText(entry)
	}
	data, err := toJSONWithin(entry, maxObjectBytes)
	if err != nil {
		return nil, err
	}
	obj := new(unstructured.Unstructured)
	err = utiljson.Unmarshal(data, &obj.Object)
	switch {
	case obj.GetKind() == "Kustomization" && strings.HasPrefix(obj.GetAPIVersion(), "kustomize.config.k8s.io/"):
		return nil, errors.New("a kustomization is not run here; give what 'kubectl kustomize' prints")
	case err != nil || obj.GroupVersionKind().Version == "" || obj.GetKind() == "" || obj.GetName() == "":
		return nil, errors.New("expected a Kubernetes object, with apiVersion, kind and metadata.name")
	case obj.Object["sops"] != nil:
		return nil, fmt.Errorf("%s %s is still encrypted; decrypt it with sops first", obj.GetKind(), obj.GetName())
	}
	// An object that was copied from a cluster has fields that only that cluster may write.
	delete(obj.Object, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", key)
	}
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	placeInNamespace(obj)
	if err := checkSettings(obj); err != nil {
		return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return obj, nil
}

// WithObjects returns a bundle's content with the site's own objects. Their order and their spelling make no difference.
func WithObjects(content *record.Content, objects []*unstructured.Unstructured) (record.Content, error) {
	bare := content.WithSite(record.Site{})
	if len(objects) == 0 {
		return bare, nil
	}
	r, err := New(&record.Revision{Content: bare})
	if err != nil {
		return bare, err
	}
	var own []record.ObjectRef
	var groups []string
	for _, manifests := range r.manifests {
		for _, obj := range manifests {
			own = append(own, record.RefTo(obj))
			if d := DefinitionOf(obj); d != nil {
				groups = append(groups, d.Group)
			}
		}
	}
	var early, late []string
	var seen []record.ObjectRef
	for _, obj := range slices.SortedFunc(slices.Values(objects), byName) {
		ref := record.RefTo(obj)
		switch {
		case slices.ContainsFunc(own, ref.Same):
			return bare, fmt.Errorf("%s is one of the objects of %s; change it with a patch, or give yours another name", ref, content.Name())
		case slices.ContainsFunc(seen, ref.Same):
			return bare, fmt.Errorf("%s is among the objects twice; keep one", ref)
		case ref.IsNamespace() && ref.Name == record.Namespace:
			return bare, fmt.Errorf("%s is created and removed by kubectl accel itself; leave it out", ref)
		}
		seen = append(seen, ref)
		text, err := obj.MarshalJSON()
		if err != nil {
			return bare, fmt.Errorf("%s: %w", ref, err)
		}
		if slices.Contains(groups, obj.GroupVersionKind().Group) {
			late = append(late, string(textfile.JSONAsYAML(text)))
		} else {
			early = append(early, string(textfile.JSONAsYAML(text)))
		}
	}
	return content.WithSite(record.Site{Objects: strings.Join(early, "---\n"), Resources: strings.Join(late, "---\n")}), nil
}

func byName(a, b *unstructured.Unstructured) int {
	return strings.Compare(record.RefTo(a).String()+" "+a.GetAPIVersion(), record.RefTo(b).String()+" "+b.GetAPIVersion())
}
