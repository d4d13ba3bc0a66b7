package recipe

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const header = "apiVersion: kubectl-accel.dev/v1\nkind: Bundle\nname: example\nversion: 1.0\n"

func fullText(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustParse(t testing.TB, data []byte) *Recipe {
	t.Helper()
	r, err := Parse("bundle.yaml", data)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v\nwant one with %s", err, want)
	}
}

func TestScalarsMeanWhatWasWritten(t *testing.T) {
	r := mustParse(t, fullText(t))
	image := r.Images[1]
	equal(t, "version", r.Version, "1.10")
	equal(t, "platforms", r.Platforms, []string{"linux/amd64", "linux/arm64"})
	equal(t, "modes", []Mode{image.Files[0].Mode, image.Files[1].Mode, image.Directories[0].Mode}, []Mode{0o550, 0o440, 0o755})
	equal(t, "env", image.Env["LEVEL"], "010")
	equal(t, "merged key", image.Files[1].Archive, image.Files[0].Archive)
	equal(t, "scalar for a source", image.Base[1], Source{Image: "registry.example/os:2"})
	equal(t, "pci", r.Devices[0].PCI, PCI{Vendor: "19e5", Device: Strings{"00a1", "1e10", "d802"}, Except: Strings{"d803"},
		Class: Strings{"0300"}, Subsystem: Strings{"0200:0100"}})
	equal(t, "test of a bool", r.Workloads[1].Patches[0].When, Condition{{"volcano": {In: Strings{"true"}}}})
	equal(t, "patch", string(r.Workloads[1].Patches[2].Merge),
		`{"spec":{"gone":null,"minReadySeconds":"${port}","mode":420,"paused":false,"since":"2024-01-02"}}`)
}

func TestTestsOfFactsMeanWhatWasWritten(t *testing.T) {
	r := mustParse(t, []byte(header+`
cluster: [{name: jobs, api: {apiVersion: batch/v1, kind: Job}}]
labels:
- set: {a: b}
  when: {device.id: [0x00A1, d8*], device.subsystem: "19E5:100", node.arch: aarch64, node.machine: {notIn: amd64}, cluster.jobs: yes}
`))
	equal(t, "condition", r.Labels[0].When, Condition{{
		"device.id": {In: Strings{"00a1", "d8*"}}, "device.subsystem": {In: Strings{"19e5:0100"}},
		"node.arch": {In: Strings{"arm64"}}, "node.machine": {NotIn: Strings{"x86_64"}}, "cluster.jobs": {In: Strings{"true"}},
	}})
}

func TestJSONRoundTrip(t *testing.T) {
	want := mustParse(t, fullText(t))
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	got := &Recipe{}
	if err := json.Unmarshal(data, got); err != nil {
		t.Fatal(err)
	}
	equal(t, "through encoding/json", got, want)
	equal(t, "through Parse", mustParse(t, data), want)
}

func TestRecipesAsPeopleSaveThem(t *testing.T) {
	clean := string(fullText(t))
	wide := []byte{0xff, 0xfe}
	for _, c := range []byte(clean) {
		wide = append(wide, c, 0)
	}
	for name, text := range map[string]string{
		"mark":             "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           string(wide),
		"document markers": "---\n---\n" + clean + "---\n# the end\n",
		"legacy comment":   "# \xc5\xe4\xd6\xc3\n" + clean,
	} {
		equal(t, name, mustParse(t, []byte(text)), mustParse(t, []byte(clean)))
	}
}

