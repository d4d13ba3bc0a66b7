package install_test

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func purge() install.UninstallOptions { return install.UninstallOptions{Purge: true} }

func TestAPurgeLeavesTheClusterAsItWasFound(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"example.com/card": "x1"}}}`)
		w.Patch("Node", "", "b", `{"metadata": {"labels": {"example.com/card": "theirs"}}}`)
		w.Create(`{apiVersion: v1, kind: Namespace, metadata: {name: example-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: plugin, namespace: example-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings-1.0, namespace: example-system}, data: {mode: theirs}}`)
		found := w.state()
		w.runIdle(w.install("1.0", install.Options{OverwriteLabels: true})).
			fails("settings-1.0 exists, was not created by kubectl accel", "--adopt")
		w.run(w.install("1.0", install.Options{OverwriteLabels: true, Adopt: true})).succeeds().says("adopt ConfigMap settings-1.0")
		w.run(w.uninstall(purge())).succeeds().leaves("a", install.StateRemoved, "").says("restore ConfigMap settings-1.0")
		w.wantState(found)
		w.wantIdle(w.uninstall(purge()))
	})
}

func TestAnUninstallKeepsTheHostsAndTheDefinitions(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", withValue("exporter", "true"))
		w.wantObject(true, "Monitor", "example-system", "exporter")
		w.run(w.uninstall(install.UninstallOptions{})).succeeds().says("--purge undoes that too")
		w.settle()
		w.wantObject(false, "Namespace", "", "example-system")
		w.wantObject(true, "CustomResourceDefinition", "", "monitors.example.com")
		if steps := w.Machine("a").Steps; len(steps) != 2 {
			w.t.Errorf("the host has the steps %v", steps)
		}
	})
}

func TestAnUninstallRefusesWhatItCannotDoSafely(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.Patch("Node", "", "b", `{"metadata": {"labels": {"`+record.SkipLabel+`": "true"}}}`)
		w.runIdle(w.uninstall(purge())).fails("cannot be purged", ": b")

		w.givenHolder("a")
		w.runIdle(w.uninstall(install.UninstallOptions{})).fails("default/training", "--allow-in-use")
		w.run(w.uninstall(install.UninstallOptions{RunOptions: dryRun()})).fails("default/training").says("delete DaemonSet").writesNothing()
		w.run(w.uninstall(install.UninstallOptions{AllowInUse: true})).succeeds()
		w.wantObject(true, "Pod", "default", "training")
	})
}

func TestAPurgeWaitsForANodeThatIsDown(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		found := w.state()
		w.given("1.0", install.Options{})
		w.setDown("b", true)
		w.run(w.uninstall(purge())).failsWith(install.ErrPartial).leaves("b", install.StateFailed, "NodeNotReady")
		w.mend("b")
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(found)
	})
}

func TestANamespaceStaysUnlessItIsSeenToHoldNothing(t *testing.T) {
	shelf := newShelf(t)
	for name, c := range map[string]struct {
		strike fault
		says   string
	}{
		"it holds a user's object": {func(r *run) {
			r.w.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: example-system}}")
		}, "holds ConfigMap notes"},
		"it holds a copy of ours": {func(r *run) {
			r.w.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, namespace: example-system, " +
				"labels: {" + record.BundleLabel + ": example}}}")
		}, "holds ConfigMap copy"},
		"a list is refused": {deny("list", "services"), "you may not list its services"},
		"an API is away":    {refuse(request("get", "/apis/rbac.authorization.k8s.io/v1")), "cannot tell the kinds of rbac.authorization"},
	} {
		t.Run(name, func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.given("1.0", install.Options{})
				w.run(w.uninstall(install.UninstallOptions{}), c.strike).succeeds().says("Namespace example-system stays", c.says)
				w.settle()
				w.wantObject(true, "Namespace", "", "example-system")
			})
		})
	}
}

func TestAnUninstallLeavesAnotherBundleWorking(t *testing.T) {
	both := carded("a")
	both.Cards = append(both.Cards, cardsOf(other))
	simulate(t, []memcluster.Machine{both}, func(w *world) {
		w.run(w.installBundle(other, "1.0", install.Options{})).succeeds()
		alone, plugin := w.state(), w.Plugin("a", resourceOf(other)).UID
		w.given("1.0", install.Options{})
		if names, err := w.client().Installed(w.t.Context()); err != nil || len(names) != 2 {
			w.t.Errorf("installed: %v, %v", names, err)
		}
		w.run(w.uninstall(purge())).succeeds()
		w.wantState(alone)
		if w.Plugin("a", resourceOf(other)).UID != plugin {
			w.t.Error("the other bundle's plugin was restarted")
		}
		w.run(w.rollback(install.RollbackOptions{})).failsWith(install.ErrNotInstalled).fails("installed: other").writesNothing()
	})
}

func TestAnUninstallRemovesTheLoginThatAKilledRunLeft(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.installBundle(other, "1.0", install.Options{})).succeeds()
		w.given("1.0", install.Options{})
		w.Create(`{apiVersion: v1, kind: Secret, metadata: {name: accel-run-` + example + `, namespace: accel-system}}`)
		w.run(w.uninstall(install.UninstallOptions{})).succeeds()
		if w.Get("Secret", record.Namespace, "accel-run-"+example) != nil {
			w.t.Error("the login is still in the cluster")
		}
	})
}
