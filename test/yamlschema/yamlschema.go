// Package yamlschema makes the JSON Schema of a file that package strictyaml reads.
package yamlschema

import (
	"encoding"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/test/golden"
)

// Schema is a JSON Schema, or a part of one.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others      any                `json:"additionalProperties,omitempty"`
	Definitions map[string]*Schema `json:"$defs,omitempty"`
}

// maker describes the types by the decoder's own rules, and with their comments.
type maker struct {
	format      *strictyaml.Format
	special     map[reflect.Type]*Schema
	comments    map[string]string
	definitions map[string]*Schema
}

func readComments(t *testing.T) map[string]string {
	t.Helper()
	files, _ := filepath.Glob("*.go")
	comments := map[string]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if !ok {
				continue
			}
			if fields, ok := spec.Type.(*ast.StructType); ok {
				for _, f := range fields.Fields.List {
					for _, name := range f.Names {
						comments[spec.Name.Name+"."+name.Name] = strings.Join(strings.Fields(f.Doc.Text()), " ")
					}
				}
			}
		}
	}
	return comments
}

func (m maker) of(t reflect.Type) *Schema {
	if special := m.special[t]; special != nil {
		return new(*special)
	}
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return &Schema{Type: []string{"object"}}
	case reflect.TypeFor[strictyaml.Setting]():
		return &Schema{AnyOf: append(m.of(reflect.TypeFor[[]string]()).AnyOf, m.of(reflect.TypeFor[map[string]string]()))}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return m.of(t.Elem())
	case reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case reflect.Int, reflect.Int64:
		return &Schema{Type: []string{"integer"}}
	case reflect.Map:
		return &Schema{Type: []string{"object"}, Others: m.of(t.Elem())}
	case reflect.Slice:
		list := &Schema{Type: []string{"array"}, Items: m.of(t.Elem())}
		if m.format.TakesOne(t) {
			return &Schema{AnyOf: []*Schema{list.Items, list}}
		}
		return list
	case reflect.Struct:
		name := strings.TrimPrefix(t.Name(), "written")
		if _, begun := m.definitions[name]; !begun {
			m.definitions[name] = nil // A label rule holds label rules.
			m.definitions[name] = m.object(t)
		}
		return &Schema{Ref: "#/$defs/" + name}
	default:
		return &Schema{Ref: "#/$defs/Text"}
	}
}

func (m maker) object(t reflect.Type) *Schema {
	object := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, Others: false}
	for _, f := range strictyaml.Fields(t) {
		property := m.of(f.Type)
		if f.TakesPairs() {
			property.AnyOf = append(property.AnyOf, m.of(reflect.TypeFor[map[string]string]()))
		}
		owner := t
		if len(f.Index) > 1 {
			owner = t.Field(f.Index[0]).Type
		}
		property.Description = m.comments[owner.Name()+"."+f.Name]
		object.Properties[f.Key] = property
		if f.Required {
			object.Required = append(object.Required, f.Key)
		}
	}
	if key := m.format.Shorthand[t]; key != "" {
		return &Schema{AnyOf: []*Schema{object.Properties[key], object}}
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return &Schema{AnyOf: []*Schema{{Type: []string{"string"}}, object}}
	}
	return object
}

// Enum returns the schema of one of the values.
func Enum[T ~string](values ...T) *Schema {
	enum := new(Schema)
	for _, value := range values {
		enum.Enum = append(enum.Enum, string(value))
	}
	return enum
}

// Of describes the files that are read into a T of the test's own package. special holds the types that have rules of their own.
func Of[T any](t *testing.T, format *strictyaml.Format, special map[reflect.Type]*Schema) *Schema {
	t.Helper()
	text := &Schema{Description: "Text, taken as it is written.", Type: []string{"string", "number", "boolean"}}
	m := maker{format, special, readComments(t), map[string]*Schema{"Text": text}}
	root := m.object(reflect.TypeFor[T]())
	root.Dialect, root.Definitions = "https://json-schema.org/draft/2020-12/schema", m.definitions
	root.Description = "A kubectl accel " + format.Noun + "."
	root.Properties["apiVersion"], root.Properties["kind"] = Enum(format.APIVersion), Enum(format.Kind)
	return root
}

// Check holds the schema against its published file.
func (s *Schema) Check(t *testing.T, file string) {
	t.Helper()
	want, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden.Check(t, file, append(want, '\n'))
}

// Keys lists the keys of all its mappings.
func (s *Schema) Keys() []string {
	objects := []*Schema{s}
	for _, definition := range s.Definitions {
		objects = append(append(objects, definition), definition.AnyOf...)
	}
	var keys []string
	for _, object := range objects {
		for key := range object.Properties {
			keys = append(keys, key)
		}
	}
	return keys
}
