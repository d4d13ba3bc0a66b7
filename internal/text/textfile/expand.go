package textfile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Expanded is [Budget.Documents] for a reader that walks or edits the nodes. It refuses lost and mistyped characters,
// and writes out aliases and << keys, so that no node has two places.
func (b *Budget) Expanded(name string, text []byte) ([]*yaml.Node, error) {
	roots, err := b.Documents(name, text)
	if err != nil {
		return nil, err
	}
	if err := CheckYAML(text, roots...); err != nil {
		return nil, YAMLError(name, text, err)
	}
	if err := CheckScalars(name, roots...); err != nil {
		return nil, err
	}
	for i, root := range roots {
		roots[i] = expand(root)
	}
	return roots, nil
}

// expand returns a copy. kyaml's DeAnchor would drop a key that is the text "<<".
func expand(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	out := *node
	out.Anchor, out.Content = "", nil
	for _, child := range node.Content {
		out.Content = append(out.Content, expand(child))
	}
	if out.Kind == yaml.MappingNode {
		out.Content = merge(out.Content)
	}
	return &out
}

// merge replaces the << keys among a mapping's keys and values. Its own keys win, and then the earlier ones.
// A << key that names anything but mappings stays, for the reader to refuse.
func merge(content []*yaml.Node) []*yaml.Node {
	var own, offered []*yaml.Node
	taken := map[string]bool{}
	for pair := range slices.Chunk(content, 2) {
		sources := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		if pair[0].ShortTag() != "!!merge" || slices.ContainsFunc(sources, func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }) {
			own, taken[pair[0].Value] = append(own, pair...), true
			continue
		}
		for _, source := range sources {
			offered = append(offered, source.Content...)
		}
	}
	for pair := range slices.Chunk(offered, 2) {
		if !taken[pair[0].Value] {
			own, taken[pair[0].Value] = append(own, pair...), true
		}
	}
	return own
}
