package install_test

import (
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// givenOperator has an operator's DaemonSet serve the nodes whose label "deploy" is on.
// It returns the install of a release that knows that label as the DaemonSet's switch.
func (w *world) givenOperator(switches map[string]string) func(install.Options) command {
	for node, value := range switches {
		w.relabel(node, "deploy", value)
	}
	w.Create(strings.NewReplacer(`cards: "yes"`, `deploy: "on"`,
		"namespace: kube-system}", "namespace: kube-system, labels: {app.kubernetes.io/managed-by: gpu-operator}}",
	).Replace(testdata(w.t, "legacy.yaml")))
	w.settle()
	files := exampleFiles(w.t, example, "1.0")
	w.shelf.publish(w.t, example, "switch", func(file string) []byte {
		return []byte(strings.Replace(string(files(file)), "- podLabels: {app: legacy-example}", "- {container: plugin, switch: deploy}", 1))
	})
	return func(opts install.Options) command { return w.install("switch", opts) }
}

func (w *world) wantSwitch(node, want string) {
	w.t.Helper()
	if got := w.Get("Node", "", node).GetLabels()["deploy"]; got != want {
		w.t.Errorf("the switch of %s is %q, want %q", node, got, want)
	}
}

func TestNodesLeaveAnOperatorByItsOwnLabel(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		installing := w.givenOperator(map[string]string{"a": "on", "b": "on"})
		found, untouched := w.state(), w.Get("DaemonSet", "kube-system", "legacy").GetGeneration()
		w.runIdle(installing(install.Options{})).fails("DaemonSet kube-system/legacy", "--adopt")

		w.run(installing(adoptOnly("a"))).succeeds().says("deploy=false")
		w.wantServed("1.0", "a")
		w.wantServed("legacy", "b")
		w.wantSwitch("a", "false")
		w.run(w.reconcile(install.Options{AllNodes: true})).succeeds()
		w.wantServed("1.0", "a", "b")
		w.wantIdle(w.reconcile(install.Options{}))

		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).succeeds().leaves("a", install.StateReady, "HandedBack")
		w.wantServed("legacy", "a", "b")
		w.runIdle(installing(install.Options{})).fails("--adopt")
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(found)
		if w.Get("DaemonSet", "kube-system", "legacy").GetGeneration() != untouched {
			w.t.Error("the operator's DaemonSet was edited")
		}
	})
}

func TestAnUninstallTurnsOnOnlyTheSwitchesThatWeTurnedOff(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		installing := w.givenOperator(map[string]string{"a": "on", "b": "false"})
		w.run(installing(install.Options{Adopt: true})).succeeds()
		w.wantServed("1.0", "a", "b")
		w.run(w.uninstall(purge())).succeeds()
		w.wantSwitch("a", "on")
		w.wantSwitch("b", "false")
	})
}

func TestASwitchThatWasTurnedOnAgainIsMended(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.givenOperator(map[string]string{"a": "on"})(install.Options{Adopt: true})).succeeds()
		w.doom("a", memcluster.NeverStarts, labelled("app", "legacy-example")) // The cluster fails a test in which two plugins run.
		w.relabel("a", "deploy", "on")
		w.settle()
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantSwitch("a", "false")
		w.wantServed("1.0", "a")
	})
}

func TestANodeThatFailsGoesBackToTheOperator(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		installing := w.givenOperator(map[string]string{"a": "on"})
		w.doom("a", memcluster.Crashes, labelled("version", "1.0"))
		w.run(installing(adoptOnly("a"))).fails()
		w.wantSwitch("a", "on")
		w.wantServed("legacy", "a")
	})
}