func TestMistakesGiveFileLineAndKey(t *testing.T) {
	const (
		image   = "images:\n- name: a\n  base: scratch\n"
		values  = "values:\n- {name: mode, type: string, stage: install, description: d, choices: [a, b]}\n"
		when    = "labels:\n- set: {a: b}\n  when: "
		device  = "devices:\n- name: a\n  pci: "
		setting = "values:\n- {name: v, description: d, "
	)
	for _, tc := range []struct{ body, want string }{
		{"imgaes: []", `:5: imgaes: unknown key; did you mean "images"?`},
		{"name: again", ":5: name: the key is also on line 3"},
		{"images: {name: a}", ":5: images: expected a list"},
		{"images:\n-\n", ":6: images[0]: the entry is empty"},
		{"images:\n- base: b", ":6: images[0].name: this key is required"},
		{"images:\n- name: a", ":6: images[0]: an image needs from"},
		{"images:\n- {name: accel-agent, from: b}", "images[0].name: the build adds an image called accel-agent"},
		{"images:\n- {name: 'a:1', from: b}", "images[0].name: \"a:1\" must have"},
		{"images:\n- {name: a, from: b, env: {A: b}}", "images[0].from: such an image is taken as it is"},
		{"images:\n- {name: a, from: 'b:${arch}'}", "images[0].from[0].image: arch is known only while"},
		{image + "- {name: a, from: b}", ":8: images[1].name: a is also the name of images[0]"},
		{image + "  files:\n  - {path: a, to: /a, mode: 0999}", `:9: images[0].files[0].mode: "0999" is not a file mode`},
		{image + "  files:\n  - {path: a, to: /a, uid: -1}", `images[0].files[0].uid: "-1" is not a whole number`},
		{image + "  files:\n  - {path: a, to: /a, optional: maybe}", `"maybe" is neither true nor false`},
		{image + "  files:\n  - {path: a, to: a}", `images[0].files[0].to: "a" must start with /`},
		{image + "  files:\n  - {path: ../a, to: /a}", `images[0].files[0].path: "../a" leaves its folder`},
		{image + "  files:\n  - {path: a, link: b, to: /a}", "exactly one of path, content and link"},
		{image + "  env:\n    A: ${vrsion}", `:9: images[0].env.A: unknown variable "vrsion"; did you mean "version"?`},
		{image + "  env:\n    A: ${open", "write $${ for a literal ${"},
		{image + "  user: ${node.name}", "the fact node.name is not known yet"},
		{image + "  cmd: [${version}]", "put quotes around text that has ${name}"},
		{image + "\tuser: a", "indent with spaces"},
		{image + "  user:\u00a0a\n  cmd: b", "no-break"},
		{image + "  user：a\n  cmd: b", "wide colon"},
		{"```", "remove the ``` lines"},
		{image + "  cmd: [a，b]", `:8: images[0].cmd[0]: "a，b" has a wide comma`},
		{image + "  user\u00a0: root", `:8: images[0]: "user\u00a0" starts or ends`},
		{image + "  user: “root”", ":8: images[0].user: “root” has curly quotes"},
		{image + "  user: !root a", "the tag !root has no meaning"},
		{values + image + "  user: ${mode}", "mode is an install value, but this key is fixed by the build"},
		{values + when + "{mode: c}", `:9: labels[0].when[0].mode: "c" is not accepted; use one of a, b`},
		{when + "{node.arhc: a}", `unknown fact "node.arhc"; did you mean "node.arch"?`},
		{when + "{arch: a}", "use node.arch"},
		{when + "{cluster.volcano: true}", `unknown fact "cluster.volcano"`},
		{when + "{amd.gfx: a}", "add amd to probes"},
		{"probes: amd\n" + when + "{amd.gxf: a}", `unknown fact "amd.gxf"; did you mean "amd.gfx"?`},
		{"labels:\n- set: {'a-${version}': b}", "variables are not substituted here"},
		{device + "{vendor: 1234}\n  resource: a/${version}", "devices[0].resource[0]: variables are not substituted here"},
		{values + "workloads: [{name: a, manifests: '${mode}'}]", "mode is an install value"},
		{when + "{node.arch: []}", "there is no test"},
		{when + "{node.arch: }", "found nothing"},
		{when + "{}", "the clause tests nothing"},
		{when + "{version: {atLeast: new}}", `labels[0].when[0].version.atLeast: "new" is not a version`},
		{"labels:\n- set:\n    a b: c", `:7: labels[0].set.a b: "a b" is not a label key`},
		{"labels:\n- set: {a: c d}", `"c d" is not a label value`},
		{"labels:\n- set: {kubectl-accel.dev/skip: 'true'}", `labels[0].set.kubectl-accel.dev/skip: the label is reserved`},
		{"devices:\n- {name: x, pci: {vendor: 1234}, labels: {a.node-restriction.kubernetes.io/b: c}}", `the label is reserved`},
		{device + "{vendor: 12345}", `:7: devices[0].pci.vendor: "12345" is not a PCI id`},
		{device + "{vendor: 1234, class: [300]}", `devices[0].pci.class[0]: "300" is not a PCI class`},
		{device + "{vendor: 1234}\n  resource: gpu", `"gpu" is not a resource name`},
		{setting + "type: int, stage: build, default: x}", `values[0].default: "x" is not a whole number`},
		{setting + "type: boolean, stage: build}", `values[0].type: "boolean" is not accepted; did you mean "bool"?`},
		{setting + "type: string, stage: build, default: '${v}'}", "a default can use only earlier values"},
		{setting + "type: string, stage: build, detect: a.zip}", "the name must have ${v} once"},
		{"downloads:\n- {file: a, url: 'http://files.example/a'}", "downloads[0].url: anyone on the network can change"},
		{"downloads:\n- {file: a, url: 'https://files.example/a', sha256: abc}", "64 hex digits"},
		{"host:\n- name: a\n  directory: {path: '/${node.name}'}", ":7: host[0].directory.path: the fact node.name is not known yet"},
		{"workloads:\n- name: a\n  manifests: m\n  patches:\n  - merge:\n      spec:\n        a: ${b}",
			`:11: workloads[0].patches[0].merge.spec.a: unknown variable "b"`},
		{"workloads:\n- {name: a, manifests: m, patches: [{kind: Service, when: {node.arch: amd64}, args: -v}]}",
			"the fact node.arch is not known"},
		{"workloads:\n- {name: a, manifests: m, patches: [{kind: Job, args: '-n=${node.name}'}]}", "the fact node.name is not known"},
		{"workloads:\n- {name: a, manifests: m, patches: [{args: --level 3}]}", `args[0]: "--level 3" would reach the program as one word`},
		{device + "{vendor: 1234}\n  units: ${device.count}*2", "there is no arithmetic"},
		{device + "{vendor: 1234}\n" + when + "{device.name: other}", `device.name: "other" is not accepted`},
		{when + "{node.role: {notIn: control-plane}}", "use one of master, worker"},
		{when + "{node.arch: x64}", `"x64" is neither amd64`},
		{when + "{device.id: '19e5:d802'}", "is not a PCI id"},
		{"images:\n- {name: a, from: scratch}", "write base: scratch"},
		{"leftovers: {nodeLabels: '*'}", `leftovers.nodeLabels[0]: "*" is not a label key`},
		{"leftovers: {configMaps: 'a/${version}'}", `leftovers.configMaps[0]: "a/${version}" is not namespace/name`},
		{"platforms: [linux/riscv64]", `platforms[0]: unknown platform "linux/riscv64"`},
		{"probes: [habana]", `probes[0]: "habana" is not accepted; use one of amd, ascend, nvidia`},
		{"---\nname: b", ":6: a recipe is one YAML document"},
	} {
		_, err := Parse("bundle.yaml", []byte(header+tc.body))
		wantError(t, err, tc.want)
		wantError(t, err, "bundle.yaml:")
	}
}

