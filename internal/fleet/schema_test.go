package fleet

import (
	"os"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/test/yamlschema"
)

const schemaFile = "../../docs/fleet.schema.json"

func makeSchema(t *testing.T) *yamlschema.Schema {
	t.Helper()
	return yamlschema.Of[Fleet](t, fileFormat(), map[reflect.Type]*yamlschema.Schema{
		reflect.TypeFor[strictyaml.Raw]():            {Type: []string{"string", "object"}},
		reflect.TypeFor[corev1.TaintEffect]():        yamlschema.Enum(effects()...),
		reflect.TypeFor[corev1.TolerationOperator](): yamlschema.Enum(corev1.TolerationOpEqual, corev1.TolerationOpExists),
	})
}

func readFile(t testing.TB, name string) []byte {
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
	for text, good := range map[string]bool{
		string(readFile(t, "testdata/fleet.yaml")):                       true,
		header + "bundles: [amd]":                                        true,
		header:                                                           false,
		header + "bundles: [{key: cosign.pub}]":                          false,
		header + "bundles: [{source: amd, value: {}}]":                   false,
		header + "bundles: [{source: amd, pools: [{name: a}]}]":          false,
		header + "bundles: [{source: amd, tolerations: [{effect: No}]}]": false,
		header + "bundles: [{source: amd, resources: {a: {limit: {}}}}]": false,
	} {
		_, parseErr := Parse("fleet.yaml", "testdata", []byte(text))
		if schemaErr := validate([]byte(text)); (parseErr == nil) != good || (schemaErr == nil) != good {
			t.Errorf("%s\nthe parser says %v, and the schema %v", text, parseErr, schemaErr)
		}
	}
}

func TestManualHasEveryKey(t *testing.T) {
	manual := string(readFile(t, "../../docs/fleet.md"))
	for _, key := range makeSchema(t).Keys() {
		if !strings.Contains(manual, "`"+key+"`") {
			t.Errorf("docs/fleet.md does not describe %s", key)
		}
	}
}
