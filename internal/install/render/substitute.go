package render

import (
	"encoding/json"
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