func TestOtherFilesGetOneError(t *testing.T) {
	for text, want := range map[string]string{
		"":   "x:1: the file is empty; 'kubectl accel init' writes a recipe to start from",
		"ab": "x:1: this is not a recipe, which starts with apiVersion: kubectl-accel.dev/v1 and kind: Bundle",
		"apiVersion: apps/v1\nkind: DaemonSet\nspec: {}": `x:1: apiVersion: this version of kubectl accel reads ` +
			`kubectl-accel.dev/v1, not "apps/v1"`,
	} {
		_, err := Parse("x", []byte(text))
		equal(t, "error", fmt.Sprint(err), want)
	}
}

func TestLimits(t *testing.T) {
	const patch = header + "workloads:\n- name: a\n  manifests: m\n  patches:\n  - merge:\n"
	laughs := patch + "      l0: &l0 [a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("      l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 8))
	}
	for text, want := range map[string]string{
		header + strings.Repeat("#", MaxSize): "larger than the limit",
		laughs:                                "with its aliases expanded",
		patch + "      a: &a [*a]":            "an alias contains itself",
		header + "report: &a {<<: *a}":        "an alias contains itself",
		patch + "      a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100):                            "nested more than 64 levels",
		header + "devices:\n- &a\n  ? " + strings.Repeat("k", 500_000) + "\n" + strings.Repeat("- *a\n", 50): "with its aliases expanded",
		patch + "      ? " + strings.Repeat("k", 500_000) + "\n      : [" + strings.Repeat("a,", 50) + "]":   "with its aliases expanded",

		header + "images:\n- &a {name: a}\n" + strings.Repeat("- *a\n", maxParts): "images: there are more than the limit of 500",
	} {
		_, err := Parse("bundle.yaml", []byte(text))
		wantError(t, err, want)
	}
}

