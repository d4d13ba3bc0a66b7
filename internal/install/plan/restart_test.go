package plan_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// A step that is made with other values than the survey checks would need a restart in every run.
func TestARestartAfterAnAdoptionMakesTheStepsThatTheSurveyChecks(t *testing.T) {
	m, rev := newMachine("n", "amd64", 8), revision(t, 1, "1", nil)
	rev.Content.Recipe.Host = []recipe.HostStep{
		{Name: "settings", File: &recipe.HostFile{Path: "/etc/x", Content: "${naming}"}},
		{Name: "wrapper", Runtime: &recipe.HostRuntime{Handler: "x", Program: "/opt/${naming}"}},
	}
	old := predecessor([]string{"-naming=mixed"}, m)
	in := input(t, rev, m)
	in.Predecessors, in.Adopt, in.AllowRestart = []appsv1.DaemonSet{old}, true, true
	survey, err := plan.SurveyTask(&rev.Content, in.Values)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(survey.Steps, mustPlan(t, in).Nodes[0].Restart.Task.Steps); diff != "" {
		t.Errorf("the restart differs from the survey:\n%s", diff)
	}
}
