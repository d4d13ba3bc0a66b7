package strictyaml

import (
	"encoding/json"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// decodeJSON reads a patch. Its keys are Kubernetes' and not ours, so its scalars have YAML's own types.
func (d *Decoder) decodeJSON(n *yaml.Node, v reflect.Value, path Path) error {
	if n.Kind != yaml.MappingNode {
		return wrongKind(n, "keys and values")
	}
	v.SetBytes(d.toJSON(n, path))
	return nil
}

func (d *Decoder) toJSON(n *yaml.Node, path Path) json.RawMessage {
	n = d.enter(n, path)
	if n == nil {
		return nil
	}
	defer d.leave()
	var data json.RawMessage
	var err error
	switch n.Kind {
	case yaml.MappingNode:
		object := map[string]json.RawMessage{}
		for _, p := range d.pairs(n, path) {
			object[p.key] = d.toJSON(p.value, path.Key(p.key))
		}
		data, err = json.Marshal(object)
	case yaml.SequenceNode:
		list := make([]json.RawMessage, len(n.Content))
		for i, item := range n.Content {
			d.mark(path.Index(i), item.Line)
			list[i] = d.toJSON(item, path.Index(i))
		}
		data, err = json.Marshal(list)
	default:
		data, err = scalarToJSON(n)
	}
	if err != nil {
		d.add(n.Line, path, err)
	}
	return data
}

func scalarToJSON(n *yaml.Node) (json.RawMessage, error) {
	switch n.ShortTag() {
	case "!!null":
		return json.RawMessage("null"), nil
	case "!!bool", "!!int", "!!float":
		var value any
		if err := n.Decode(&value); err != nil {
			return nil, err
		}
		data, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("%s is not a number that Kubernetes accepts; put quotes around it if it is text", n.Value)
		}
		return data, nil
	}
	return json.Marshal(n.Value)
}

// expand returns a copy of n with its aliases and << keys written out, and with no comments.
func (d *Decoder) expand(n *yaml.Node, path Path) *yaml.Node {
	n = d.enter(n, path)
	if n == nil {
		return nil
	}
	defer d.leave()
	out := &yaml.Node{Kind: n.Kind, Tag: n.ShortTag(), Value: n.Value}
	switch {
	case n.Kind == yaml.MappingNode:
		for _, p := range d.pairs(n, path) {
			key := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: p.key, Style: yaml.DoubleQuotedStyle}
			out.Content = append(out.Content, key, d.expand(p.value, path.Key(p.key)))
		}
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			out.Content = append(out.Content, d.expand(item, path.Index(i)))
		}
	case out.Tag == "!!str":
		out.Style = yaml.DoubleQuotedStyle // It is the one style in which the library writes any text without loss.
	}
	return out
}
