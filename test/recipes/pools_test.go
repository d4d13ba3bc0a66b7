package recipes

import (
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestWhichBuiltinValuesAPoolMaySet(t *testing.T) {
	for _, tc := range []struct{ name, own, shared string }{
		{"ascend", "volcano mixedInsert presetVirtualDevice exporter exporterPort noded", "networkPolicy monitor monitorLabels scrapers"},
	} {
		content := stored(t, tc.name, "")
		renderer, err := render.New(&record.Revision{Content: content})
		check(t, err)
		vars, err := content.Recipe.Resolve(recipe.StageInstall, nil, nil)
		check(t, err)
		for want, values := range map[bool]string{false: tc.own, true: tc.shared} {
			for value := range strings.FieldsSeq(values) {
				if use := renderer.SharedUse(value, vars); vars[value] == nil || (use != "") != want {
					t.Errorf("%s: value %s is %q, and shapes %q", tc.name, value, vars[value], use)
				}
			}
		}
	}
}
