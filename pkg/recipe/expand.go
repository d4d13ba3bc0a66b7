package recipe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// Limits on what variables expand to.
const (
	// maxExpansion bounds all that is put into one text, and all that values put into a recipe.
	maxExpansion = 4 << 20
	maxElements  = 10_000
)

// sizeOf is the length of a variable's elements, with a comma for each.
func sizeOf(elements []string) int {
	size := len(elements)
	for _, element := range elements {
		size += len(element)
	}
	return size
}

// expansion adds up what values put into a recipe, wherever it names them.
type expansion struct {
	uses  map[string]int
	total int
}

func newExpansion(r *Recipe) (*expansion, error) {
	text, err := json.Marshal(r)
	e := &expansion{uses: map[string]int{}}
	for rest := range bytes.SplitSeq(text, []byte("${")) {
		if name, _, closed := bytes.Cut(rest, []byte("}")); closed {
			e.uses[string(name)]++
		}
	}
	return e, err
}

func (e *expansion) add(name string, elements []string) error {
	if len(elements) > maxElements {
		return fmt.Errorf("it has more than the limit of %d elements; shorten it", maxElements)
	}
	e.total += sizeOf(elements) * (1 + e.uses[name])
	if e.total > maxExpansion {
		return fmt.Errorf("when they are substituted throughout the recipe, the values exceed the limit of %d MiB; shorten this one, "+
			"or use it less often",
			maxExpansion>>20)
	}
	return nil
}

// Expand replaces each ${name} in text with the variable's elements, joined by
// commas. $${ stands for a literal ${. What is put in is never expanded again.
// A fact that is absent is empty; an unknown bare name is an error.
func (v Vars) Expand(text string) (string, error) {
	added := 0
	return substitute(text, func(name string) (string, error) {
		elements, ok := v[name]
		if !ok && !isFact(name) {
			known := slices.DeleteFunc(slices.Collect(maps.Keys(v)), isFact)
			return "", fmt.Errorf("unknown variable ${%s}; %s", name, suggest.Hint(name, known))
		}
		added += sizeOf(elements)
		if added > maxExpansion {
			return "", fmt.Errorf("with ${%s} substituted, the text exceeds the limit of %d MiB; shorten it, or use it less often",
				name, maxExpansion>>20)
		}
		return strings.Join(elements, ","), nil
	})
}

// ExpandList expands each of texts. One that is only ${name} gives all of the
// variable's elements, which may be none.
func (v Vars) ExpandList(texts []string) ([]string, error) {
	var list []string
	for _, text := range texts {
		expanded, err := v.Expand(text)
		if err != nil {
			return nil, err
		}
		if names := references(text); len(names) == 1 && text == "${"+names[0]+"}" {
			list = append(list, v[names[0]]...)
		} else {
			list = append(list, expanded)
		}
	}
	return list, nil
}

func substitute(text string, lookup func(name string) (string, error)) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = rest
			continue
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || name == "" {
			return "", fmt.Errorf("%q lacks a name and its closing }; write $${ for a literal ${", "${"+rest)
		}
		value, err := lookup(name)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		text = after
	}
}

// references lists the variables that text names, up to its first mistake.
func references(text string) []string {
	var names []string
	_, _ = substitute(text, func(name string) (string, error) {
		names = append(names, name)
		return "", nil
	})
	return names
}

// escape returns the text that expands to literal.
func escape(literal string) string { return strings.ReplaceAll(literal, "${", "$${") }

func isFact(name string) bool { return strings.Contains(name, ".") }
