package build

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/build/reach"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/internal/text/redact"
)

// defaultFolder is what advice calls the folder of inputs, if the user gave none.
const defaultFolder = "inputs"

// MissingError names all inputs that a build lacks, each with where it comes from and where it goes.
type MissingError struct {
	Inputs []Input

	folder string
	// notes follow the list: each host that gave no answer, and then the next step.
	notes  []string
	causes []error
}

// Unwrap returns the error of each input.
func (e *MissingError) Unwrap() []error { return e.causes }

func (e *MissingError) Error() string {
	lines := []string{fmt.Sprintf("%d inputs are missing:", len(e.Inputs))}
	if len(e.Inputs) == 1 {
		lines[0] = "1 input is missing:"
	}
	for _, input := range e.Inputs {
		lines = append(lines, "  "+text.Line(input.title()))
		for _, line := range input.details(e.folder) {
			lines = append(lines, "    "+text.Line(line))
		}
	}
	return strings.Join(append(lines, e.notes...), "\n")
}

func (in *Input) title() string {
	platforms := strings.Join(in.Platforms, ", ")
	switch in.Kind {
	case InputImage:
		return fmt.Sprintf("image %s for %s", in.Name, platforms)
	case InputPackages:
		return fmt.Sprintf("packages %s, with their dependencies, for %s on %s", in.Name, in.System, platforms)
	}
	return "file " + in.Name
}

func (in *Input) details(folder string) []string {
	var lines []string
	for _, r := range in.Repositories {
		index := "repodata"
		if len(r.Suites) > 0 {
			index = strings.Join(r.Suites, ", ")
		}
		lines = append(lines, fmt.Sprintf("from: %s (index %s; key %s)", r.URL, index, r.Key))
	}
	switch {
	case in.Source == "" && len(lines) == 0:
		lines = append(lines, "from: the recipe does not say, so you must supply it")
	case in.Kind == InputImage:
		host, _, _ := strings.Cut(in.Source, "/")
		lines = append(lines, "from: the registry "+host)
	case in.Kind == InputFile:
		lines = append(lines, "from: "+in.Source)
	}
	to := filepath.Join(folder, filepath.FromSlash(in.Path))
	if len(in.Archives) > 0 {
		to += fmt.Sprintf(", or a 'docker save' tar in %s named like %s", folder, strings.Join(in.Archives, " or "))
	}
	lines = append(lines, "to:   "+to)
	if in.Problem != "" {
		lines = append(lines, "note: "+in.Problem)
	}
	return lines
}

// advice returns the next step, given whether any of the missing inputs has a place to be fetched from.
type advice func(b *builder, fetchable bool) []string

func adviseFetch(b *builder, fetchable bool) []string {
	if !fetchable {
		return []string{"Supply each one, and then run this again with --inputs " + quoted(b.folder())}
	}
	return []string{
		"To fetch them, run this on a machine with a network:",
		"  '" + b.fetchCommand() + "'",
		"Then bring the folder here, and run this again with --inputs " + quoted(b.folder()),
	}
}

func adviseRest(*builder, bool) []string {
	return []string{"Supply each one or correct its cause, and then run this again. It keeps what it has fetched."}
}

// missing returns a [*MissingError] for the needs that have an error, or nil.
func (b *builder) missing(needs []*need, next advice) error {
	needs = slices.DeleteFunc(slices.Clone(needs), func(n *need) bool { return n.err == nil })
	if len(needs) == 0 {
		return nil
	}
	e := &MissingError{folder: b.folder()}
	e.Inputs = merged(needs, func(cause error) bool { return !errors.As(cause, new(*reach.Error)) })
	for _, n := range needs {
		e.causes = append(e.causes, n.err)
		if unreachable, ok := errors.AsType[*reach.Error](n.err); ok {
			e.notes = append(e.notes, text.Line(unreachable.Error()))
		}
	}
	slices.Sort(e.notes)
	e.notes = append(slices.Compact(e.notes), next(b, slices.ContainsFunc(needs, func(n *need) bool { return n.fetch != nil }))...)
	return e
}

func (b *builder) folder() string { return cmp.Or(b.inputs.Inputs.Name, defaultFolder) }

// fetchCommand returns the command that fetches this build's inputs, on a machine that has none of them.
func (b *builder) fetchCommand() string {
	words := []string{"kubectl accel inputs", quoted(b.source.name), "--fetch --inputs", quoted(b.folder())}
	if all, _ := choosePlatforms(b.source.Recipe, nil); !slices.Equal(all, b.recipe.Platforms) {
		words = append(words, "--platform", strings.Join(b.recipe.Platforms, ","))
	}
	for _, name := range slices.Sorted(maps.Keys(b.settings)) {
		words = append(words, "--set", quoted(name+"="+redact.URL(b.settings[name])))
	}
	return strings.Join(words, " ")
}

// quoted returns a word as it is typed into a shell.
func quoted(word string) string {
	word = text.Line(word)
	if regexp.MustCompile(`^[\w./:=,@+-]+$`).MatchString(word) {
		return word
	}
	return `"` + regexp.MustCompile("[\"$`]").ReplaceAllString(word, `\$0`) + `"`
}
