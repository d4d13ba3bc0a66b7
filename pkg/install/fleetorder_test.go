package install_test

import (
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