func TestValuesThatExpandAreRefused(t *testing.T) {
	value := func(name, kind, setting string) string {
		return fmt.Sprintf("- {name: %s, type: %s, stage: install, description: d, default: %q}\n", name, kind, setting)
	}
	often := strings.Repeat("${v}", 30)
	nested := value("v0", "string", "xxxxxxxxxx")
	for i := 1; i < 8; i++ {
		nested += value(fmt.Sprint("v", i), "string", strings.Repeat(fmt.Sprintf("${v%d}", i-1), 10))
	}
	for values, want := range map[string]string{
		nested: "value v5: when they are substituted throughout the recipe, the values exceed the limit of 4 MiB",
		value("v", "string", strings.Repeat("x", 100_000)) + "report: {a: '" + often + "', b: '" + often + "'}": "limit of 4 MiB",
		value("v", "list", strings.Repeat("x,", maxElements+1)):                                                 "limit of 10000 elements",
	} {
		_, err := mustParse(t, []byte(header+"values:\n"+values)).Resolve(StageInstall, nil, nil)
		wantError(t, err, want)
	}
	_, err := Vars{"node.name": {strings.Repeat("x", 1000)}}.Expand(strings.Repeat("${node.name}", 5000))
	wantError(t, err, "limit of 4 MiB")
}

func TestAnotherEncodingInAValueIsRefused(t *testing.T) {
	for _, line := range []string{"description: 'room # caf\xe9'", "description: >\n  # \xc5\xe4\xd6\xc3"} {
		_, err := Parse("bundle.yaml", []byte(header+line))
		wantError(t, err, "another encoding, such as GBK or Latin-1; save it as UTF-8")
	}
}

// checkParse holds of any input: a refusal names the file, and what is accepted means the same once stored.
func checkParse(t *testing.T, data []byte) {
	t.Helper()
	r, err := Parse("bundle.yaml", data)
	if err != nil {
		if !regexp.MustCompile(`^bundle\.yaml(:\d+:|: line| is larger)`).MatchString(err.Error()) {
			t.Fatalf("the error gives no place: %v", err)
		}
		return
	}
	if vars, err := r.Resolve(StageBuild, nil, nil); err == nil {
		_, _ = r.Narrow(vars) // it may refuse, but not panic
	}
	stored, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	var loaded Recipe
	if err := json.Unmarshal(stored, &loaded); err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(loaded)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "stored recipe", string(again), string(stored))
}

func TestDamagedRecipes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	clean := strings.Split(string(fullText(t)), "\n")
	for range 200 {
		lines := append([]string(nil), clean...)
		i, j := random.IntN(len(lines)), random.IntN(len(lines))
		switch random.IntN(3) {
		case 0:
			lines[i] = lines[j]
		case 1:
			lines[i] = lines[i][:random.IntN(len(lines[i])+1)]
		default:
			lines[i] = strings.TrimPrefix(lines[i], "  ")
		}
		checkParse(t, []byte(strings.Join(lines, "\n")))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fullText(f))
	f.Add([]byte(header + "values:\n- {name: v, type: map, stage: build, description: d, default: {a: b}}"))
	f.Fuzz(checkParse)
}
