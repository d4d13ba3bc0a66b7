package recipe

import (
	"strings"
	"testing"
)

// withWorkloads writes a recipe whose workloads have these keys, beside their manifests.
func withWorkloads(workloads ...string) []byte {
	return []byte(header + "values: [{name: extra, type: bool, stage: build, description: d, default: false}]\n" +
		"workloads:\n  - {manifests: m, " + strings.Join(workloads, "}\n  - {manifests: m, ") + "}\n")
}

func TestAnOrderThatCannotBeFollowedIsRefused(t *testing.T) {
	for want, workloads := range map[string][]string{
		`there is no workload "shceduler"; did you mean`:    {"name: scheduler, scope: cluster", "name: b, after: shceduler"},
		"a would wait for itself, through a":                {"name: a, scope: cluster, after: a"},
		"a would wait for itself, through b, a":             {"name: a, scope: cluster, after: b", "name: b, scope: cluster, after: [a]"},
		"b and a both run on nodes":                         {"name: a", "name: b, after: a"},
		"c and a both run on nodes":                         {"name: a", "name: b, scope: cluster, after: a", "name: c, after: b"},
		`"global" is not accepted`:                          {"name: a, scope: global"},
		"node.arch is a fact of one node":                   {"name: a, scope: cluster, when: {node.arch: amd64}"},
		"node.name is a fact of one node":                   {"name: a, scope: cluster, patches: [{args: ['-n=${node.name}']}]"},
		"a workload with scope: cluster takes over no node": {"name: a, scope: cluster, replaces: [{podLabels: {a: b}}]"},
	} {
		_, err := Parse("bundle.yaml", withWorkloads(workloads...))
		wantError(t, err, want)
	}
}

func TestTheDefaultScopeIsNotStored(t *testing.T) {
	r := mustParse(t, withWorkloads("name: a, scope: node", "name: b, scope: cluster, when: {cluster.version: {atLeast: '1.30'}}"))
	equal(t, "scopes", []WorkloadScope{r.Workloads[0].Scope, r.Workloads[1].Scope}, []WorkloadScope{"", ScopeCluster})
}

func TestAWorkloadThatTheBuildLeavesOutPassesItsOrderOn(t *testing.T) {
	r := mustParse(t, withWorkloads(
		"name: a, scope: cluster", "name: b, scope: cluster, after: a, when: {extra: true}", "name: c, scope: cluster, after: b"))
	vars, err := r.Resolve(StageBuild, nil, nil)
	if err == nil {
		r, err = r.Narrow(vars)
	}
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "what c comes after", r.Workloads[1].After, Strings{"a"})
}
