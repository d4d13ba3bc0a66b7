package recipe

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMountsBecomeMergePatches(t *testing.T) {
	patches := mustParse(t, []byte(header+`
workloads:
- name: a
  manifests: m
  container: main
  patches:
  - when: {node.arch: aarch64}
    args: -v
    mounts: [{name: cri, host: "${node.runtime.socketDir}", to: /cri, type: Directory, readOnly: true, propagation: HostToContainer}]
  - {kind: Job, name: once, args: -v, merge: {a: b}, container: side, mounts: [{name: sys, host: /sys}]}
`)).Workloads[0].Patches
	merge := func(container, mount, volume string) []byte {
		const patch = `{"spec":{"template":{"spec":{"volumes":[{%s}],"containers":[{"name":%q,"resources":{},"volumeMounts":[{%s}]}]}}}}`
		return fmt.Appendf(nil, patch, volume, container, mount)
	}
	equal(t, "patches", patches, []Patch{
		{When: Condition{{"node.arch": {In: Strings{"arm64"}}}}, Args: Strings{"-v"}, Merge: merge("main",
			`"name":"cri","readOnly":true,"mountPath":"/cri","mountPropagation":"HostToContainer"`,
			`"name":"cri","hostPath":{"path":"${node.runtime.socketDir}","type":"Directory"}`)},
		{Kind: "Job", Name: "once", Args: Strings{"-v"}, Merge: []byte(`{"a":"b"}`)},
		{Kind: "Job", Name: "once", Merge: merge("side", `"name":"sys","mountPath":"/sys"`, `"name":"sys","hostPath":{"path":"/sys"}`)},
	})
}

func TestNestedLabelRulesBecomeAList(t *testing.T) {
	nested := `
labels:
- when: [{node.arch: aarch64}, {node.name: n}]
  allNodes: true
  set: {a: outer}
  rules:
  - {when: {node.role: worker}, shared: true, rules: [{set: {b: inner}}]}
  - {when: {device.id: A1}, set: {a: later}}
- set: {c: apart}`
	flat := `
labels:
- {when: [{node.arch: arm64}, {node.name: n}], allNodes: true, set: {a: outer}}
- {when: [{node.arch: arm64, node.role: worker}, {node.name: n, node.role: worker}], allNodes: true, shared: true, set: {b: inner}}
- {when: [{node.arch: arm64, device.id: 00a1}, {node.name: n, device.id: 00a1}], allNodes: true, set: {a: later}}
- set: {c: apart}`
	equal(t, "recipe", mustParse(t, []byte(header+nested)), mustParse(t, []byte(header+flat)))
}

func TestANestedRuleHoldsWhereAllItsLevelsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		rule, vars, want := "{set: {a: b}}", Vars{}, true
		for level := range 1 + random.IntN(4) {
			var clauses []string
			holds := false
			for i := range random.IntN(3) {
				name, passes := fmt.Sprintf("node.label.l%d-%d", level, i), random.IntN(3) > 0
				vars[name], holds = []string{fmt.Sprint(passes)}, holds || passes
				clauses = append(clauses, "{"+name+": true}")
			}
			rule, want = fmt.Sprintf("{when: [%s], rules: [%s]}", strings.Join(clauses, ", "), rule), want && (holds || clauses == nil)
		}
		equal(t, rule, mustParse(t, []byte(header+"labels: ["+rule+"]")).Labels[0].When.Holds(vars), want)
	}
}

func TestMistakesInShorthandHaveItsLines(t *testing.T) {
	const (
		workload = "workloads:\n- name: a\n  manifests: m\n  patches:\n"
		mounts   = workload + "  - container: c\n    mounts:\n    - {name: a, host: /a}\n    - "
		rules    = "labels:\n- when: {node.role: worker}\n  rules:\n  - set: {a: b}\n  - "
		mount    = ":12: workloads[0].patches[0].mounts[1]."
	)
	doubling := "{set: {a: b}}"
	for level := range 20 {
		doubling = fmt.Sprintf("{when: [{node.label.a%d: x}, {node.label.b%[1]d: x}], rules: [%s]}", level, doubling)
	}
	for _, tc := range []struct{ body, want string }{
		{mounts + "{name: b}", mount + "host: this key is required"},
		{mounts + "{name: b, host: b}", mount + `host: "b" must start with /`},
		{mounts + "{name: b, host: /b, to: '${nod.name}'}", mount + `to: unknown fact "nod.name"`},
		{mounts + "{name: B_, host: /b}", mount + `name: "B_" must have`},
		{mounts + "{name: a, host: /b}", mount + "name: a is also the name of mounts[0]"},
		{mounts + "{name: b, host: /b, type: directory}", mount + `type: "directory" is not accepted; did you mean "Directory"?`},
		{mounts + "{name: b, host: /b, propagation: all}", mount + `propagation: "all" is not accepted`},
		{mounts + "{name: b, host: /b, readonly: true}", mount + `readonly: unknown key; did you mean "readOnly"?`},
		{mounts + "{name: b, host: '/${node.name}'}\n    kind: Job", mount + "host: the fact node.name is not known"},
		{mounts + "{name: b, host: /b}\n    kind: CronJob", ":10: workloads[0].patches[0].mounts: mounts are for a DaemonSet"},
		{workload + "  - mounts: [{name: a, host: /a}]", ":9: workloads[0].patches[0].mounts: name the container that gets them"},
		{workload + "  - {args: -v, container: c}", ":9: workloads[0].patches[0].container: only mounts use this key"},
		{workload + "  - {kind: Job}", ":9: workloads[0].patches[0]: a patch needs args, mounts or merge"},
		{rules + "set: {a: c d}", `:9: labels[0].rules[1].set.a: "c d" is not a label value`},
		{rules + "when: {node.arch: amd64}", ":9: labels[0].rules[1]: a label rule needs set or rules"},
		{rules + "set: {a: b}\n    when: {node.arhc: a}", ":10: labels[0].rules[1].when[0].node.arhc: unknown fact"},
		{rules + "set: {a: b}\n    when: {node.role: master}", ":10: labels[0].rules[1].when[0].node.role: an enclosing rule tests"},
		{rules + doubling, "the nested rules' conditions exceed the limit of 1048576 bytes"},
	} {
		_, err := Parse("bundle.yaml", []byte(header+tc.body))
		wantError(t, err, tc.want)
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("one mistake is reported more than once:\n%v", err)
		}
	}
}
