package plan

import (
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestWhatRunsBesideTheHostJob(t *testing.T) {
	p := &planner{recipe: &recipe.Recipe{Workloads: []recipe.Workload{{Name: "plugin", StartsEarly: true}, {Name: "exporter"}}}}
	var sets []*render.DaemonSet
	for _, workload := range p.recipe.Workloads {
		set := &render.DaemonSet{Object: new(appsv1.DaemonSet), Workload: workload.Name, Label: workload.Name, Hash: "new-" + workload.Name}
		set.Object.Spec.Template.Spec.Containers = []corev1.Container{{Image: workload.Name}}
		sets = append(sets, set)
	}
	steps := []protocol.HostStep{{Name: "folder"}, {Name: "toolkit", Packages: new(protocol.Packages)}}
	for name, test := range map[string]struct {
		// needed is the host step that needs work.
		needed          string
		from            record.Placement
		serving, adopts bool
		early, pull     []string
	}{
		"no Job":                {},
		"a short Job":           {needed: "folder", early: []string{"plugin"}},
		"a long Job":            {needed: "toolkit", early: []string{"plugin"}, pull: []string{"exporter"}},
		"a node in service":     {needed: "folder", from: record.Placement{"plugin": "old"}, serving: true, pull: []string{"exporter", "plugin"}},
		"a killed run's pod":    {needed: "folder", from: record.Placement{"plugin": "old"}},
		"another tool's pod":    {needed: "folder", adopts: true},
		"a plugin outside pods": {needed: "folder", serving: true},
	} {
		to := record.Placement{"plugin": "new-plugin", "exporter": "new-exporter"}
		d := &draft{Snapshot: new(Snapshot), from: test.from, to: to, sets: sets}
		if test.adopts {
			d.to[record.EvictLabel("x", "kube-system", "theirs")] = record.Evicted
		}
		n := &Node{From: d.from, To: d.to, Serving: test.serving}
		if test.needed != "" {
			n.Steps, d.rec.Drift = steps, []string{test.needed}
		}
		n.Early = p.early(n, d)
		early, pull := slices.Sorted(maps.Keys(n.Early)), d.imagesToPull(n)
		if !slices.Equal(early, test.early) || !slices.Equal(pull, test.pull) {
			t.Errorf("%s: it starts %v and pulls %v, want %v and %v", name, early, pull, test.early, test.pull)
		}
	}
}
