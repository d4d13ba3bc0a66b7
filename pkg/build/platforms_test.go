package build

import (
	"strings"
	"testing"
)

func TestABundleClaimsThePlatformsThatWork(t *testing.T) {
	const images = `
images: [{name: plugin, base: scratch}, {name: x86, base: scratch, platforms: amd64}]
workloads:
- {name: exporter, manifests: exporter.yaml}
- name: plugin
  manifests: plugin.yaml
`
	plugin := func(image, more string) string {
		return strings.Replace(daemonSet, "image: plugin}]",
			"image: "+image+"}], volumes: [{name: v, hostPath: {path: /var/lib/kubelet}}]"+more, 1)
	}
	patch := func(when, pod string) string {
		return "  patches: [{when: " + when + ", merge: {spec: {template: {spec: {" + pod + "}}}}}]"
	}
	const affinity = ", affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: NotIn, values: [arm64]}]}]}}}"
	both, one := []string{amd64, arm64}, []string{amd64}
	f := newFixture(t, "")
	for name, tc := range map[string]struct {
		plugin, exporter, recipe string
		want                     []string
	}{
		"only the exporter lacks one": {plugin("plugin", ""), "x86", "", both},
		"the plugin lacks one":        {plugin("x86:v1", ""), "plugin", "", one},
		"its init container does":     {plugin("plugin", ", initContainers: [{name: i, image: x86}]"), "plugin", "", one},
		"a node selector":             {plugin("plugin", ", nodeSelector: {kubernetes.io/arch: amd64}"), "plugin", "", one},
		"an affinity":                 {plugin("plugin", affinity), "plugin", "", one},
		"a condition":                 {plugin("plugin", ""), "plugin", "  when: {node.machine: x86_64}", one},
		"a skip":                      {plugin("plugin", ""), "plugin", "  skip: [{when: {node.arch: arm64}, message: m}]", one},
		"a skip of some nodes": {plugin("plugin", ""), "plugin", "  skip: [{when: {node.arch: arm64, node.role: master}, message: m}]",
			both},
		"a check": {plugin("plugin", ""), "plugin",
			"checks: [{when: {node.arch: arm64}, action: skip, reason: Arm, message: m}]", one},
		"a patch that adds an image": {plugin("plugin", ""), "plugin", patch("{version: 1.0}", "containers: [{name: b, image: x86}]"), one},
		"a patch that swaps it":      {plugin("x86", ""), "plugin", patch("{node.arch: arm64}", "containers: [{name: a, image: plugin}]"), both},
	} {
		f.recipe(images + tc.recipe)
		f.beside("plugin.yaml", tc.plugin)
		f.beside("exporter.yaml", strings.NewReplacer("{name: a}", "{name: b}", "plugin", tc.exporter).Replace(daemonSet))
		b := f.build()
		f.equal(name+": the lock", b.Lock.Platforms, tc.want)
		// A lock may list all that was asked for.
		b.Lock.Platforms = both
		summary, err := b.Inspect(t.Context())
		f.must(err)
		f.equal(name+": the summary", summary.Platforms, tc.want)
	}

	f.Platforms = []string{arm64}
	f.recipe(images)
	f.beside("exporter.yaml", strings.Replace(daemonSet, "{name: a}", "{name: b}", 1))
	for _, manifest := range []string{plugin("x86", ""), plugin("plugin", affinity)} {
		f.beside("plugin.yaml", manifest)
		f.fails("would provide no device", "linux/arm64")
	}
}
