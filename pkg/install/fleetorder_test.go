package install_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

func TestADiffOfALaterBundleCountsOnThePlanOfAnEarlierOne(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		const rule = "{apiVersion: site.example/v1, kind: Rule, metadata: {name: a}}"
		edited := strings.Replace(siteMap, "1.10", "two", 1)
		having := func(first, second string) string {
			return file(w.entry(example, "1.0", "objects: ["+first+"]"), w.entry(other, "1.0", "objects: ["+second+"]"))
		}
		diff := func(text string) *run {
			return w.run(w.applyFile(text, install.Options{RunOptions: dryRun()})).writesNothing()
		}
		w.givenFile(having(siteMap, siteMap))
		diff(file(w.entry(other, "1.0", "objects: "+edited))).fails("belongs to bundle example")
		diff(having(siteMap, siteMap+", "+rule)).fails("does not serve")
		for _, text := range []string{having(edited, edited), having(edited+", "+siteKind, edited+", "+rule)} {
			if r := diff(text).succeeds(); !r.result.Changed {
				w.t.Errorf("the diff finds no change in\n%s\n%s", text, r)
			}
			w.givenFile(text)
			if r := diff(text).succeeds(); r.result.Changed {
				w.t.Errorf("the diff finds a change after the install of\n%s\n%s", text, r)
			}
		}
	})
}

func TestTheWatcherIsInstalledAfterTheOtherBundlesOfAFile(t *testing.T) {
	simulate(t, twoVendors(), func(w *world) {
		files := map[string]string{
			"bundle.yaml": "{apiVersion: kubectl-accel.dev/v1, kind: Bundle, name: watcher, version: '1.0', " +
				"workloads: [{name: watcher, manifests: watcher.yaml, scope: cluster}]}",
			"watcher.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: watcher, namespace: default}}",
		}
		w.shelf.publish(w.t, "watcher", "1.0", func(file string) []byte { return []byte(files[file]) })
		text := file("- registry.test/accel/watcher:1.0\n", w.entry(other, "1.0", ""), w.entry(example, "1.0", ""))
		var order []string
		for _, event := range w.givenFile(text).events {
			if event.Bundle != "" {
				order = append(order, event.Bundle)
			}
		}
		if order = slices.Compact(order); !slices.Equal(order, []string{other, example, "watcher"}) {
			w.t.Errorf("the bundles are installed in the order %q", order)
		}
	})
}
