package fleet

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

// confidentialPatches returns a test for the patches that change a Secret, or that seem to hold a credential.
func confidentialPatches(rev *record.Revision) func(*record.Patch) bool {
	renderer, err := render.New(rev)
	suspicion := redact.NewSuspicion()
	return func(patch *record.Patch) bool {
		var body yaml.Node
		return err != nil || renderer.PatchesSecret(patch) || yaml.Unmarshal(patch.Body, &body) != nil || holdsCredential(suspicion, "", &body)
	}
}

// holdsCredential looks at each text under the name that it goes by: its key, or for a value the name or the path beside it.
func holdsCredential(s *redact.Suspicion, name string, node *yaml.Node) bool {
	switch node.Kind {
	case yaml.ScalarNode:
		return node.ShortTag() == "!!str" && s.Holds(name, node.Value)
	case yaml.MappingNode:
		pairs := slices.Collect(slices.Chunk(node.Content, 2))
		has := func(key string) int {
			return slices.IndexFunc(pairs, func(pair []*yaml.Node) bool { return pair[0].Value == key })
		}
		// A template or a policy may have a Secret inside it.
		if kind := has("kind"); kind >= 0 && pairs[kind][1].Value == "Secret" && max(has("data"), has("stringData")) >= 0 {
			return true
		}
		label := slices.IndexFunc(pairs, func(pair []*yaml.Node) bool { return pair[0].Value == "name" || pair[0].Value == "path" })
		return slices.ContainsFunc(pairs, func(pair []*yaml.Node) bool {
			if pair[0].Value == "value" && label >= 0 {
				return holdsCredential(s, pairs[label][1].Value, pair[1])
			}
			return holdsCredential(s, pair[0].Value, pair[1])
		})
	default:
		// In a list of arguments, a flag's value may be the next entry.
		previous := name
		return slices.ContainsFunc(node.Content, func(item *yaml.Node) bool {
			holds := holdsCredential(s, previous, item)
			previous = name
			if strings.HasPrefix(item.Value, "-") && !strings.Contains(item.Value, "=") {
				previous = item.Value
			}
			return holds
		})
	}
}
