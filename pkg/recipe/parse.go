package recipe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// MaxSize is the size in bytes of the largest recipe that [Parse] accepts.
const MaxSize = 1 << 20

// A recipe's first mistakes are reported, and the search for more ends at maxMistakes.
const (
	maxReported = 10
	maxMistakes = 1000
)

// Parse reads and checks a recipe. Each line of its error reports one mistake,
// as "name:line: key: cause". Scalars are taken as they are written, so
// version: 1.10 is "1.10" and mode: 0550 is octal.
func Parse(name string, data []byte) (*Recipe, error) { return ParseIn(nil, name, data) }

// ParseIn is [Parse] for a recipe that may include files from its folder, beside.
func ParseIn(beside fs.FS, name string, data []byte) (*Recipe, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes for a recipe", name, MaxSize)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	root, err := readDocument(text)
	if err != nil {
		return nil, textfile.YAMLError(name, text, err)
	}

	found := &mistakes{file: name, places: map[keyPath]place{"": {name, root.Line}}}
	var r writtenRecipe
	checkHeader(root, found)
	if found.none() {
		d := &decoder{mistakes: found}
		d.decode(root, reflect.ValueOf(&r).Elem(), "")
		d.include(&r, beside)
	}
	if found.none() {
		check(&r, found)
	}
	if !found.none() {
		return nil, found.err()
	}
	return &r.Recipe, nil
}

// readDocument returns the one YAML document in text that is not empty.
func readDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		err := dec.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("line 1: the file is empty; 'kubectl accel init' writes a recipe to start from")
		case errors.Is(err, io.EOF):
			return root, textfile.CheckYAML(text, root)
		case err != nil:
			return nil, err
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a recipe is one YAML document; move this one to a file of its own", doc.Content[0].Line)
		default:
			root = doc.Content[0]
		}
	}
}

// checkHeader runs first, so that another kind of file gets one error and not one for each of its keys.
func checkHeader(root *yaml.Node, found *mistakes) {
	if root.Kind != yaml.MappingNode {
		found.add(root.Line, "", fmt.Errorf("this is not a recipe, which starts with apiVersion: %s and kind: %s", APIVersion, Kind))
		return
	}
	want := map[string]string{"apiVersion": APIVersion, "kind": Kind}
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := pair[0], pair[1]
		if want, ok := want[key.Value]; ok && value.Value != want {
			found.add(key.Line, keyPath(key.Value), fmt.Errorf("this plugin reads %s, not %q", want, value.Value))
			return
		}
	}
}

// keyPath locates a part of a recipe, as in images[0].files[2].mode.
type keyPath string

func (p keyPath) key(name string) keyPath {
	if p == "" || name == "" {
		return p + keyPath(name)
	}
	return p + "." + keyPath(name)
}

func (p keyPath) index(i int) keyPath { return p + keyPath("["+strconv.Itoa(i)+"]") }

// place is a line of the recipe, or of a file that it includes.
type place struct {
	file string
	line int
}

type mistake struct {
	place
	path keyPath
	err  error
}

// mistakes collects what is wrong with a recipe, and knows the line of each key.
type mistakes struct {
	// file is the one that is being read.
	file   string
	places map[keyPath]place
	list   []mistake
}

// mark notes the line of a key.
func (m *mistakes) mark(path keyPath, line int) { m.places[path] = place{m.file, line} }

func (m *mistakes) none() bool { return len(m.list) == 0 }

func (m *mistakes) full() bool { return len(m.list) >= maxMistakes }

func (m *mistakes) add(line int, path keyPath, err error) {
	m.list = append(m.list, mistake{place{m.file, line}, path, err})
}

// at reports err at path, or at the nearest enclosing key that the file has.
func (m *mistakes) at(path keyPath, err error) {
	known := path
	for known != "" && m.places[known].line == 0 {
		known = known[:max(strings.LastIndexAny(string(known), ".["), 0)]
	}
	m.list = append(m.list, mistake{m.places[known], path, err})
}

func (m *mistakes) err() error {
	slices.SortStableFunc(m.list, func(a, b mistake) int { return cmp.Or(cmp.Compare(a.file, b.file), a.line-b.line) })
	var errs []error
	for _, one := range m.list[:min(len(m.list), maxReported)] {
		if one.path != "" {
			one.err = fmt.Errorf("%s: %w", one.path, one.err)
		}
		errs = append(errs, fmt.Errorf("%s:%d: %w", one.file, one.line, one.err))
	}
	if more := len(m.list) - maxReported; more > 0 {
		errs = append(errs, fmt.Errorf("%s: and %d more", m.file, more))
	}
	return errors.Join(errs...)
}
