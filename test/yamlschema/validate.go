package yamlschema

import (
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

// Validator compiles the schema in a file, and returns a function that checks a YAML document against it.
func Validator(t *testing.T, file string) func(text []byte) error {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	return func(text []byte) error {
		var document any
		if err := yaml.Unmarshal(text, &document); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(document)
	}
}
