package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

const header = "apiVersion: kubectl-accel.dev/v1\nkind: Fleet\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nothingInstalled(string) (*record.Revision, error) { return nil, nil }

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

// meaning words all that a file asks of each bundle.
func meaning(t *testing.T, f *File) string {
	t.Helper()
	var out strings.Builder
	for _, e := range f.Entries {
		o, err := e.Options(install.Options{}, "name", nothingInstalled)
		must(t, err)
		fmt.Fprintln(&out, filepath.Base(e.Source), o.Repository, o.NodeAddress, asJSON(t, o.PullSecret), o.PullSecretFromLogin, len(o.PublicKey))
		fmt.Fprintln(&out, asJSON(t, o.Selector), o.Values, o.Args, asJSON(t, o.Resources), asJSON(t, o.Tolerations), asJSON(t, o.Pools))
		for _, file := range o.Patches {
			patches, err := render.ParsePatches(file.Name, file.Data)
			must(t, err)
			fmt.Fprintln(&out, asJSON(t, patches))
		}
		for _, file := range o.Objects {
			objects, err := render.ParseObjects(file.Name, file.Data)
			must(t, err)
			fmt.Fprintln(&out, asJSON(t, objects))
		}
	}
	return out.String()
}

func TestEveryKeyIsReadAsItIsWritten(t *testing.T) {
	f, err := Read("testdata/fleet.yaml", nil)
	must(t, err)
	got := meaning(t, f)
	for _, want := range []string{
		`ascend.tar oci://harbor.example/accel/name harbor.inside:5000 "default/harbor" false 178`,
		`amd oci://other.example/gpu harbor.inside:5000 null true 0`,
		`"site=a" map[monitorLabels:release=prometheus,team=010 note: systems:el9,ubuntu-24.04 version:7.10 volcano:true]`,
		`{"exporter":{"limits":{"memory":"2Gi"},"requests":{"cpu":"500m"}}}`,
		`{"key":"pool","operator":"Equal","value":"infer","effect":"NoSchedule"}`, `"tolerationSeconds":30`,
		`"selector":"pool=infer","values":{"mixedInsert":"true"},"args":{"device-plugin":["-logLevel=1"]}`,
		`"origin":"1 of site.yaml"`, `{"rack":"1.10"}`, `{"release":"1.10"}`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the file does not mean %s:\n%s", want, got)
		}
	}
	if got := string(f.Entries[0].opts.Inventory.Data); got != "[master]\ncp-1\n[worker]\nnpu-1\n192.0.2.7\n" {
		t.Errorf("the inventory is %q", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean, err := Read("testdata/fleet.yaml", nil)
	must(t, err)
	for name, save := range map[string]func([]byte) []byte{
		"CRLF":             func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) },
		"byte-order mark":  func(text []byte) []byte { return append([]byte("\ufeff"), text...) },
		"no final newline": func(text []byte) []byte { return bytes.TrimSuffix(text, []byte("\n")) },
		"indented": func(text []byte) []byte {
			return bytes.ReplaceAll(append([]byte("\n"), text...), []byte("\n"), []byte("\n  "))
		},
		"UTF-16": func(text []byte) []byte {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
			return wide
		},
	} {
		dir := t.TempDir()
		for _, file := range []string{"fleet.yaml", "site.yaml", "monitor.yaml", "cosign.pub"} {
			must(t, os.WriteFile(filepath.Join(dir, file), save(readFile(t, "testdata/"+file)), 0o600))
		}
		f, err := Read(filepath.Join(dir, "fleet.yaml"), nil)
		must(t, err)
		if got, want := meaning(t, f), meaning(t, clean); got != want {
			t.Errorf("with %s it means\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestPathsStartAtTheFilesFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("my.site/layout", 0o700))
	pinned := "ascend@sha256:" + strings.Repeat("0", 64)
	for source, want := range map[string]string{
		"a.tar": "./my.site/a.tar", "../b/a.tar": "./b/a.tar", "layout": "./my.site/layout", "/abs/a.tar": "/abs/a.tar",
		`.\a.tar`: "./my.site/a.tar", `..\b\a.tar`: "./b/a.tar", `.\layout`: "./my.site/layout",
		"amd": "amd", "./amd": "./my.site/amd", "host.example/a:1": "host.example/a:1", pinned: pinned, "ascnd": "ascnd",
	} {
		must(t, os.WriteFile("my.site/fleet.yaml", []byte(header+"bundles: [{source: "+source+"}]"), 0o600))
		f, err := Read("my.site/fleet.yaml", nil)
		must(t, err)
		if got := f.Entries[0].Source; got != want {
			t.Errorf("%s stands for %s, want %s", source, got, want)
		}
	}
	f, err := Read("-", strings.NewReader(header+"bundles: [a.tar]"))
	must(t, err)
	if got := f.Entries[0].Source; got != "./a.tar" {
		t.Errorf("on standard input, a.tar stands for %s", got)
	}
}

func TestMistakesGiveLineKeyAndCure(t *testing.T) {
	entry := func(key string) string { return header + "bundles:\n- source: a.tar\n  " + key + "\n" }
	bomb := "x: &a0 [1, 1]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("    x%d: &a%d [*a%d, *a%[3]d]\n", i, i+1, i)
	}
	for text, want := range map[string]string{
		"":                               "1: the file is empty; 'kubectl accel export'",
		"kind: Bundle\nname: a":          `1: kind: this version of kubectl accel reads Fleet, not "Bundle"`,
		header + "bundles: []":           "3: bundles: list from 1 to 16 bundles",
		header + "bundles: [a]\n---\nb:": "5: a Fleet file is one YAML document",
		header + "bundle: [a]":           `3: bundle: unknown key; did you mean "bundles"?`,
		header + "bundles: [a]\nregistry: https://me:hush@h/a": "4: registry: write it as HOST[:PORT]/PATH",
		header + "bundles: [a]\nstorePort: 80":                 "4: storePort: give a port from 1024",
		header + "#" + strings.Repeat("x", MaxSize):            "larger than the limit",

		entry("valeus: {}"):                             `5: bundles[0].valeus: unknown key; did you mean "values"?`,
		entry("source: b.tar"):                          "5: bundles[0].source: the key is also on line 4",
		entry("selector:"):                              "5: bundles[0].selector: it is empty",
		entry("selector: a b c"):                        "5: bundles[0].selector: unable to parse",
		entry(`key: ""`):                                "5: bundles[0].key: it is empty",
		entry("key: site.yaml"):                         "5: bundles[0].key: ",
		entry("inventory: {}"):                          "5: bundles[0].inventory: it is empty",
		entry("inventory: {worker: a pass=hush}"):       "5: bundles[0].inventory.worker[0]: give only the name",
		entry("inputs: ."):                              "5: bundles[0].inputs: inputs are for building",
		entry("values: {a: }"):                          "5: bundles[0].values.a: nothing is set",
		entry(`values: {a: ["b,c"]}`):                   `5: bundles[0].values.a: "b,c" has a comma`,
		entry("args: {a: [-v, 2]}"):                     "5: bundles[0].args.a[1]: write each flag with its value",
		entry("resources: {a: {limits: {cpu: 2GB}}}"):   `5: bundles[0].resources.a.limits.cpu: "2GB" is not a Kubernetes quantity`,
		entry("resources: {a: {limits: {b: 1e-9999}}}"): "is not a Kubernetes quantity",
		entry("tolerations: [a:Never]"):                 "5: bundles[0].tolerations[0]: write it as KEY",
		entry("registryPullSecret: me:hush"):            "5: bundles[0].registryPullSecret: write it as NAMESPACE/NAME",
		entry("patches: [{spec: {}}]"):                  "5: bundles[0].patches[0]: a patch with no target needs kind",
		entry("patches: [none.yaml]"):                   "paths start at the Fleet file's folder",
		entry("objects: [site.yaml]"):                   "5: bundles[0].objects[0]: site.yaml:1: expected a Kubernetes object",
		entry("objects: [.]"):                           "is a folder; give a file",
		entry("objects:\n  - " + bomb):                  "with its aliases expanded",

		entry("resources: {a: {limits: {memroy: 1}}}"): `limits.memroy: a container has no such resource; did you mean "memory"?`,
		entry("resources: {a: {limits: {cpu: -1}}}"):   "limits.cpu: give an amount of 0 or more",
		entry("pools: [{name: a, selector: a b c}]"):   "5: bundles[0].pools[0].selector: unable to parse",

		entry("objects: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n- source: b.tar\n" +
			"  objects: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {b: c}}"): "7: bundles[1].objects[0]: bundles[0] has",
	} {
		_, err := Parse("fleet.yaml", "testdata", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.200s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAdviceNamesKeysWhereFlagsAreRefused(t *testing.T) {
	cause := errors.New(`no "--patch" (--reset-overrides forgets earlier patches): give --store-node, --adopt or 'kubectl accel x --registry'`)
	const want = `no "--patch": give the key storeNode, --adopt or 'kubectl accel x --registry'`
	if err := Reword(cause); err.Error() != want || !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode leaves out the reading of other files, so that no input reaches the disk.
func FuzzDecode(f *testing.F) {
	f.Add(readFile(f, "testdata/fleet.yaml"))
	f.Add([]byte(header + "bundles: [&a {<<: *a, source: x, patches: [{patch: <kept>}], objects: [[*a]]}]"))
	located := regexp.MustCompile(`^fleet\.yaml(:\d+: |: | is )`)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := decode("fleet.yaml", ".", data)
		if err == nil {
			for _, e := range file.Entries {
				for _, part := range append(e.written.Patches, e.written.Objects...) {
					keptPart(part.Node)
				}
			}
			err = file.Err()
		}
		if err != nil && !located.MatchString(err.Error()) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
