package fleet

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// rawOf returns a value as YAML. It goes by way of JSON, which has the keys' names and keeps their order.
func rawOf[T any](value *T) (strictyaml.Raw, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return strictyaml.Raw{}, err
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(textfile.JSONAsYAML(data), &doc); err != nil {
		return strictyaml.Raw{}, err
	}
	return strictyaml.Raw{Node: doc.Content[0]}, nil
}

// encode writes a file, with a comment above each bundle.
func encode(fleet *Fleet, comments []string) ([]byte, error) {
	bare := *fleet
	bare.Bundles = slices.Clone(fleet.Bundles)
	for i := range bare.Bundles {
		bare.Bundles[i].Patches, bare.Bundles[i].Objects = nil, nil
	}
	root, err := rawOf(&bare)
	if err != nil {
		return nil, err
	}
	bundles := root.Node.Content[len(root.Node.Content)-1]
	for i, node := range bundles.Content {
		node.HeadComment = comments[i]
		addParts(node, "patches", fleet.Bundles[i].Patches)
		addParts(node, "objects", fleet.Bundles[i].Objects)
	}
	restyle(root.Node, regexp.MustCompile(`^[\w/<-][\w ./@:=,<>!()+-]*$`), regexp.MustCompile(`^[!-~][ -~\n]*\n$`))
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root.Node); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

func addParts(bundle *yaml.Node, key string, parts []strictyaml.Raw) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, part := range parts {
		list.Content = append(list.Content, part.Node)
	}
	if len(parts) > 0 {
		bundle.Content = append(bundle.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, list)
	}
}

// restyle turns JSON's style into the one that people write. A text loses its quotes only if it has one of the two
// simple shapes, and the library puts them back where it would read another type. Older readers take more words for booleans.
func restyle(node *yaml.Node, word, lines *regexp.Regexp) {
	_, notBool := strictyaml.ParseBool(node.Value)
	switch {
	case node.Kind != yaml.ScalarNode:
		node.Style = 0
	case word.MatchString(node.Value) && notBool != nil && !slices.Contains([]string{"<<", "y", "Y", "n", "N"}, node.Value):
		node.Style = 0
	case lines.MatchString(node.Value) && !strings.HasSuffix(node.Value, "\n\n"):
		node.Style = yaml.LiteralStyle
	}
	for _, child := range node.Content {
		restyle(child, word, lines)
	}
}
