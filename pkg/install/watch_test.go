package install_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func isPlaced(pod *corev1.Pod) bool { return pod.Labels["kubectl-accel.dev/placement"] != "" }

func TestAWatcherServesTheNodesThatJoinAndIsIdleOtherwise(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.run(w.installBundle(other, "1.0", install.Options{})).succeeds()
		v := w.watch(install.RunOptions{})
		defer v.stop()
		v.wantIdle()
		if writes := v.Writes(); len(writes) > 0 {
			t.Errorf("with nothing to do, the watcher wrote %v", writes)
		}

		both, bare := newcomer("both"), newcomer("bare")
		both.Cards, bare.Cards = append(both.Cards, cardsOf(other)), nil
		w.Join(both)
		w.Join(bare)
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			if w.plugin("both") == nil || w.Plugin("both", resourceOf(other)) == nil {
				w.wantTainted(true, "both")
			}
		}
		w.wantServed("1.0", "both")
		w.wantTainted(false, "both", "bare")
		w.wantTold("both", "AccelTaintRemoved", startupTaint)
		if served, none := w.told("both", "AccelServed"), w.told("bare", "AccelNoDevice"); len(served) != 2 || len(none) != 2 {
			t.Errorf("the Events are %q and %q", served, none)
		}
		v.wantIdle()
		v.wantAnswer("/metrics", http.StatusOK, `accel_watch_nodes{bundle="example",state="served"} 3`,
			`accel_watch_nodes{bundle="other",state="no_device"} 4`, "accel_watch_taints_removed_total 2")
		// The first node with the other bundle's cards needed objects that its revision had not made.
		w.wantIdle(w.installBundle(other, "1.0", install.Options{}))
		if history := w.history(); len(history) != 1 {
			t.Errorf("the revisions are %+v", history)
		}
	})
}

func TestAWatcherServesTheNodesThatReturn(t *testing.T) {
	fleet := []memcluster.Machine{carded("imaged"), carded("away"), carded("again"), carded("unseen")}
	for i := range fleet {
		fleet[i].Boot = "first"
	}
	simulate(t, fleet, func(w *world) {
		w.given("1.0", install.Options{})
		w.reimage("unseen")
		w.settle()
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.reimage("imaged")
		w.Change("away", func(m *memcluster.Machine) { m.Down, m.Steps = true, map[string]bool{} })
		w.Delete("Node", "", "again")
		w.settle()
		w.mend("away")
		w.Join(newcomer("again"))
		w.settle()
		for _, m := range fleet {
			w.wantPrepared(true, m.Name)
			w.wantServed("1.0", m.Name)
		}
		w.wantTainted(false, "again")

		// A reboot that changes nothing is recorded, so that the next watcher does not look again.
		w.Change("away", func(m *memcluster.Machine) { m.Boot = "second" })
		w.settle()
		v.stop()
		next := w.watch(install.RunOptions{})
		defer next.stop()
		if w.settle(); len(next.Writes()) > 0 {
			t.Errorf("the next watcher wrote %v", next.Writes())
		}
	})
}

func TestAWatcherSeesADriverComeWithoutWriting(t *testing.T) {
	driverless := func(name string) memcluster.Machine {
		m := newcomer(name)
		m.Cards[0].Driver = "stub"
		return m
	}
	gainDriver := func(m *memcluster.Machine) { m.Cards = []memcluster.Card{cardsOf(example)} }
	simulate(t, []memcluster.Machine{carded("a"), driverless("early")}, func(w *world) {
		w.givenCheck("{when: {device.driver: stub}, action: skip, reason: NoDriver, message: install the driver}")
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.Join(driverless("late"))
		v.wantIdle()
		w.wantTainted(true, "early", "late")
		w.wantTold("late", "AccelSkipped", "install the driver")

		w.Change("late", gainDriver)
		time.Sleep(40 * time.Second)
		w.wantServed("1.0", "late")
		w.wantTainted(false, "late")
		if w.settle(); w.lookouts() != 1 {
			t.Errorf("there are %d lookouts, want that of the one node with no driver", w.lookouts())
		}

		// An agent that cannot look out is asked again and again, ever less often.
		old := driverless("old")
		old.OldAgent = true
		w.Join(old)
		time.Sleep(30 * time.Minute)
		if turns := len(w.told("old", "AccelSkipped")); turns > 9 {
			t.Errorf("the node was surveyed %d times", turns)
		}
		w.Change("old", gainDriver)
		time.Sleep(11 * time.Minute)
		w.wantServed("1.0", "old")

		v.stop()
		if w.settle(); w.lookouts() > 0 {
			t.Error("a lookout outlives the watcher")
		}
	})
}

func TestAWatcherNeverUpgrades(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.setDown("b", true)
		w.run(w.install("2.0", install.Options{})).failsWith(install.ErrPartial)
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.reimage("b")
		w.mend("b")
		w.Join(newcomer("c"))
		w.settle()
		w.wantPrepared(true, "b")
		w.wantServed("1.0", "b")
		// A node that was down is no fault of the revision.
		w.wantServed("2.0", "a", "c")
		if state := w.history()[1].State; state != install.RevisionPartial {
			t.Errorf("the revision is %s", state)
		}
		v.wantIdle()
	})
}

