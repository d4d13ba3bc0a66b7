package recipe

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/test/golden"
)

const (
	schemaFile    = "../../docs/recipe.schema.json"
	referenceFile = "../../docs/recipe.md"
)

type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others      any                `json:"additionalProperties,omitempty"`
	Definitions map[string]*schema `json:"$defs,omitempty"`
}

// schemaMaker describes the types by the decoder's own rules, and with their comments.
type schemaMaker struct {
	comments    map[string]string
	definitions map[string]*schema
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

func (m schemaMaker) of(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return &schema{Type: []string{"object"}}
	case reflect.TypeFor[Mode]():
		return &schema{Type: []string{"string", "integer"}, Pattern: "^(0o)?0*[0-7]{1,4}$"}
	case reflect.TypeFor[ValueType]():
		return enum(valueTypes()...)
	case reflect.TypeFor[WorkloadScope]():
		return enum(ScopeNode, ScopeCluster)
	case reflect.TypeFor[Stage]():
		return enum(StageBuild, StageInstall)
	case reflect.TypeFor[Action]():
		return enum(actions()...)
	case reflect.TypeFor[corev1.HostPathType]():
		return enum(hostPathTypes()...)
	case reflect.TypeFor[corev1.MountPropagationMode]():
		return enum(propagationModes()...)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return m.of(t.Elem())
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Int:
		return &schema{Type: []string{"integer"}}
	case reflect.Map:
		return &schema{Type: []string{"object"}, Others: m.of(t.Elem())}
	case reflect.Slice:
		list := &schema{Type: []string{"array"}, Items: m.of(t.Elem())}
		if takesOne(t) {
			return &schema{AnyOf: []*schema{list.Items, list}}
		}
		return list
	case reflect.Struct:
		name := strings.TrimPrefix(t.Name(), "written")
		if _, begun := m.definitions[name]; !begun {
			m.definitions[name] = nil // A label rule holds label rules.
			m.definitions[name] = m.object(t)
		}
		return &schema{Ref: "#/$defs/" + name}
	default:
		return &schema{Ref: "#/$defs/Text"}
	}
}

func (m schemaMaker) object(t reflect.Type) *schema {
	object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: false}
	for _, f := range fieldsOf(t) {
		property := m.of(f.Type)
		if f.Tag.Get("recipe") == "setting" {
			property.AnyOf = append(property.AnyOf, m.of(reflect.TypeFor[map[string]string]()))
		}
		owner := t
		if len(f.Index) > 1 {
			owner = t.Field(f.Index[0]).Type
		}
		property.Description = m.comments[owner.Name()+"."+f.Name]
		object.Properties[f.key] = property
		if f.required {
			object.Required = append(object.Required, f.key)
		}
	}
	if key := shorthandKey(t); key != "" {
		return &schema{AnyOf: []*schema{object.Properties[key], object}}
	}
	return object
}

func enum[T ~string](values ...T) *schema {
	return &schema{Enum: namesOf(values, func(v T) string { return string(v) })}
}

func makeSchema(t *testing.T) *schema {
	t.Helper()
	text := &schema{Description: "Text, taken as it is written.", Type: []string{"string", "number", "boolean"}}
	m := schemaMaker{readComments(t), map[string]*schema{"Text": text}}
	root := m.object(reflect.TypeFor[writtenRecipe]())
	root.Dialect, root.Description, root.Definitions = "https://json-schema.org/draft/2020-12/schema", "A kubectl accel recipe.", m.definitions
	root.Properties["apiVersion"], root.Properties["kind"] = enum(APIVersion), enum(Kind)
	return root
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestGeneratedSchema(t *testing.T) {
	want, err := json.MarshalIndent(makeSchema(t), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden.Check(t, schemaFile, append(want, '\n'))
}

func TestSchemaAgreesWithParser(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text []byte) error {
		var document any
		if err := yaml.Unmarshal(text, &document); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(document)
	}
	builtins, _ := filepath.Glob("../../bundles/*/bundle.yaml")
	equal(t, "built-in recipes", len(builtins) > 0, true)
	for _, name := range append(builtins, "testdata/full.yaml") {
		if _, err := ParseIn(os.DirFS(filepath.Dir(name)), name, readFile(t, name)); err != nil {
			t.Fatal(err)
		}
		if err := validate(readFile(t, name)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, body := range []string{
		"imgaes: []", "images: [{base: b}]", "images: [{name: a, base: b, files: [{path: a, to: /a, mode: rwx}]}]",
		"values: [{name: v, type: float, stage: build, description: d}]", "labels: [{set: {a: b}, when: {version: {above: 1}}}]",
		"labels: [{rules: [{sett: {a: b}}]}]", "workloads: [{name: a, manifests: m, patches: [{mounts: [{name: b, host: /b, type: Dir}]}]}]",
	} {
		if _, err := Parse("bundle.yaml", []byte(header+body)); err == nil || validate([]byte(header+body)) == nil {
			t.Errorf("the parser and the schema do not both refuse %s", body)
		}
	}
}

func TestReferenceHasEveryKeyAndFact(t *testing.T) {
	root := makeSchema(t)
	names := nodeFacts()
	objects := []*schema{root}
	for _, definition := range root.Definitions {
		objects = append(append(objects, definition), definition.AnyOf...)
	}
	for _, object := range objects {
		for key := range object.Properties {
			names = append(names, key)
		}
	}
	slices.Sort(names)
	reference := string(readFile(t, referenceFile))
	for _, name := range slices.Compact(names) {
		if !strings.Contains(reference, "`"+name+"`") {
			t.Errorf("docs/recipe.md does not describe %s", name)
		}
	}
}
