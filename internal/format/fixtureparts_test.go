package format_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestOptionalPartsOfVersion2StayReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-parts.json"))
	check(t, err)
	r := &rev.Content.Recipe
	w, fact := r.Workloads[len(r.Workloads)-1], r.Cluster[0]
	if !r.NeedsPart(w.When) || !w.Creates[0].FromNodes || w.Patches[0].Replace[0].New != "b" || !r.Checks[0].ServesCluster() ||
		!r.NeedsPart(fact.When) || fact.Deployment.Lacks[0] != "example" || r.Smoke[0].SchedulerName != "example" {
		t.Errorf("the recipe opens as %+v", r)
	}
	_, err = r.Resolve(recipe.StageInstall, map[string]string{"monitor": "true"}, nil)
	if err == nil || !strings.Contains(err.Error(), "monitor.zip") {
		t.Errorf("turning on the part that the bundle lacks gives %v", err)
	}
}
