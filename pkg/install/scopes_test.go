package install_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func TestAPlanForAllNodesShowsWhatThoseOutsideTheLastScopeGet(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		old := memcluster.All[*appsv1.DaemonSet](w.Cluster)[0]
		w.given("1.0", install.Options{Selector: new(corev1.LabelHostname + "=a"), Values: map[string]string{"logLevel": "debug"}})

		r := w.run(w.reconcile(install.Options{RunOptions: dryRun(), AllNodes: true})).succeeds()
		if moves := r.result.Moves; len(moves) != 1 || !slices.Equal(moves[0].Nodes, []string{"b"}) ||
			!strings.Contains(moves[0].Diff, "-        - -log-level=info\n+        - -log-level=debug\n") {
			w.t.Errorf("want the change of flag on b\n%s", r)
		}

		w.Delete("DaemonSet", old.Namespace, old.Name)
		w.settle()
		r = w.run(w.reconcile(install.Options{})).succeeds()
		outside := r.result.OutOfScope
		if !r.result.Scope.Remembered || len(outside) != 1 || outside[0].Name != "b" || outside[0].State != install.StateFailed {
			w.t.Errorf("want b named as failed, outside a remembered scope\n%s", r)
		}
	})
}

func TestAnEditThatThePluginNeedsCostsOnlyTheCanary(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		ds := memcluster.All[*appsv1.DaemonSet](w.Cluster)[0]
		w.Patch("DaemonSet", ds.Namespace, ds.Name,
			`{"spec": {"template": {"spec": {"containers": [{"name": "plugin", "workingDir": "/tmp"}]}}}}`)
		w.settle()
		for _, node := range []string{"a", "b"} {
			w.doom(node, memcluster.Crashes, func(pod *corev1.Pod) bool {
				return pod.Namespace == ds.Namespace && pod.Spec.Containers[0].WorkingDir == ""
			})
		}
		untouched := w.plugin("b").UID
		w.run(w.reconcile(install.Options{})).fails("failed on a").leaves("b", install.StatePending, install.ReasonHeldBack)
		if w.wantServed("1.0", "a", "b"); w.plugin("b").UID != untouched {
			w.t.Error("the plugin of b was restarted")
		}
	})
}

func TestSelectorsThatStandInForPoolsAreWarnedOf(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		on := func(node, level string) install.Options {
			return install.Options{Selector: new(corev1.LabelHostname + "=" + node), Values: map[string]string{"logLevel": level}}
		}
		w.given("1.0", on("a", "debug"))
		w.run(w.install("1.0", on("b", "info"))).succeeds().says("belong to the whole bundle", "includes a applies", "pool")
		w.runIdle(w.rollback(install.RollbackOptions{})).fails("revision 1 was for -l", "rollback example 1", "pool")
		w.wantArgs("b", "-log-level=info")

		w.run(w.rollback(install.RollbackOptions{Revision: new(1)})).succeeds()
		w.wantArgs("b", "-log-level=debug")
		if r := w.run(w.install("1.0", on("b", "debug"))).succeeds(); strings.Contains(r.String(), "whole bundle") {
			w.t.Errorf("spreading the same settings is warned of\n%s", r)
		}
	})
}
