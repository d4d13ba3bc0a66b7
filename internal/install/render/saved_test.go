package render

import (
	"fmt"
	"strings"
	"testing"
)

func TestAliasesInPatchesMeanWhatTheyName(t *testing.T) {
	for text, want := range map[string]string{
		"a: &n plugin\nkind: Pod\nmetadata: {name: *n}":                               `plugin {"a":"plugin","metadata":{}}`,
		"kind: Pod\nmetadata: {name: p, labels: {a: &n 30}}\nspec: {p: *n}":           `p {"metadata":{"labels":{"a":"30"}},"spec":{"p":30}}`,
		"kind: Pod\nspec: {p: &n 30}\nmetadata: {name: p, labels: {a: *n}}":           `p {"spec":{"p":30},"metadata":{"labels":{"a":"30"}}}`,
		"- {kind: Pod, metadata: &m {name: p}}\n- {kind: Service, metadata: *m}":      `p {"metadata":{}}`,
		"target: {name: p}\npatch: {a: null, <<: [{a: 1, b: 2}, {<<: {b: 3, c: 4}}]}": `p {"a":null,"b":2,"c":4}`,
		"target: {name: p}\npatch: |\n  <<: {a: 1}\n  '<<': {b: 2}":                   `p {"\u003c\u003c":{"b":2},"a":1}`,
	} {
		patches, err := ParsePatches("f", []byte(text))
		if err != nil {
			t.Errorf("%s: %v", text, err)
		}
		for _, patch := range patches {
			if got := fmt.Sprintf("%s %s", patch.Target.Name, patch.Body); got != want {
				t.Errorf("%s: got %s, want %s", text, got, want)
			}
		}
	}
	if _, err := ParsePatches("f", []byte("target: {name: p}\npatch: {<<: a}")); !strings.Contains(fmt.Sprint(err), "<< must name a mapping") {
		t.Errorf("a text after <<: got %v", err)
	}
}

func TestObjectsMayMergeKeysAndLackTheLastLineBreak(t *testing.T) {
	objects, err := ParseObjects("f", []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: &l {rack: 1.10}}\n"+
		"data:\n  <<: *l\n  text: |\n    one"))
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%q", objects[0].Object["data"]); got != `map["rack":"1.10" "text":"one\n"]` {
		t.Errorf("got %s", got)
	}
}
