package install_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func TestAWatcherRestartsARuntimeOnlyWithConsentAndOnlyOnItsOwnNodes(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.run(w.wrapped(install.RunOptions{})).succeeds()
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.Join(newcomer("b"))
		w.settle()
		w.wantTainted(false, "b")
		w.wantRuntimes("a=,0 b=,0")
		v.stop()

		allowed := w.watch(consent())
		defer allowed.stop()
		w.Join(newcomer("c"))
		allowed.wantIdle()
		w.wantTainted(false, "c")
		w.wantRuntimes("a=,0 b=,0 c=/opt/one,1")

		// A change that has failed does not go on to a second node, nor is it tried again.
		bad := newcomer("d")
		bad.Runtime.Fails = true
		w.Join(bad)
		w.settle()
		restarts := w.Machine("d").Runtime.Restarts
		w.Join(newcomer("e"))
		time.Sleep(time.Hour)
		if d, e := w.Machine("d").Runtime.Restarts, w.Machine("e").Runtime.Restarts; restarts == 0 || d != restarts || e > 0 {
			t.Errorf("d had %d restarts and has %d, and e has %d", restarts, d, e)
		}
		if state := w.history()[0].State; state != install.RevisionDeployed {
			t.Errorf("the revision is %s", state)
		}
	})
}

func TestAWatcherIsNotStoppedByANodeThatWouldStopAnInstall(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.givenCheck("{when: {node.label.firmware: old}, action: stop, reason: Old, message: flash the cards}")
		v := w.watch(install.RunOptions{})
		defer v.stop()
		old := newcomer("old")
		old.Labels = map[string]string{"firmware": "old"}
		w.Join(old)
		w.Join(newcomer("good"))
		time.Sleep(10 * time.Second)
		w.wantTold("old", "AccelFailed", "flash the cards")
		w.settle()
		w.wantTainted(false, "good")
		w.wantTainted(true, "old")
	})
}

func TestAWatcherGivesANewNodeItsPoolAndMovesNoOther(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		pool := install.Pool{Name: "debug", Selector: "pool=debug", Values: map[string]string{"logLevel": "debug"}}
		w.given("1.0", install.Options{Pools: []install.Pool{pool}})
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"pool": "debug"}}}`)
		before := w.plugin("a").UID
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.reimage("a")
		pooled := newcomer("pooled")
		pooled.Labels = map[string]string{"pool": "debug"}
		w.Join(pooled)
		v.wantIdle()
		w.wantPrepared(true, "a")
		if w.plugin("a").UID != before || !slices.Contains(w.plugin("pooled").Spec.Containers[0].Args, "-log-level=debug") {
			t.Errorf("the plugins have %v and %v", w.plugin("a").Spec.Containers[0].Args, w.plugin("pooled").Spec.Containers[0].Args)
		}
	})
}
