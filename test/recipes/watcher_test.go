package recipes

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/build"
)

// watcherObject renders the watcher with some install values, and returns its first object of a kind.
func watcherObject[T appsv1.Deployment | rbacv1.ClusterRole](t *testing.T, kind, values string) *T {
	t.Helper()
	in := plan.Input{Revision: &record.Revision{Content: stored(t, "watcher", ""), Settings: record.Settings{Values: settings(values)}}}
	var err error
	in.Values, err = plan.Values(in.Revision, nil)
	check(t, err)
	made, err := plan.Make(in)
	check(t, err)
	for _, obj := range made.Objects {
		if obj.GetKind() == kind {
			typed := new(T)
			check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
			return typed
		}
	}
	t.Fatalf("the watcher has no %s", kind)
	return nil
}

func TestTheWatcherGetsOnlyTheConsentThatWasGiven(t *testing.T) {
	const always = "install --watch --listen=:9740 --timeout=5m"
	plain := watcherObject[appsv1.Deployment](t, "Deployment", "").Spec.Template.Spec
	if got := strings.Join(plain.Containers[0].Args, " "); got != always {
		t.Errorf("by default the arguments are %s", got)
	}
	pod := watcherObject[appsv1.Deployment](t, "Deployment", "startupTaint=a.b/c allowRuntimeRestart=true").Spec.Template.Spec
	if got := strings.Join(pod.Containers[0].Args, " "); got != always+" --allow-runtime-restart --startup-taint=a.b/c" {
		t.Errorf("the arguments are %s", got)
	}
	want := append(slices.Clone(plain.Tolerations), corev1.Toleration{Key: "a.b/c", Operator: corev1.TolerationOpExists})
	if !slices.Equal(pod.Tolerations, want) {
		t.Errorf("the pod tolerates %v, want %v", pod.Tolerations, want)
	}
}

// The first node of its kind may need any object of a workload that runs on nodes.
func TestTheWatcherMayMakeWhatTheBuiltinBundlesPutOnNodes(t *testing.T) {
	rules := watcherObject[rbacv1.ClusterRole](t, "ClusterRole", "").Rules
	for _, name := range build.Builtins() {
		content := stored(t, name, "")
		renderer, err := render.New(&record.Revision{Content: content})
		check(t, err)
		for _, workload := range content.Recipe.Workloads {
			for _, obj := range renderer.Manifests(workload.Name) {
				resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
				need := rbacv1.PolicyRule{
					APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, ResourceNames: []string{obj.GetName()},
					Verbs: []string{"get", "create", "patch"},
				}
				if strings.HasSuffix(obj.GetKind(), "Role") {
					need.Verbs = append(need.Verbs, "bind", "escalate")
				}
				if covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{need}); !covered && !workload.ServesCluster() {
					t.Errorf("for %s, add to manifests/watcher/watcher/rbac.yaml: %v on %s %s", name, need.Verbs, resource.Resource, obj.GetName())
				}
			}
		}
	}
}
