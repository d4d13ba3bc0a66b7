package manifests

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
	"github.com/kubectl-accel/kubectl-accel/internal/build/inputs"
)

func TestTheLastLineBreakMakesNoDifference(t *testing.T) {
	const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: |\n    one"
	for _, ending := range []string{"", "\n", "\r\n\r\n"} {
		files := fstest.MapFS{
			"m/a.yaml":             {Data: []byte(object + ending)},
			"m/kustomization.yaml": {Data: []byte("resources: [a.yaml]")},
		}
		for _, name := range []string{"m/a.yaml", "m"} {
			objects, err := (&Loader{Folder: inputs.Folder{FS: files}}).Load(t.Context(), name)
			buildtest.Must(t, err)
			text, err := Encode(objects)
			buildtest.Must(t, err)
			if !strings.Contains(string(text), "a: |\n    one\n") {
				t.Errorf("%s, which ends in %q, gives\n%s", name, ending, text)
			}
		}
	}
}
