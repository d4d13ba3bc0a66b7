package render

import (
	"bytes"
	"encoding/json"
	"fmt"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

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
	if node.Kind == yaml.ScalarNode {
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
				return fmt.Errorf("line %d: a key must be plain text, and << must name a mapping", child.Line)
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
