package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// substitute fills the variables into a parsed patch, so that no value can change its shape.
// kubeletReads tells the places, by their keys, where the kubelet would expand a value again.
func substitute(patch json.RawMessage, vars recipe.Vars, values []recipe.Value, kubeletReads func(keys []string) bool) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(patch, &doc); err != nil {
		return nil, err
	}
	root := doc.Content[0]
	err := eachScalar(root, nil, func(node *yaml.Node, keys []string) (err error) {
		if node.ShortTag() != yaml.NodeTagString {
			return nil
		}
		i := slices.IndexFunc(values, func(v recipe.Value) bool { return node.Value == "${"+v.Name+"}" })
		if i >= 0 && !holdsText(keys) && values[i].Type != recipe.TypeString {
			*node = typedNode(values[i].Type, vars[values[i].Name])
			if kubeletReads(append(keys, element)) {
				for _, word := range node.Content {
					word.Value = markDollars(word.Value)
				}
			}
			return nil
		}
		if kubeletReads(keys) {
			node.Value, err = expandForKubelet(node.Value, vars)
		} else {
			node.Value, err = vars.Expand(node.Value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return toJSON(root)
}

func typedNode(kind recipe.ValueType, elements []string) yaml.Node {
	text := func(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagString, Value: s} }
	var node yaml.Node
	switch kind {
	case recipe.TypeList:
		node.Kind = yaml.SequenceNode
		for _, element := range elements {
			node.Content = append(node.Content, text(element))
		}
	case recipe.TypeMap:
		node.Kind = yaml.MappingNode
		for _, element := range elements {
			key, value, _ := strings.Cut(element, "=")
			node.Content = append(node.Content, text(key), text(value))
		}
	default: // A bool or an int has been checked, and needs no quoting.
		node.Kind, node.Value = yaml.ScalarNode, strings.Join(elements, "")
	}
	return node
}

// element stands for a list's element in a path of keys.
const element = "-"

// eachScalar visits the scalar values beneath node, with the keys that lead to each.
func eachScalar(node *yaml.Node, keys []string, visit func(node *yaml.Node, keys []string) error) error {
	if node.Kind == yaml.ScalarNode {
		return visit(node, keys)
	}
	for i, child := range node.Content {
		key := element
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			key = node.Content[i-1].Value
		}
		if err := eachScalar(child, append(keys, key), visit); err != nil {
			return err
		}
	}
	return nil
}

// holdsText reports whether Kubernetes wants a string at a place where people often write a bare number.
func holdsText(keys []string) bool {
	from := func(end int) string {
		if len(keys) < end {
			return ""
		}
		return keys[len(keys)-end]
	}
	switch from(2) {
	case "labels", "annotations", "nodeSelector", "matchLabels", "data":
		return true
	case "args", "command", "values":
		// These are lists of text. A custom resource may have a map of that name, such as a chart's values, with any types in it.
		_, notIndex := strconv.Atoi(from(1))
		return from(1) == element || notIndex == nil
	}
	return from(1) == "value" && (from(3) == "env" || from(3) == "tolerations")
}

// Limits on a patch once its aliases are resolved; real ones have some dozens of nodes.
const (
	maxPatchDepth = 64
	maxPatchBytes = 256 << 10
)

// toJSON encodes a YAML tree, keeping each string as it was written.
func toJSON(node *yaml.Node) ([]byte, error) { return toJSONWithin(node, maxPatchBytes) }

func toJSONWithin(node *yaml.Node, limit int) ([]byte, error) {
	var out bytes.Buffer
	err := writeJSON(&out, node, 0, limit)
	return out.Bytes(), err
}

func writeJSON(out *bytes.Buffer, node *yaml.Node, depth, limit int) error {
	if depth > maxPatchDepth || out.Len() > limit {
		return fmt.Errorf("line %d: it exceeds the limit of %d levels or %d bytes", node.Line, maxPatchDepth, limit)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return writeJSON(out, node.Alias, depth+1, limit)
	case yaml.ScalarNode:
		return writeScalar(out, node)
	}
	brackets := "[]"
	if node.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		switch {
		case node.Kind == yaml.MappingNode && !isKey:
			out.WriteByte(':')
		case i > 0:
			out.WriteByte(',')
		}
		if isKey {
			if child.Kind != yaml.ScalarNode || child.ShortTag() == yaml.MergeTag {
				return fmt.Errorf("line %d: a key must be plain text; write out the merged keys in full", child.Line)
			}
			if field(&yaml.Node{Kind: yaml.MappingNode, Content: node.Content[:i]}, child.Value) != nil {
				return fmt.Errorf("line %d: it has key %q twice; separate two documents with ---", child.Line, child.Value)
			}
			child = &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagString, Value: child.Value}
		}
		if err := writeJSON(out, child, depth+1, limit); err != nil {
			return err
		}
	}
	out.WriteByte(brackets[1])
	return nil
}

func writeScalar(out *bytes.Buffer, node *yaml.Node) error {
	var data []byte
	var err error
	switch node.ShortTag() {
	case yaml.NodeTagNull:
		data = []byte("null")
	case yaml.NodeTagBool:
		data, err = recode[bool](node)
	case yaml.NodeTagInt:
		data, err = recode[int64](node)
	case yaml.NodeTagFloat:
		data, err = recode[float64](node)
	default:
		data, err = json.Marshal(node.Value)
	}
	if err != nil {
		return fmt.Errorf("line %d: %q: %w", node.Line, node.Value, err)
	}
	out.Write(data)
	return nil
}

func recode[T bool | int64 | float64](node *yaml.Node) ([]byte, error) {
	var value T
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
