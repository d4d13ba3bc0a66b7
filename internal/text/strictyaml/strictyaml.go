// Package strictyaml reads the YAML files that people write for us into structs. It takes scalars as they are written,
// refuses unknown keys, and reports each mistake with its line and its key.
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
)

// Format describes one kind of file.
type Format struct {
	// Noun is what messages call such a file, and Start tells how to get a first one.
	Noun, Start string
	// APIVersion and Kind are its header.
	APIVersion, Kind string
	// MaxSize is in bytes.
	MaxSize int
	// Shorthand holds, by struct, the key that a scalar or a list stands for when it is written in the struct's place.
	Shorthand map[reflect.Type]string
	// Singles are the lists that may be written as their only element, as every list of text may.
	Singles []reflect.Type
}

// Setting is a text with commas that a file may also write as a list, or as a mapping that stands for k=v,k=v.
type Setting string

// Raw is a part of a file that another reader takes. It has no aliases left.
type Raw struct{ Node *yaml.Node }

// Field is a key of a struct.
type Field struct {
	reflect.StructField
	Key      string
	Required bool
}

// TakesPairs reports whether the field is a list of k=v that may be written as a mapping.
func (f Field) TakesPairs() bool { return f.Tag.Get("recipe") == "setting" }

// Fields reads a struct's keys from its json tags. A key without omitempty is required.
// The keys of an embedded struct count too, unless the outer struct has a field of the same name.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key != "" && key != "-" {
			fields = append(fields, Field{f, key, options == ""})
		}
	}
	return fields
}

// TakesOne reports whether a list of type t may be written as its only element.
func (f *Format) TakesOne(t reflect.Type) bool {
	return t.Elem().Kind() == reflect.String || slices.Contains(f.Singles, t)
}

// Decode fills a struct from a file. It returns an error if the file is not of the format at all.
// Other mistakes are in the decoder, which takes those of the caller's own checks too.
func Decode[T any](f *Format, name string, data []byte, into *T) (*Decoder, error) {
	if len(data) > f.MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes for a %s", name, f.MaxSize, f.Noun)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	root, err := f.readDocument(text)
	if err != nil {
		return nil, textfile.YAMLError(name, text, err)
	}
	d := &Decoder{Mistakes: &Mistakes{file: name, places: map[Path]place{"": {name, root.Line}}}, format: f}
	f.checkHeader(root, d.Mistakes)
	if !d.None() {
		return nil, d.Err()
	}
	d.decode(root, reflect.ValueOf(into).Elem(), "")
	return d, nil
}

// Include adds to a struct's lists of entries those of another file, which has no other keys. It returns an error if that is not YAML.
func Include[T any](d *Decoder, name string, text []byte, into *T) error {
	root, err := d.format.readDocument(text)
	if err != nil {
		return textfile.YAMLError(name, text, err)
	}
	defer func(main string) { d.file = main }(d.file)
	d.file = name
	if root.Kind != yaml.MappingNode {
		d.add(root.Line, "", wrongKind(root, "keys and values"))
		return nil
	}
	lists := slices.DeleteFunc(Fields(reflect.TypeFor[T]()), func(f Field) bool {
		return f.Type.Kind() != reflect.Slice || f.Type.Elem().Kind() != reflect.Struct
	})
	var keys []string
	for _, f := range lists {
		keys = append(keys, f.Key)
	}
	for _, p := range d.pairs(root, "") {
		i := slices.Index(keys, p.key)
		switch {
		case i < 0:
			d.At(Path(p.key), fmt.Errorf("an included file cannot have this key; %s", suggest.Hint(p.key, keys)))
		case !isNull(p.value):
			d.decode(p.value, reflect.ValueOf(into).Elem().FieldByIndex(lists[i].Index), Path(p.key))
		}
	}
	return nil
}

// readDocument returns the one YAML document in text that is not empty.
func (f *Format) readDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for dec := textfile.NewDecoder(text); ; {
		var doc yaml.Node
		err := dec.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("line 1: the file is empty; %s", f.Start)
		case errors.Is(err, io.EOF):
			return root, textfile.CheckYAML(text, root)
		case err != nil:
			return nil, err
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a %s is one YAML document; move this one to a file of its own", doc.Content[0].Line, f.Noun)
		default:
			root = doc.Content[0]
		}
	}
}

// checkHeader runs first, so that another kind of file gets one error and not one for each of its keys.
func (f *Format) checkHeader(root *yaml.Node, found *Mistakes) {
	if root.Kind != yaml.MappingNode {
		found.add(root.Line, "", fmt.Errorf("this is not a %s, which starts with apiVersion: %s and kind: %s", f.Noun, f.APIVersion, f.Kind))
		return
	}
	want := map[string]string{"apiVersion": f.APIVersion, "kind": f.Kind}
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := pair[0], pair[1]
		if want, ok := want[key.Value]; ok && value.Value != want {
			found.add(key.Line, Path(key.Value), fmt.Errorf("this version of kubectl accel reads %s, not %q", want, value.Value))
			return
		}
	}
}
