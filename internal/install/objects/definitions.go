package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Preserve returns the definition to apply over a live one, so that no stored resource loses anything, and words what it kept.
// The API server drops a field from a resource as soon as the schema lacks it, and cannot read a version that is not listed.
//
// The result depends only on the two objects. So a rollback, an install of an older bundle and any run after those all agree.
func Preserve(wanted, live *unstructured.Unstructured) (preserved *unstructured.Unstructured, kept []string, err error) {
	want, is := render.DefinitionOf(wanted), render.DefinitionOf(live)
	if want == nil || is == nil {
		return wanted, nil, nil
	}
	preserved = wanted.DeepCopy()
	versions := versionsOf(preserved)
	stored, _, _ := unstructured.NestedStringSlice(live.Object, "status", "storedVersions") // The server has written it.
	var fields []string
	for _, old := range versionsOf(live.DeepCopy()) {
		name, _ := old["name"].(string)
		i := slices.IndexFunc(versions, func(v schemaNode) bool { return v["name"] == name })
		switch {
		case i >= 0:
			if root := old.child("schema").child("openAPIV3Schema"); root != nil {
				fields = append(fields, versions[i].child("schema").child("openAPIV3Schema").keep(root, name+" ")...)
			}
		case !slices.Contains(stored, name):
		case want.Converts() || is.Converts():
			return nil, nil, fmt.Errorf("CustomResourceDefinition %s may hold resources stored as %s, "+
				"a version that the bundle lacks and that only a webhook converts, so nothing was changed. "+
				"Store them in a version that the bundle has, and remove %[2]s from status.storedVersions; "+
				"see 'Upgrade existing objects to a new stored version' in the Kubernetes manual", live.GetName(), name)
		default:
			versions, kept = append(versions, old), append(kept, "version "+name)
		}
	}

	// With no webhook to convert them, resources that are stored in an older version lose the fields of the newer.
	storage := want.Storage()
	listed := slices.ContainsFunc(versions, func(v schemaNode) bool { return v["name"] == is.Storage() })
	if listed && !want.Converts() && version.CompareKubeAwareVersionStrings(is.Storage(), storage) > 0 {
		storage = is.Storage()
		kept = append(kept, storage+" as the stored version")
	}
	if len(fields) > 0 {
		kept = append(kept, "the fields "+text.SomeOf(fields))
	}
	// An apply cannot take away a CA that a program has injected, and the server refuses a CA with no webhook.
	if !want.Converts() && len(versions) == 1 && len(is.Conversion.Webhook.ClientConfig.CABundle) > 0 {
		schemaNode(preserved.Object).child("spec")["conversion"] = schemaNode(live.DeepCopy().Object).child("spec")["conversion"]
		kept = append(kept, "its conversion webhook, which is never called when there is only one version")
	}
	if len(kept) == 0 {
		return wanted, nil, nil
	}
	list := make([]any, len(versions))
	for i, v := range versions {
		v["storage"] = v["name"] == storage
		list[i] = map[string]any(v)
	}
	return preserved, kept, unstructured.SetNestedSlice(preserved.Object, list, "spec", "versions")
}

// schemaNode is a part of a definition. It stays a map, so that keys which this release does not know pass through.
type schemaNode map[string]any

func versionsOf(definition *unstructured.Unstructured) (versions []schemaNode) {
	list, _ := schemaNode(definition.Object).child("spec")["versions"].([]any)
	for _, item := range list {
		if v, ok := item.(map[string]any); ok {
			versions = append(versions, v)
		}
	}
	return versions
}

func (n schemaNode) child(key string) schemaNode {
	child, _ := n[key].(map[string]any) // A part that is absent has no children.
	return child
}

const preservesUnknown = "x-kubernetes-preserve-unknown-fields"

// keep widens the schema n until it has room for all that old has, and returns the paths of what it added.
func (n schemaNode) keep(old schemaNode, path string) (added []string) {
	isMap := func(n schemaNode) bool { return n["additionalProperties"] != nil }
	holdsFields := old["type"] == "object" || old["type"] == "array" || old[preservesUnknown] == true
	takesAnything := n[preservesUnknown] == true && n["type"] == nil
	switch {
	case n == nil || !holdsFields || takesAnything:
		return nil
	case n["type"] != old["type"] || isMap(n) != isMap(old) && len(n.child("properties"))+len(old.child("properties")) > 0:
		// No schema can have both shapes.
		clear(n)
		maps.Copy(n, old)
		return []string{path}
	}
	open := n[preservesUnknown] == true
	switch {
	case open:
	case old[preservesUnknown] == true:
		n[preservesUnknown], added = true, []string{path + ".*"}
	case isMap(old) && !isMap(n):
		n["additionalProperties"], added = old["additionalProperties"], []string{path + ".*"}
	}
	added = append(added, n.child("items").keep(old.child("items"), path+"[]")...)
	added = append(added, n.child("additionalProperties").keep(old.child("additionalProperties"), path+".*")...)
	for _, name := range slices.Sorted(maps.Keys(old.child("properties"))) {
		property := old.child("properties").child(name)
		switch mine := n.child("properties").child(name); {
		case strings.HasSuffix(path, " ") && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name):
			// The server keeps these whatever the schema says.
		case mine != nil:
			added = append(added, mine.keep(property, path+"."+name)...)
		case !open:
			if n.child("properties") == nil {
				n["properties"] = map[string]any{}
			}
			n.child("properties")[name] = map[string]any(property)
			added = append(added, path+"."+name)
		}
	}
	return added
}
