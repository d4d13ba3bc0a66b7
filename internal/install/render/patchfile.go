package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// ParsePatches reads a patch file. Each of its documents is a strategic merge
// patch that names its object, a kustomize patch entry (target, and patch in
// place), a list of such entries, or a kustomization that has only patches.
func ParsePatches(name string, data []byte) ([]record.Patch, error) {
	var budget textfile.Budget
	docs, err := budget.Expanded(name, data)
	if err != nil {
		return nil, err
	}
	var patches []record.Patch
	size := 0
	for _, doc := range docs {
		entries, err := entriesOf(doc)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, doc.Line, err)
		}
		for _, entry := range entries {
			patch, err := parseEntry(entry, &budget)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", name, entry.Line, err)
			}
			size += len(patch.Body)
			if size > maxObjectBytes {
				return nil, fmt.Errorf("%s:%d: with their aliases expanded, its patches exceed the limit of %d MiB; use fewer aliases",
					name, entry.Line, maxObjectBytes>>20)
			}
			patch.Origin = fmt.Sprintf("%d of %s", len(patches)+1, name)
			patches = append(patches, patch)
		}
	}
	if len(patches) == 0 {
		return nil, fmt.Errorf("%s holds no patch", name)
	}
	return patches, nil
}

func entriesOf(doc *yaml.Node) ([]*yaml.Node, error) {
	if list := field(doc, "patches"); list != nil {
		if err := onlyKeys(doc, "apiVersion", "kind", "patches"); err != nil {
			return nil, err
		}
		doc = list
	}
	switch {
	case doc.ShortTag() == yaml.NodeTagNull:
		return nil, nil
	case doc.Kind == yaml.SequenceNode:
		return doc.Content, nil
	default:
		return []*yaml.Node{doc}, nil
	}
}

func parseEntry(entry *yaml.Node, budget *textfile.Budget) (patch record.Patch, err error) {
	if field(entry, "op") != nil {
		return patch, errors.New("JSON patch operations need a target: put them under 'patch', beside 'target'")
	}
	body, target := field(entry, "patch"), field(entry, "target")
	if body == nil && target == nil && field(entry, "path") == nil {
		body = entry
	} else if err := onlyKeys(entry, "target", "patch"); err != nil {
		return patch, fmt.Errorf("%w; write the patch in place, under 'patch'", err)
	}
	if body != nil && body != entry && body.Kind == yaml.ScalarNode {
		docs, err := budget.Expanded("patch", []byte(body.Value))
		if err != nil {
			return patch, err
		}
		if len(docs) > 1 {
			return patch, errors.New("its patch has more than one document; give each an entry of its own")
		}
		if len(docs) == 1 {
			body = docs[0]
		}
	}
	if body == nil || body.Kind != yaml.MappingNode && body.Kind != yaml.SequenceNode {
		return patch, errors.New("expected a strategic merge patch, or 'target' and 'patch'")
	}
	if patch.Target, err = targetOf(target, body); err != nil {
		return patch, err
	}
	// As in kustomize, a patch does not rename what it selects.
	dropFields(body, "apiVersion", "kind")
	dropFields(field(body, "metadata"), "name", "namespace")
	keepText(body)
	patch.Body, err = toJSON(body)
	return patch, err
}

func targetOf(node, body *yaml.Node) (target record.PatchTarget, err error) {
	if node != nil {
		data, err := toJSON(node)
		if err == nil {
			err = sigsyaml.UnmarshalStrict(data, &target)
		}
		if err != nil {
			return target, fmt.Errorf("target: %w", err)
		}
		return target, nil
	}
	pattern := func(node *yaml.Node) string {
		if node == nil {
			return ""
		}
		return regexp.QuoteMeta(node.Value)
	}
	metadata := field(body, "metadata")
	target.Kind = pattern(field(body, "kind"))
	target.Name, target.Namespace = pattern(field(metadata, "name")), pattern(field(metadata, "namespace"))
	if target.Kind == "" || target.Name == "" {
		return target, errors.New("a patch with no target needs kind and metadata.name")
	}
	return target, nil
}

// keepText makes strings of bare numbers and booleans where Kubernetes wants text.
func keepText(body *yaml.Node) {
	visit := func(node *yaml.Node, keys []string) error {
		if holdsText(keys) && node.ShortTag() != yaml.NodeTagNull {
			node.Tag = yaml.NodeTagString
		}
		return nil
	}
	if body.Kind == yaml.MappingNode {
		_ = eachScalar(body, nil, visit) // visit cannot fail
		return
	}
	for _, operation := range body.Content {
		if path, value := field(operation, "path"), field(operation, "value"); path != nil && value != nil {
			_ = eachScalar(value, strings.Split(path.Value, "/"), visit)
		}
	}
}

func field(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func dropFields(mapping *yaml.Node, keys ...string) {
	for _, key := range keys {
		if field(mapping, key) != nil {
			_, _ = yaml.Clear(key).Filter(yaml.NewRNode(mapping)) // fails only on what is no mapping
		}
	}
}

func onlyKeys(mapping *yaml.Node, allowed ...string) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i].Value; !slices.Contains(allowed, key) {
			return fmt.Errorf("key %q is not supported here", key)
		}
	}
	return nil
}
