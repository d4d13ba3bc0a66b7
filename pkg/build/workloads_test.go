package build

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/build/buildtest"
)

const withWorkload = "images: [{name: plugin, base: scratch}]\nworkloads:\n- name: plugin\n  manifests: m\n"

func pod(image string) string {
	return "# A pod.\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  hostPID: yes\n  containers:\n  - image: " + image + "\n"
}

func TestPlainManifests(t *testing.T) {
	f := newFixture(t, withWorkload)
	f.beside("m/b/pod.yml", "\ufeff---\r\n"+strings.ReplaceAll(pod("plugin:v1"), "\n", "\r\n")+"---\r\n")
	f.beside("m/a.json", `{"apiVersion": "v1", "kind": "List", "items": [
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "${version}", "b": "on"}}]}`)
	f.beside("m/README.md", "text")
	f.beside("m/._a.json", "\x00")
	f.equal("manifests", string(f.build().Manifests["plugin"]), `apiVersion: v1
data:
  a: ${version}
  b: "on"
kind: ConfigMap
metadata:
  name: a
---
apiVersion: v1
kind: Pod
metadata:
  name: a
spec:
  containers:
  - image: plugin:v1
  hostPID: true
`)
}

func TestBadManifestsAreNamed(t *testing.T) {
	f := newFixture(t, withWorkload)
	f.fails("/m does not exist")
	f.beside("m/a.yaml", "# nothing")
	f.fails("/m has no Kubernetes objects")
	for content, want := range map[string]string{
		pod("busybox:1"):                                          "m/a.yaml:2: Pod a names the image busybox:1, which is not in the bundle",
		pod("registry.example/plugin"):                            "names the image registry.example/plugin",
		pod("plugin:5000/other"):                                  "names the image plugin:5000/other",
		pod("plugin@sha256:0a"):                                   "names the image plugin@sha256:0a",
		pod("plugin") + "  hostPID: no":                           `m/a.yaml:9: mapping key "hostPID" already defined`,
		pod("plugin") + "---\nkind: Pod":                          "m/a.yaml:10: a Kubernetes object needs apiVersion",
		pod("plugin") + "---\n- a":                                "m/a.yaml:10: this is not a Kubernetes object",
		pod("a") + "---\n" + pod("a"):                             "Pod a is in both",
		pod("plugin") + "  a: [":                                  "m/a.yaml:9: ",
		pod("plugin") + "  a: &a {<<: *a}":                        "contains itself",
		pod("plugin") + "  initContainers: [{image: busybox}]":    "names the image busybox",
		pod("plugin") + "  volumes: [{image: {reference: data}}]": "names the image data",
	} {
		f.beside("m/a.yaml", content)
		f.fails("workload plugin", want)
	}
	f.beside("m/a.yaml", pod("plugin"))
	f.recipe(withWorkload + "  patches: [{kind: Pod, merge: {spec: {containers: [{name: side, image: busybox}]}}}]")
	f.fails("a patch in the recipe names the image busybox")
	f.recipe(withWorkload + "  patches: [{kind: Pod, name: b, args: -v}]")
	f.fails("a patch selects Pod b, but")
}

