package recipe

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestVersionOrder(t *testing.T) {
	ordered := strings.Fields(`1.7.2 1.7.12 1.7.12-0ubuntu2 1.10 5.0 6.0.RC3 6.0.0 6.0.0.SPC1 6.0.0.SPC2 6.0.0.SPC10 7.0.RC1 7.0.RC1.1 7.0.RC2
		7.2.RC1 7.3.0 24.1.rc2 24.1.0 24.1.0.3 26.0.1 26.1.0.alpha.9 26.1.0.beta.2 26.1.0.beta.10 26.1.0-rc.1 26.1.0 99999999999999999999`)
	for i, a := range ordered {
		for j, b := range ordered {
			v, _ := parseVersion(a)
			w, _ := parseVersion(b)
			equal(t, a+" against "+b, v.compare(w), cmp.Compare(i, j))
		}
	}
}

func checkOrder(t *testing.T, a, b, c string) {
	t.Helper()
	x, _ := parseVersion(a)
	y, _ := parseVersion(b)
	z, _ := parseVersion(c)
	if x.compare(y) != -y.compare(x) || x.compare(y) <= 0 && y.compare(z) <= 0 && x.compare(z) > 0 {
		t.Fatalf("%q, %q and %q are not in a total order", a, b, c)
	}
}

func TestVersionOrderIsTotal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{".0", ".1", ".10", "-1", ".rc", "beta", ".SPC", "+x"}
	pick := func() string {
		text := "1"
		for range random.IntN(4) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 5000 {
		checkOrder(t, pick(), pick(), pick())
	}
}

func FuzzVersionOrder(f *testing.F) {
	f.Add("7.0.RC1", "v7.0.0+k3s1", "7.0.0.SPC1")
	f.Fuzz(checkOrder)
}

func TestHolds(t *testing.T) {
	vars := Vars{
		"version": {"7.2.RC1"}, "systems": {"el9", "debian-12"}, "none": {},
		"node.role": {"master", "worker"}, "node.os.system": {"el9"}, "cluster.version": {"v1.22.0-eks-1"},
	}
	const start = header + "values:\n- {name: systems, type: list, stage: build, description: d}\n" +
		"- {name: none, type: list, stage: build, description: d}\nlabels:\n- set: {a: b}\n  when: "
	for when, want := range map[string]bool{
		"[]":                           true,
		"{node.role: worker}":          true,
		"{node.name: [a, b]}":          false,
		"{node.role: {notIn: master}}": false,
		"{node.role: worker, node.os.system: el8}":   false,
		"[{node.name: none}, {node.os.system: el*}]": true,
		"{node.name: '*'}":                           false,
		"{node.name: ''}":                            true,
		"{node.name: {exists: false}}":               true,
		"{node.name: {notIn: a}}":                    true,
		"{node.os.system: '${systems}'}":             true,
		"{node.os.system: '${none}'}":                false,
		"{node.os.system: {notIn: '${none}'}}":       true,
		"{version: {atLeast: 7.2, below: 7.3}}":      true,
		"{version: {atLeast: 7.2.0}}":                false,
		"{version: {below: 7.2}}":                    false,
		"{version: {atLeast: '${version}'}}":         true,
		"{cluster.version: {atLeast: 1.22.0}}":       true,
		"{node.os.version: {below: 9}}":              false,
		"{node.os.system: {atLeast: 0}}":             false,
		"{version: {below: '${node.name}'}}":         false,
	} {
		equal(t, when, mustParse(t, []byte(start+when)).Labels[0].When.Holds(vars), want)
	}
}

func TestExpand(t *testing.T) {
	vars := Vars{"list": {"a", "b"}, "text": {"${list}"}}
	for text, want := range map[string]string{
		"x${list}y${list}": "xa,bya,b",
		"${text}":          "${list}",
		"$${list} $a $$ }": "${list} $a $$ }",
		"[${node.name}]":   "[]",
		"${lists}":         `unknown variable ${lists}; did you mean "list"?`,
		"a${}":             `"${}" lacks a name and its closing }; write $${ for a literal ${`,
	} {
		got, err := vars.Expand(text)
		if err != nil {
			got = err.Error()
		}
		equal(t, text, got, want)
	}
	list, err := vars.ExpandList([]string{"${list}", "-${list}", "${node.name}"})
	equal(t, "list", fmt.Sprint(list, err), "[a b -a,b] <nil>")
}

func FuzzExpand(f *testing.F) {
	f.Add("a$${b}$$${c}${")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := (Vars{}).Expand(escape(text)); got != text || err != nil {
			t.Errorf("escaped, %q expands to %q, %v", text, got, err)
		}
		if got, err := (Vars{"v": {text}}).Expand("${v}"); got != text || err != nil {
			t.Errorf("as a value, %q expands to %q, %v", text, got, err)
		}
	})
}
