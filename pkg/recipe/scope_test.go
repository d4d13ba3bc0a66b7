package recipe

import (
	"maps"
	"regexp"
	"slices"
	"testing"
)

// A recipe cannot name a fact that is not listed, and the agent is too small to import the list.
func TestListedFactsAreThoseOfTheProbes(t *testing.T) {
	for probe, listed := range probeFacts() {
		reported := map[string]bool{}
		source := readFile(t, "../../internal/agent/probe/"+probe+".go")
		for _, match := range regexp.MustCompile(`(?:"`+probe+`\.|counts\[")(\w+)"`).FindAllSubmatch(source, -1) {
			reported[string(match[1])] = true
		}
		equal(t, "probeFacts of "+probe, slices.Sorted(slices.Values(listed)), slices.Sorted(maps.Keys(reported)))
	}
}
