package textfile

import (
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// Limits on YAML with its aliases expanded. They leave room for several MiB of CRDs.
const (
	maxNodes = 500_000
	maxBytes = 16 << 20
	maxDepth = 200
	// The library compares each key of a mapping with every other.
	maxKeys = 10_000
)

// Budget bounds what a set of YAML files comes to with its aliases expanded. Its zero value is ready for use.
type Budget struct{ nodes, bytes int }

// Documents parses text, and returns the root of each document that is not
// empty. It expands nothing, and refuses what would exceed the limits if it were.
func (b *Budget) Documents(name string, text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := NewDecoder(text); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, YAMLError(name, text, err)
		}
		root := document.Content[0]
		if err := b.charge(root, 0); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, root.Line, err)
		}
		if root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}

func (b *Budget) charge(node *yaml.Node, depth int) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	b.nodes++
	b.bytes += len(node.Value) + len(node.Tag) + depth // written out, each level indents
	switch {
	case depth > maxDepth:
		return fmt.Errorf("it is nested deeper than the limit of %d levels, or an alias contains itself; write it with fewer levels", maxDepth)
	case b.nodes > maxNodes || b.bytes > maxBytes:
		return fmt.Errorf("with its aliases expanded, the YAML read so far exceeds the limit of %d nodes or %d MiB; "+
			"use fewer aliases or smaller files", maxNodes, maxBytes>>20)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys:
		return fmt.Errorf("the mapping on line %d has more than the limit of %d keys; split it", node.Line, maxKeys)
	}
	for _, child := range node.Content {
		if err := b.charge(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
