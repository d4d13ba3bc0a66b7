package render

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/textfile"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// asKubelet expands text by the rules that the API gives for a container's args, with A as the only variable.
func asKubelet(text string) string {
	var out strings.Builder
	for text != "" {
		end := strings.IndexByte(text, ')')
		read, written := text[:1], text[:1]
		switch {
		case strings.HasPrefix(text, "$$"):
			read = "$$"
		case strings.HasPrefix(text, "$(A)"):
			read, written = "$(A)", "<a>"
		case strings.HasPrefix(text, "$(") && end > 0:
			read, written = text[:end+1], text[:end+1]
		}
		out.WriteString(written)
		text = text[len(read):]
	}
	return out.String()
}

func TestValuesReachTheContainerAsGiven(t *testing.T) {
	rev := testRevision(recipe.Patch{
		Args: []string{"-text=${text}$(A)"},
		Merge: json.RawMessage(`{"metadata": {"annotations": {"a": "${text}"}}, "spec": {"template": {"spec": {
			"initContainers": [{"name": "init", "env": [{"name": "A"}], "args": "${list}", "command": ["${text}${text}"]}],
			"containers": [{"name": "main", "env": [{"name": "A"}, {"name": "B", "value": "${text}"}],
				"livenessProbe": {"exec": {"command": ["${text}"]}}}]}}}}`),
	})
	rev.Content.Recipe.Values = append(rev.Content.Recipe.Values, recipe.Value{Name: "list", Type: recipe.TypeList})
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"$", "$", "(", ")", "A", "$(A)", "$(Z)", "x"}
	for range 300 {
		text := ""
		for range 1 + random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		set, pod := mustRender(t, rev, Target{Vars: recipe.Vars{"text": {text}, "list": {text}}})
		main, first := pod.Containers[0], pod.InitContainers[0]
		for _, place := range []struct{ rendered, plain, want string }{
			{main.Args[3], "-text=" + text + "$(A)", "-text=" + text + "<a>"},
			{main.Env[1].Value, text, text},
			{main.LivenessProbe.Exec.Command[0], text, text},
			{first.Args[0], text, text},
			{first.Command[0], text + text, text + text},
		} {
			if got := asKubelet(place.rendered); got != place.want {
				t.Fatalf("%q is rendered as %q, which arrives as %q; want %q", text, place.rendered, got, place.want)
			}
			if asKubelet(place.plain) == place.want && place.rendered != place.plain {
				t.Fatalf("%q arrives whole as it is, but is rendered as %q, which restarts the pod", place.plain, place.rendered)
			}
		}
		if got := set.Object.Annotations["a"]; got != text {
			t.Fatalf("%q became %q in an annotation", text, got)
		}
	}
}

func TestValuesAreKeptFromVariablesThatComeFromElsewhere(t *testing.T) {
	for _, tc := range []struct{ name, text, patch string }{
		{"a Service", "$(KUBERNETES_SERVICE_HOST)", `{"name": "main"}`},
		{"the user's patch", "$(LATE)", `{"name": "main", "env": [{"name": "LATE"}]}`},
		{"envFrom", "$(ANY)", `{"name": "main", "envFrom": [{"configMapRef": {"name": "a"}}]}`},
	} {
		rev := testRevision(recipe.Patch{Kind: "Deployment", Args: []string{"-a=${text}"}})
		rev.Settings.Overrides.Patches = []record.Patch{{Body: []byte(`{"spec": {"template": {"spec": {"containers": [` + tc.patch + `]}}}}`)}}
		r, err := New(rev)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := r.Shared(&rev.Content.Recipe.Workloads[0], recipe.Vars{"text": {tc.text}})
		if err != nil {
			t.Fatal(err)
		}
		if pod, err := PodSpec(objects[0]); err != nil || pod.Containers[0].Args[0] != "-a=$"+tc.text {
			t.Errorf("%s: got %v, %v", tc.name, pod, err)
		}
	}
}

func TestPatchesThatExpandOrAreMisreadAreRefused(t *testing.T) {
	const target = "- target: {kind: DaemonSet}\n  patch: "
	var copies strings.Builder
	for i := range 18 {
		fmt.Fprintf(&copies, "{op: copy, from: /spec, path: /spec/a%d}, ", i)
	}
	for text, want := range map[string]string{
		target + "[" + copies.String() + "]": "makes the object larger than the limit of 4 MiB",
		target + "{a: &a " + strings.Repeat("x", 200_000) + "}\n" + strings.Repeat(target+"{a: *a}\n", 30): "exceed the limit of 4 MiB",
		target + "|\n    a: b\n    ---\n    c: d\n":                                                        "more than one document",
		target + "{metadata: {annotations: {a: 'b # caf\xe9'}}}":                                           "f:2: the text is not valid UTF-8",
	} {
		rev := testRevision()
		data, err := textfile.Decode([]byte(text))
		if err == nil {
			rev.Settings.Overrides.Patches, err = ParsePatches("f", data)
		}
		if err == nil {
			_, err = renderOne(rev, Target{})
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.300v, want %s", err, want)
		}
	}
}

func TestABundleWhoseManifestsExpandIsRefused(t *testing.T) {
	rev := testRevision()
	rev.Content.Manifests["w"] += "a: [&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 20) + "]"
	if _, err := New(rev); !strings.Contains(fmt.Sprint(err), "with its aliases expanded") {
		t.Errorf("got %v", err)
	}
}
