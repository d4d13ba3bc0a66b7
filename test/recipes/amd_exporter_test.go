package recipes

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestAMDExporterIsProbedWhereItsReleaseCanFail(t *testing.T) {
	manifest, err := os.ReadFile("../../manifests/amd/exporter/daemonset.yaml")
	if err != nil {
		t.Fatal(err)
	}
	r := amdRecipe(t)
	renderer, err := render.New(&record.Revision{Content: record.Content{
		Recipe: *r, Manifests: map[string]string{"exporter": string(manifest)},
		Lock: bundle.Lock{Images: []bundle.Image{{Name: "amd-metrics-exporter", Platforms: []bundle.ImagePlatform{{Platform: "linux/amd64"}}}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for version, want := range map[string]string{"v1.3.1": "/metrics", "v1.4.0": "/gpumetrics", "v1.5.1": "/gpumetrics"} {
		vars := amdVars(t, r, "exporter=true")
		vars["exporterVersion"] = []string{version}
		sets, err := renderer.DaemonSets(workloadOf(r, "exporter"), render.Target{Vars: vars, Platform: "linux/amd64"})
		if err != nil {
			t.Fatal(err)
		}
		probe := sets[0].Object.Spec.Template.Spec.Containers[0].ReadinessProbe
		if probe.HTTPGet == nil || probe.HTTPGet.Path != want || probe.HTTPGet.Port.StrVal != "metrics" {
			t.Errorf("%s: the probe is %v, want %s", version, probe, want)
		}
	}
}

func workloadOf(r *recipe.Recipe, name string) *recipe.Workload {
	return &r.Workloads[slices.IndexFunc(r.Workloads, func(w recipe.Workload) bool { return w.Name == name })]
}

func TestAMDExporterGetsTheMonitorThatTheClusterKnows(t *testing.T) {
	r, manifests := amdRecipe(t), map[string]string{}
	for _, name := range []string{"service-monitor", "pod-monitor"} {
		manifest, err := os.ReadFile("../../manifests/amd/" + name + "/monitor.yaml")
		if err != nil {
			t.Fatal(err)
		}
		manifests[name] = string(manifest)
	}
	renderer, err := render.New(&record.Revision{Content: record.Content{Recipe: *r, Manifests: manifests}})
	if err != nil {
		t.Fatal(err)
	}
	const both = "cluster.serviceMonitor=true cluster.podMonitor=true "
	for changes, want := range map[string]string{
		"exporter=true":                     "",
		both:                                "",
		both + "exporter=true monitor=none": "",
		both + "exporter=true monitorLabels=release=15": "ServiceMonitor 15",
		both + "exporter=true monitor=pod":              "PodMonitor",
		"cluster.podMonitor=true exporter=true":         "PodMonitor",
	} {
		vars, got := amdVars(t, r, changes), ""
		for name := range manifests {
			if workload := workloadOf(r, name); workload.When.Holds(vars) {
				objects, err := renderer.Shared(workload, vars)
				if err != nil {
					t.Fatal(err)
				}
				got += strings.TrimSpace(objects[0].GetKind() + " " + objects[0].GetLabels()["release"])
			}
		}
		if got != want {
			t.Errorf("with %s: got %q, want %q", changes, got, want)
		}
	}
}