func TestAWatcherKeepsToTheScopeOfEachRevision(t *testing.T) {
	in := func(name, site, rack string) memcluster.Machine {
		m := newcomer(name)
		m.Labels = map[string]string{"site": site, "rack": rack}
		return m
	}
	simulate(t, []memcluster.Machine{in("a", "x", "1"), in("b", "x", "2")}, func(w *world) {
		w.given("1.0", install.Options{Selector: new("site=x")})
		w.given("2.0", install.Options{Selector: new("site=x,rack=1")})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.Join(in("canary", "x", "1"))
		w.Join(in("beside", "x", "2"))
		w.Join(in("elsewhere", "y", "1"))
		w.settle()
		w.wantServed("2.0", "a", "canary")
		w.wantServed("1.0", "b", "beside")
		w.wantServed("", "elsewhere")
		w.wantTainted(false, "a", "b", "canary", "beside")
		w.wantTainted(true, "elsewhere")
		w.wantTold("elsewhere", "AccelHeld", "no installed bundle is meant for the node")
		v.wantIdle()
	})
}

func TestAWatcherNeverContinuesARollout(t *testing.T) {
	s := newShelf(t)
	bad := labelled("version", "2.0")
	for name, upgrade := range map[string]func(*world){
		"failed": func(w *world) {
			w.doom("a", memcluster.Crashes, bad)
			w.run(w.install("2.0", install.Options{})).fails()
		},
		"halted": func(w *world) {
			w.doom("b", memcluster.Crashes, bad)
			w.run(w.install("2.0", install.Options{RunOptions: install.RunOptions{MaxParallel: 1}})).fails()
		},
		"killed": func(w *world) { w.run(w.install("2.0", install.Options{}), at("a", install.StepVerify, killAfter(1))) },
	} {
		t.Run(name, func(t *testing.T) {
			s.simulate(t, []memcluster.Machine{carded("a"), carded("b"), carded("c")}, func(w *world) {
				w.given("1.0", install.Options{})
				upgrade(w)
				w.mend("a")
				w.mend("b")
				w.settle()
				a, revisions := w.serves("a"), fmt.Sprint(w.history())
				v := w.watch(install.RunOptions{})
				defer v.stop()
				w.reimage("c")
				w.Join(newcomer("new"))
				v.wantIdle()
				w.wantServed(a, "a")
				w.wantServed("1.0", "b", "c", "new")
				if now := fmt.Sprint(w.history()); now != revisions {
					t.Errorf("the revisions were\n%s\nand are\n%s", revisions, now)
				}
			})
		})
	}
}

func TestAWatcherWaitsForAPersonAfterAFirstInstallThatFailed(t *testing.T) {
	simulate(t, []memcluster.Machine{newcomer("a")}, func(w *world) {
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.settle()
		w.wantTainted(true, "a")
		w.doom("a", memcluster.Crashes, isPlaced)
		w.run(w.install("1.0", install.Options{})).fails()
		w.mend("a")
		w.Join(newcomer("new"))
		v.wantIdle()
		w.wantServed("", "a", "new")
		w.wantTainted(true, "a", "new")
		w.wantTold("new", "AccelHeld", "revision 1 is failed")
		v.wantAnswer("/metrics", http.StatusOK, `accel_watch_nodes{bundle="example",state="held"} 2`)

		w.run(w.reconcile(install.Options{})).succeeds()
		w.settle()
		w.wantTainted(false, "a", "new")
	})
}

func TestAWatcherDoesNotFightAnUninstall(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.setDown("b", true)
		w.run(w.uninstall(purge())).fails("b")
		w.Join(newcomer("new"))
		v.wantIdle()
		w.wantServed("", "a", "new")
		w.wantPrepared(false, "a")
		w.wantTold("a", "AccelHeld", "an uninstall has begun")

		w.mend("b")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.Join(newcomer("later"))
		w.settle()
		w.wantServed("1.0", "later")

		w.run(w.uninstall(purge())).succeeds()
		w.Join(newcomer("last"))
		v.wantIdle()
		w.wantServed("", "a", "b", "later", "last")
		w.wantObject(false, "Namespace", "", "accel-system")
	})
}

func TestAWatcherDoesNotFightARollback(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.given("2.0", install.Options{})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.doom("a", memcluster.Crashes, labelled("version", "1.0"))
		w.run(w.rollback(install.RollbackOptions{})).fails()
		w.Join(newcomer("new"))
		w.settle()
		w.wantServed("", "new")
		w.wantTold("new", "AccelHeld", "the rollback to revision 1")

		w.mend("a")
		w.run(w.rollback(install.RollbackOptions{})).succeeds()
		w.settle()
		w.wantServed("1.0", "a", "b", "new")
	})
}
