package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func revisionOf(name string, settings record.Settings) *record.Revision {
	content := record.Content{Digest: "sha256:" + strings.Repeat("0", 64), Recipe: recipe.Recipe{Name: name}}
	return &record.Revision{Number: 1, State: record.RevisionDeployed, Content: content, Settings: settings}
}

// anyText joins pieces that YAML would misread if they were written as they are.
func anyText(random *rand.Rand) string {
	pieces := []string{
		"1.10", "010", "0x1F", "no", "null", "~", "true", "2026-01-01", "<<", kept, "a", "-", " ", "\n", "\t", "\r", ": ", " #", ",", "'", `"`,
		`\`, "“", "”", "{", "[", "*", "&", "!", "|", "---", "%", "=", "昇腾", "😀", "\u0085", "\u00a0", "\u2028", "\ufeff", "\x7f", "${a}",
	}
	var text string
	for range random.IntN(4) {
		text += pieces[random.IntN(len(pieces))]
	}
	return text
}

func TestAnyTextSurvivesAnExport(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := func() string { return anyText(random) }
		body := asJSON(t, map[string]map[string]string{"spec": {"z" + text(): text(), "a": text()}})
		rev := revisionOf("example", record.Settings{
			Source: record.Source{InCluster: true},
			Values: map[string]string{"a": text(), "b": text()},
			Overrides: record.Overrides{
				Args:    map[string][]string{"plugin": {"-" + text(), "-a=" + text()}},
				Patches: []record.Patch{{Target: record.PatchTarget{Kind: "Thing"}, Body: json.RawMessage(body)}},
			},
		})
		thing := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "a.example/v1", "kind": "Thing", "metadata": map[string]any{"name": "a", "namespace": "b"},
			"spec": map[string]any{"text": text(), "list": []any{text(), int64(1), 1.5, true, nil}},
		}}
		var err error
		rev.Content, err = render.WithObjects(&rev.Content, []*unstructured.Unstructured{thing})
		must(t, err)
		exported, err := export(&state{revisions: []*record.Revision{rev}}, seed%2 == 0)
		must(t, err)
		f, err := Parse("fleet.yaml", ".", exported.Text)
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, exported.Text)
		}
		opts, err := f.Entries[0].Options(install.Options{}, "example", func(string) (*record.Revision, error) { return rev, nil })
		must(t, err)
		must(t, f.Err())
		patches, err := render.ParsePatches("patch", opts.Patches[0].Data)
		must(t, err)
		objects, err := render.ParseObjects("objects", opts.Objects[0].Data)
		must(t, err)
		if !maps.Equal(opts.Values, rev.Settings.Values) || !slices.Equal(opts.Args["plugin"], rev.Settings.Overrides.Args["plugin"]) ||
			string(patches[0].Body) != body || asJSON(t, objects[0]) != asJSON(t, thing) {
			t.Fatalf("seed %d: %s and %s\nbecame\n%s", seed, asJSON(t, rev.Settings), asJSON(t, thing), exported.Text)
		}
	}
}

func TestAnExportSaysWhereEachBundleIs(t *testing.T) {
	key := string(readFile(t, "testdata/cosign.pub"))
	at := func(repository string, mirrored bool) record.Source {
		return record.Source{Repository: repository, PushRepository: repository, Mirrored: mirrored}
	}
	for _, c := range []struct {
		a          record.Settings
		b          record.Source
		has, lacks string
	}{
		{record.Settings{Source: at("h.example/x/a", true)}, at("h.example/x/b", true), "registry: h.example/x\n", "repos"},
		{record.Settings{Source: at("h.example/x/a", true)}, at("h.example/x/b", false), "repository: h.", "registry"},
		{record.Settings{Source: at("host/a", false), Key: key}, at("host/b", false), "key: |\n      -----", "repos"},
		{record.Settings{Source: at("host/a", false), Key: key, Unverified: true}, at("host/b", false), ": a@sha", "key"},
		{record.Settings{Source: record.Source{InCluster: true}}, at("host/b", false), "storePort: 6000", "repos"},
	} {
		revisions := []*record.Revision{revisionOf("a", c.a), revisionOf("b", record.Settings{Source: c.b})}
		exported, err := export(&state{revisions: revisions, store: clusterstore.Options{Node: "n", Port: 6000}}, false)
		must(t, err)
		_, err = Parse("fleet.yaml", ".", exported.Text)
		if text := string(exported.Text); err != nil || !strings.Contains(text, c.has) || strings.Contains(text, c.lacks) {
			t.Errorf("want %q and no %q (%v):\n%s", c.has, c.lacks, err, text)
		}
	}
}

func TestAnExportKeepsBackASecretInsideAnotherObject(t *testing.T) {
	const policy = "{apiVersion: a.example/v1, kind: Policy, metadata: {name: %s}, spec: {generate: [{kind: Secret, %s}]}}\n---\n"
	objects, err := render.ParseObjects("objects", fmt.Appendf(nil, policy+policy, "a", "stringData: {pin: hush}", "b", "name: shown"))
	must(t, err)
	rev := revisionOf("example", record.Settings{Source: record.Source{InCluster: true}})
	rev.Content, err = render.WithObjects(&rev.Content, objects)
	must(t, err)
	exported, err := export(&state{revisions: []*record.Revision{rev}}, false)
	must(t, err)
	if text := string(exported.Text); strings.Contains(text, "hush") || !strings.Contains(text, "shown") {
		t.Errorf("got\n%s", text)
	}
}
