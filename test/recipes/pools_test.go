package recipes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestWhichBuiltinValuesAPoolMaySet(t *testing.T) {
	for _, tc := range []struct{ name, own, shared string }{
		{"ascend", "volcano mixedInsert presetVirtualDevice exporter exporterPort noded", "networkPolicy monitor monitorLabels scrapers"},
		{"nvidia", "timeSlicing renameShared migStrategy exporter toolkit", "networkPolicy monitor monitorLabels scrapers"},
		{"amd", "exporter", "monitor monitorLabels"},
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

func TestEachPoolOfNVIDIAHasItsOwnTimeSlicing(t *testing.T) {
	in, replicas := nvidiaInput(t, stored(t, "nvidia", ""), "timeSlicing=2", ""), []int64{2, 1, 4}
	for _, n := range replicas[1:] {
		name := fmt.Sprint("by", n)
		in.Nodes = append(in.Nodes, nvidiaInput(t, in.Revision.Content, "", "label:pool="+name).Nodes...)
		in.Revision.Settings.Pools = append(in.Revision.Settings.Pools,
			record.Pool{Name: name, Selector: "pool=" + name, Values: settings(fmt.Sprint("timeSlicing=", n))})
	}
	planned, err := plan.Make(in)
	check(t, err)
	applied := render.CopiesAmong(planned.Objects)
	for i, node := range planned.Nodes {
		var config string
		for _, set := range planned.DaemonSets {
			for _, read := range render.CopiesAmong(set.Copies) {
				if node.To[set.Label] == set.Hash && slices.Contains(applied, read) {
					config += fmt.Sprint(set.Copies[0].Object["data"])
				}
			}
		}
		n, sliced := replicas[i], strings.Contains(config, "replicas")
		if node.Done.Units != 8*n || sliced != (n > 1) || sliced && !strings.Contains(config, fmt.Sprint("replicas: ", n)) {
			t.Errorf("with %d replicas a node has %d units, and reads %s", n, node.Done.Units, config)
		}
	}
}
