package recipe

import (
	"encoding/json"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// decodeJSON reads a patch. Its keys are Kubernetes' and not ours, so its scalars have YAML's own types.
func (d *decoder) decodeJSON(n *yaml.Node, v reflect.Value, path keyPath) error {
	if n.Kind != yaml.MappingNode {
		return wrongKind(n, "keys and values")
	}
	v.SetBytes(d.toJSON(n, path))
	return nil
}

func (d *decoder) toJSON(n *yaml.Node, path keyPath) json.RawMessage {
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
			object[p.key] = d.toJSON(p.value, path.key(p.key))
		}
		data, err = json.Marshal(object)
	case yaml.SequenceNode:
		list := make([]json.RawMessage, len(n.Content))
		for i, item := range n.Content {
			d.mark(path.index(i), item.Line)
			list[i] = d.toJSON(item, path.index(i))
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
			return nil, fmt.Errorf("%s is not a number that Kubernetes takes; put quotes around it if it is text", n.Value)
		}
		return data, nil
	}
	return json.Marshal(n.Value)
}
