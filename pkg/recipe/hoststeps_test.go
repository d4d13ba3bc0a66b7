package recipe

import (
	"strings"
	"testing"
)

func TestHostStepMistakes(t *testing.T) {
	const (
		head = "apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: a\nversion: 1\ndevices: [{name: a, " +
			"pci: {vendor: 1234}}]\nhost:\n  - name: a\n    "
		packages = "packages: {names: a, systems: el9, source: bundle, preserve: /a, online: [{system: el9, url: 'https://a.example', key: /k}]}"
		cdi      = "cdi: {path: /a.json, kind: a.example/b, generate: [c, -o], validate: d, validOutput: ok, probe: amd, watch: /dev/a}"
		runtime  = "runtime: {handler: x, program: /x, default: true, keep: /k, files: [{path: 'x-${machine}', to: /x}]}"
		cure     = "\nchecks: [{when: {node.runtime.cdi: 'off'}, action: skip, reason: NoCDI, message: m, curedBy: a}]"
	)
	for _, test := range []struct{ step, from, to, want string }{
		{packages, "", "", ""},
		{packages, "names: a", "names: []", "names"},
		{packages, "systems: el9", "systems: ../el9", "is not a system"},
		{packages, "bundle", "online", "source"},
		{packages, "/a,", "a,", "must start with /"},
		{packages, "https://", "", "a URL must start with"},
		{packages, "key:", "components: main, key:", "give suites too"},
		{"packages: {names: a}", "", "", "give systems"},
		{cdi, "", "", ""},
		{cdi, ".json", ".yml", "must end in .json or .yaml"},
		{cdi, "a.example/b", "b", "is not a CDI kind"},
		{cdi, "[c, -o]", "c -o", "no shell splits it"},
		{cdi, "validate: d, ", "", "needs a validate command"},
		{cdi, "amd", "ascend", "probe"},
		{cdi, "/dev/a", "dev/a", "must start with /"},
		{runtime, "", "", ""},
		{runtime, "handler: x, ", "", "give handler and program"},
		{runtime, "handler: x", "handler: runc", "choose another name"},
		{runtime, "handler: x", "handler: x.y", "lower-case letters"},
		{runtime, "program: /x, ", "", "add program"},
		{runtime, "program: /x", "program: x", "must start with /"},
		{runtime, "to: /x", "to: /x, uid: 5", "belong to root"},
		{"runtime: {}", "", "", "only cdi: true"},
		{"runtime: {cdi: true}" + cure, "", "", ""},
		{"runtime: {cdi: true}" + cure, "curedBy: a", "curedBy: b", `"b" is not accepted`},
		{cdi + cure, "", "", "the recipe has none"},
	} {
		step := strings.Replace(test.step, test.from, test.to, 1)
		_, err := Parse("bundle.yaml", []byte(head+step))
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", step, err, test.want)
		}
	}
}