const daemonSet = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: a}
spec: {template: {spec: {containers: [{name: a, image: plugin}]}}}
`

func TestWhatInstallWouldRefuseFailsTheBuild(t *testing.T) {
	f := newFixture(t, withWorkload)
	for _, tc := range []struct{ old, new, want string }{
		{"image: plugin", "image: plugin, volumeMount: []", `unknown field "spec.template.spec.containers[0].volumeMount"`},
		{"image: plugin", "image: plugin, env: [{name: A, value: 1}]", "env.value must be text; put quotes around the number"},
		{"image: plugin", "image: plugin, command: run", "command cannot be of type string"},
		{"[{name: a, image: plugin}]", "[]", "its pod has no container"},
		{"apps/v1", "extensions/v1beta1", "write apps/v1"},
		{"kind: DaemonSet", "kind: Rollout", "cannot point the image plugin at the bundle"},
		{"containers:", "volumes: [{name: v, image: {reference: plugin}}], containers:", "cannot point the image volume v"},
	} {
		f.beside("m/a.yaml", strings.Replace(daemonSet, tc.old, tc.new, 1))
		f.fails("m/a.yaml:1: ", tc.want)
	}

	f.beside("m/a.yaml", daemonSet+"---\n{apiVersion: v1, kind: Service, metadata: {name: a}}")
	f.recipe(withWorkload + "  patches: [{merge: {spec: {template: {spec: {hostNetwrok: true}}}}}]")
	f.fails(`a patch in the recipe, on DaemonSet a: unknown field "spec.template.spec.hostNetwrok"`)
	f.recipe(withWorkload + "  patches: [{kind: Service, args: -v}]")
	f.fails("gives args to Service a, which has no container")
	const mountsIntoSide = "{container: side, mounts: [{name: sys, host: /sys}]}"
	f.recipe(withWorkload + "  patches: [" + mountsIntoSide + "]")
	f.fails("a patch names the container side, which DaemonSet a lacks")
	f.recipe(withWorkload + "  patches: [{merge: {spec: {template: {spec: {containers: [{name: side, image: plugin}]}}}}}, " +
		mountsIntoSide + "]")
	f.build()
	f.recipe(withWorkload +
		"  patches: [{merge: {spec: {minReadySeconds: '${version}', template: {spec: {volumes: [{name: v, $patch: delete}]}}}}}]")
	f.build()
	f.equal("warned that no node takes it", has(f.warnings, "lists no devices"), true)
}

func TestDaemonSetsOfOneName(t *testing.T) {
	f := newFixture(t, withWorkload+"- {name: other, manifests: n}")
	f.beside("m/a.yaml", daemonSet)
	f.beside("n/a.yaml", strings.Replace(daemonSet, "{name: a}", "{name: a, namespace: other}", 1))
	f.fails("m/a.yaml:1 and ", "n/a.yaml:1 have a DaemonSet called a")

	f.recipe(withWorkload + "  when: {node.arch: amd64}\n- {name: other, manifests: n, when: {node.arch: arm64}}")
	f.equal("workloads", len(f.build().Manifests), 2)
}

// Every patch is checked, whichever release it is for. No image is looked for, so nothing is fetched.
func TestBuiltinWorkloadsPassTheChecks(t *testing.T) {
	f := newFixture(t, "")
	for _, name := range Builtins() {
		src, err := LoadBuiltin(name)
		f.must(err)
		b, err := newBuilder(t.Context(), src, f.Options, false)
		f.must(err)
		for i, w := range b.recipe.Workloads {
			for _, written := range src.Recipe.Workloads {
				if written.Name == w.Name && written.Manifests == w.Manifests {
					b.recipe.Workloads[i].Patches = written.Patches
				}
			}
		}
		_, err = b.workloads(t.Context())
		f.must(err)
	}
}

func TestKustomization(t *testing.T) {
	f := newFixture(t, withWorkload)
	f.beside("base/kustomization.yaml", "\ufeffresources: [pod.yaml]\r\n")
	// Kustomize, unlike kubectl, takes yes for text.
	f.beside("base/pod.yaml", strings.Replace(pod("registry.example/vendor:1"), "yes", "true", 1))
	f.beside("m/kustomization.yaml", "resources: [../base]")
	f.fails("base/pod.yaml:8: Pod a names the image registry.example/vendor:1")

	f.beside("m/x.conf", "text")
	f.beside("m/kustomization.yaml", `
resources: [../base]
namespace: x1
images: [{name: registry.example/vendor, newName: plugin}]
configMapGenerator: [{name: conf, files: [key=x.conf]}]
`)
	got := string(f.build().Manifests["plugin"])
	for _, want := range []string{"image: plugin:1", "namespace: x1", "key: text"} {
		f.equal(want+" in "+got, strings.Contains(got, want), true)
	}
}

func TestKustomizeStaysInTheRecipesFolder(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("kustomize fetched %s", r.URL) }))
	defer server.Close()
	f := newFixture(t, withWorkload)
	outside := t.TempDir()
	buildtest.Write(t, outside, "pod.yaml", pod("plugin"))
	f.beside("m/pod.yaml", pod("plugin"))
	f.must(os.Symlink(outside, filepath.Join(f.dir, "m", "link")))
	for text, want := range map[string]string{
		"resources: [URL]":                                "is remote",
		"bases: ['git::URL']":                             "is remote",
		"components: [URL]":                               "is remote",
		"crds: [URL]":                                     "is remote",
		"configurations: [URL]":                           "is remote",
		"openapi: {path: URL}":                            "is remote",
		"patches: [{path: URL}]":                          "is remote",
		"patchesJson6902: [{path: URL}]":                  "is remote",
		"patchesStrategicMerge: [URL]":                    "is remote",
		"replacements: [{path: URL}]":                     "is remote",
		"configMapGenerator: [{name: a, files: [a=URL]}]": "is remote",
		"secretGenerator: [{name: a, env: URL}]":          "is remote",
		"helmCharts: [{name: a}]":                         "no Helm and no plugins",
		"transformers: [pod.yaml]":                        "no Helm and no plugins",
		"resources: [../../pod.yaml]":                     "is outside the recipe's folder",
		"resources: [" + outside + "/pod.yaml]":           "is outside the recipe's folder",
		"resources: [link/pod.yaml]":                      "outside the recipe's folder and --inputs",
		"resources: [absent.yaml]":                        "absent.yaml",
		"resuorces: [pod.yaml]":                           `unknown field "resuorces"`,
	} {
		f.beside("m/kustomization.yaml", strings.ReplaceAll(text, "URL", server.URL+"/a.yaml"))
		f.fails("m/kustomization.yaml: ", want)
	}
	f.beside("m/kustomization.yaml", "resources: [pod.yaml]\nreplacements: [{source: {kind: Pod}, targets: [null]}]")
	f.fails("m: kustomize: ", "an empty entry")
}
