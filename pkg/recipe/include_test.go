package recipe

import (
	"testing"
	"testing/fstest"
)

func TestIncludedFilesAddToTheLists(t *testing.T) {
	const main = header + "include: more/a.yaml\nvalues: [{name: first, type: bool, stage: install, description: d}]\n"
	parse := func(included string) (*Recipe, error) {
		return ParseIn(fstest.MapFS{"more/a.yaml": {Data: []byte(included)}}, "acme/bundle.yaml", []byte(main))
	}
	r, err := parse("\ufeffvalues:\r\n  - {name: second, type: bool, stage: install, description: d, default: '${first}'}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "values", namesOf(r.Values, func(v Value) string { return v.Name }), []string{"first", "second"})

	for included, want := range map[string]string{
		"\nvalues: [{name: first, type: bool, stage: install, description: d}]": "acme/more/a.yaml:2: values[1].name",
		"labels: [{set: {a: '${nope}'}}]":                                       "acme/more/a.yaml:1: labels[0].set.a: unknown variable",
		"name: other":                                                           "acme/more/a.yaml:1: name: an included file cannot",
		"include: more/a.yaml":                                                  "an included file cannot",
		"values: [":                                                             "acme/more/a.yaml",
	} {
		_, err := parse(included)
		wantError(t, err, want)
	}
	for name, want := range map[string]string{"../a.yaml": "leaves its folder", "absent.yaml": "include[0]"} {
		_, err := ParseIn(fstest.MapFS{}, "bundle.yaml", []byte(header+"include: "+name))
		wantError(t, err, want)
	}
}

func TestMistakesInPartsAndVendorsObjects(t *testing.T) {
	const value = "values: [{name: p, type: bool, stage: install, description: d}]\n"
	for body, want := range map[string]string{
		"values: [{name: p, type: string, stage: install, description: d, part: {files: a.zip}}]":     "type: bool",
		"values: [{name: p, type: bool, stage: install, description: d, part: {when: {version: 1}}}]": "under files",
		value + "images: [{name: a, from: b, when: {p: true}}]":                                       "is an install value",
		"workloads: [{name: a}]": "unless the workload has imports",
		"workloads: [{name: a, manifests: m, creates: [{apiVersion: v1, kind: Secret, name: s}]}]":     "scope: cluster",
		"workloads: [{name: a, manifests: m, patches: [{replace: [{old: a, new: b}]}]}]":               "kind: ConfigMap",
		"checks: [{scope: cluster, when: {node.arch: arm64}, action: stop, reason: A, message: m}]":    "node.arch",
		"checks: [{scope: cluster, when: {cluster.version: v1}, action: skip, reason: A, message: m}]": "no node to skip",
		"cluster: [{name: a, deployment: {name: b}}]":                                                  "both namespace and name",
	} {
		_, err := Parse("bundle.yaml", []byte(header+body))
		wantError(t, err, want)
	}
}
