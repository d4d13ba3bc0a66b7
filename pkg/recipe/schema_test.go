package recipe

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/test/yamlschema"
)

const (
	schemaFile    = "../../docs/recipe.schema.json"
	referenceFile = "../../docs/recipe.md"
)

func makeSchema(t *testing.T) *yamlschema.Schema {
	t.Helper()
	return yamlschema.Of[writtenRecipe](t, fileFormat(), map[reflect.Type]*yamlschema.Schema{
		reflect.TypeFor[Mode]():                        {Type: []string{"string", "integer"}, Pattern: "^(0o)?0*[0-7]{1,4}$"},
		reflect.TypeFor[ValueType]():                   yamlschema.Enum(valueTypes()...),
		reflect.TypeFor[WorkloadScope]():               yamlschema.Enum(ScopeNode, ScopeCluster),
		reflect.TypeFor[Stage]():                       yamlschema.Enum(StageBuild, StageInstall),
		reflect.TypeFor[Action]():                      yamlschema.Enum(actions()...),
		reflect.TypeFor[corev1.HostPathType]():         yamlschema.Enum(hostPathTypes()...),
		reflect.TypeFor[corev1.MountPropagationMode](): yamlschema.Enum(propagationModes()...),
	})
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestGeneratedSchema(t *testing.T) { makeSchema(t).Check(t, schemaFile) }

func TestSchemaAgreesWithParser(t *testing.T) {
	validate := yamlschema.Validator(t, schemaFile)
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
	names := append(nodeFacts(), makeSchema(t).Keys()...)
	slices.Sort(names)
	reference := string(readFile(t, referenceFile))
	for _, name := range slices.Compact(names) {
		if !strings.Contains(reference, "`"+name+"`") {
			t.Errorf("docs/recipe.md does not describe %s", name)
		}
	}
}
