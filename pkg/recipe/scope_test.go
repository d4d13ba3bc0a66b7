package recipe

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
)

// A recipe cannot name a fact that is not listed, and the agent is too small to import the list.
func TestListedFactsAreThoseOfTheProbes(t *testing.T) {
	for probe, listed := range probeFacts() {
		reported := map[string]bool{}
		source := readFile(t, "../../internal/agent/probe/"+probe+".go")
		for _, match := range regexp.MustCompile(`(?:"`+probe+`\.|counts\["|facts\[")(\w+)"`).FindAllSubmatch(source, -1) {
			reported[string(match[1])] = true
		}
		equal(t, "probeFacts of "+probe, slices.Sorted(slices.Values(listed)), slices.Sorted(maps.Keys(reported)))
	}
}

// A field without the tag takes its parent's scope. That is right only in a struct whose fields all see the same variables.
func TestNoFieldForgetsItsScope(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(part reflect.Type) {
		for part.Kind() == reflect.Pointer || part.Kind() == reflect.Slice || part.Kind() == reflect.Map {
			part = part.Elem()
		}
		if part.Kind() != reflect.Struct || seen[part] {
			return
		}
		seen[part] = true
		fields := strictyaml.Fields(part)
		mixed := slices.ContainsFunc(fields, func(f strictyaml.Field) bool { return f.Tag.Get("scope") != "" })
		for _, f := range fields {
			_, known := scopes()[f.Tag.Get("scope")]
			holdsText := f.Type.Kind() != reflect.Bool && f.Type.Kind() != reflect.Int
			if mixed && holdsText && !known && f.Tag.Get("scope") != "literal" {
				t.Errorf("%s.%s needs a scope tag: literal, or one of %v", part.Name(), f.Name, slices.Sorted(maps.Keys(scopes())))
			}
			visit(f.Type)
		}
	}
	visit(reflect.TypeFor[writtenRecipe]())
}
