package install_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func task(kind string) func(*corev1.Pod) bool { return labelled(record.TaskLabel, kind) }

func TestOneBadNodeDoesNotStopAnInstall(t *testing.T) {
	plugin := labelled("version", "1.0")
	shelf := newShelf(t)
	var want state
	shelf.simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		want = w.state()
	})
	for _, c := range []struct {
		name         string
		pods         func(*corev1.Pod) bool
		fate         memcluster.Fate
		state        install.State
		reason, says string
	}{
		{"the survey hangs", task("survey"), memcluster.Hangs, install.StateUnknown, "Timeout", "is still Running after 1m0s"},
		{"the survey never starts", task("survey"), memcluster.NeverStarts, install.StateUnknown, "Timeout", "FailedMount"},
		{"the agent cannot be pulled", task("survey"), memcluster.CannotPull, install.StateUnknown, "CannotPull",
			"cannot pull from registry.test"},
		{"the agent crashes", task("survey"), memcluster.Crashes, install.StateUnknown, "AgentFailed", memcluster.Log},
		{"the host Job hangs", task("host"), memcluster.Hangs, install.StateFailed, "Timeout", "A longer --timeout may help"},
		{"a host step fails", task("host"), memcluster.StepFails, install.StateFailed, "HostStepFailed", "kubectl logs -n accel-system job/"},
		{"the plugin has no room", plugin, memcluster.Unschedulable, install.StateFailed, "Timeout", "Insufficient memory"},
		{"the plugin cannot be pulled", plugin, memcluster.CannotPull, install.StateFailed, "CannotPull", "connection refused"},
		{"the plugin never starts", plugin, memcluster.NeverStarts, install.StateFailed, "Timeout", "after 1m0s"},
		{"the plugin is never ready", plugin, memcluster.NeverReady, install.StateFailed, "Timeout", "did not become ready"},
		{"the plugin crashes", plugin, memcluster.Crashes, install.StateFailed, "CrashLoop", memcluster.Log},
		{"the plugin never registers", plugin, memcluster.NeverRegisters, install.StateFailed, "NotRegistered", "was restarted once"},
	} {
		t.Run(c.name, func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.doom("a", c.fate, c.pods)
				w.run(w.install("1.0", install.Options{})).failsWith(install.ErrPartial).
					leaves("a", c.state, c.reason).leaves("b", install.StateReady, "").says(c.says).takesAtMost(2 * timeout)
				if got := w.history()[0].State; got != install.RevisionPartial {
					w.t.Errorf("the revision is %s", got)
				}
				w.mend("a")
				w.given("1.0", install.Options{})
				w.wantState(want)
			})
		})
	}
}

func TestAnUpgradeThatFailsStopsAtTheCanaryWhichKeepsAPlugin(t *testing.T) {
	plugin := labelled("version", "2.0")
	shelf := newShelf(t)
	for _, c := range []struct {
		name   string
		pods   func(*corev1.Pod) bool
		fate   memcluster.Fate
		reason string
	}{
		{"the images cannot be pulled", task("pull"), memcluster.CannotPull, "CannotPull"},
		{"the images cannot run", task("pull"), memcluster.Crashes, "CannotStart"},
		{"the pull hangs", task("pull"), memcluster.NeverStarts, "Timeout"},
		{"the plugin has no room", plugin, memcluster.Unschedulable, "Timeout"},
		{"the plugin crashes", plugin, memcluster.Crashes, "CrashLoop"},
		{"the plugin never registers", plugin, memcluster.NeverRegisters, "NotRegistered"},
	} {
		t.Run(c.name, func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.given("1.0", install.Options{})
				untouched := w.plugin("b").UID
				w.doom("a", c.fate, c.pods)
				w.run(w.install("2.0", install.Options{})).fails("failed on a").takesAtMost(2*timeout).
					leaves("a", install.StateFailed, c.reason).leaves("b", install.StatePending, "HeldBack").says("kubectl accel rollback example")
				w.wantServed("1.0", "a", "b")
				if w.plugin("b").UID != untouched {
					w.t.Error("the plugin of a node that was held back was restarted")
				}
				w.mend("a")
				w.run(w.reconcile(install.Options{})).succeeds()
				w.wantServed("2.0", "a", "b")
			})
		})
	}
}

func TestNoPluginStartsWhileTheOldOneWillNotStop(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.doom("a", memcluster.NeverStops, labelled("version", "1.0"))
		w.run(w.install("2.0", install.Options{})).fails().leaves("a", install.StateFailed, "Timeout").says("has not gone after 1m0s").
			takesAtMost(3 * timeout)
		w.mend("a")
		w.settle()
		w.wantServed("1.0", "a", "b")

		w.doom("a", memcluster.NeverStops, labelled("version", "1.0"))
		w.run(w.uninstall(install.UninstallOptions{})).failsWith(install.ErrPartial).leaves("a", install.StateFailed, "Timeout").
			takesAtMost(2 * timeout)
		w.mend("a")
		w.run(w.uninstall(install.UninstallOptions{})).succeeds()
		w.wantServed("", "a", "b")
	})
}

func TestReadyIsSeenOnAnyKubelet(t *testing.T) {
	shelf := newShelf(t)
	for name, change := range map[string]func(*memcluster.Machine){
		"the agent asks it": func(*memcluster.Machine) {},
		"the agent is old":  func(m *memcluster.Machine) { m.OldAgent = true },
		"it is old":         func(m *memcluster.Machine) { m.Kubelet = "v1.22.17" },
	} {
		t.Run(name, func(t *testing.T) {
			slow := carded("a")
			slow.ReportPeriod = 2 * timeout
			change(&slow)
			shelf.simulate(t, []memcluster.Machine{slow}, func(w *world) {
				w.given("1.0", install.Options{})
				w.doom("a", memcluster.NeverRegisters, labelled("version", "2.0"))
				w.run(w.install("2.0", install.Options{})).fails().leaves("a", install.StateFailed, "NotRegistered")
				w.wantServed("1.0", "a")
				w.mend("a")
				w.run(w.install("2.0", install.Options{})).succeeds().leaves("a", install.StateReady, "")
			})
		})
	}
}

func TestAKubeletThatNeverReportsTimesOut(t *testing.T) {
	silent := carded("a")
	silent.ReportPeriod = 24 * time.Hour
	simulate(t, []memcluster.Machine{silent}, func(w *world) {
		w.run(w.install("1.0", install.Options{})).fails().
			leaves("a", install.StateFailed, "Timeout").says("the kubelet has not reported").takesAtMost(8 * time.Minute)
	})
}

func TestAnExporterThatIsNotReadyIsNoSuccess(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.doom("b", memcluster.NeverReady, labelled("app", "example-exporter"))
		w.run(w.install("1.0", withValue("exporter", "true"))).failsWith(install.ErrPartial).leaves("b", install.StateFailed, "Timeout")
	})
}

func TestANodeThatIsLostMidwayFailsAtOnce(t *testing.T) {
	shelf := newShelf(t)
	for _, step := range []install.Step{install.StepPrepare, install.StepPlace, install.StepVerify} {
		t.Run(string(step)+" and goes down", func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.run(w.install("1.0", install.Options{}), at("b", step, func(*run) { w.setDown("b", true) })).
					failsWith(install.ErrPartial).leaves("b", install.StateFailed, "NodeNotReady").takesAtMost(timeout)
				w.mend("b")
				w.given("1.0", install.Options{})
				w.wantServed("1.0", "a", "b")
			})
		})
		t.Run(string(step)+" and is deleted", func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.run(w.install("1.0", install.Options{}), at("b", step, func(*run) { w.Delete("Node", "", "b") })).
					failsWith(install.ErrPartial).leaves("b", install.StateFailed, "NodeDeleted").takesAtMost(timeout)
				w.wantObject(false, "Node", "", "b")
			})
		})
	}
}

func TestAJobWhosePodIsDeletedFails(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		evict := func(*run) {
			for _, pod := range memcluster.All[*corev1.Pod](w.Cluster) {
				if task("host")(pod) {
					w.Delete("Pod", pod.Namespace, pod.Name)
				}
			}
		}
		w.run(w.install("1.0", install.Options{}), at("a", install.StepPrepare, later(2*time.Second, evict))).
			failsWith(install.ErrPartial).leaves("a", install.StateFailed, "PodDeleted")
	})
}

func TestNothingIsPrunedWhileTheNodesAreDown(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", withValue("exporter", "true"))
		want := w.state()
		w.setDown("a", true)
		w.setDown("b", true)
		r := w.run(w.reconcile(install.Options{})).fails().leaves("a", install.StateUnknown, "NodeNotReady")
		if len(r.result.Objects) > 0 {
			w.t.Errorf("objects were changed\n%s", r)
		}
		w.mend("a")
		w.run(w.install("2.0", install.Options{})).failsWith(install.ErrPartial)
		w.wantObject(true, "ConfigMap", "example-system", "settings-1.0")

		w.mend("b")
		w.settle()
		w.wantServed("1.0", "b")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantObject(false, "ConfigMap", "example-system", "settings-1.0")
		if got := w.state()["host b"]; got != want["host b"] {
			w.t.Errorf("the host has %s, and had %s", got, want["host b"])
		}
	})
}

func TestAnInstallThatCanSurveyNoNodeLeavesNothing(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a"), carded("b")}, func(w *world) {
		w.doom("a", memcluster.CannotPull, task("survey"))
		w.doom("b", memcluster.Hangs, task("survey"))
		w.runIdle(w.install("1.0", install.Options{})).fails("no node could be surveyed", "a: the node cannot pull", "b: accel-system/")
	})
}

func TestMaxFailuresLetsAnUpgradeGoOn(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a"), carded("b"), carded("c")}, func(w *world) {
		w.given("1.0", install.Options{})
		w.doom("a", memcluster.Crashes, labelled("version", "2.0"))
		w.run(w.install("2.0", install.Options{RunOptions: install.RunOptions{MaxFailures: new(1), MaxParallel: 1}})).
			failsWith(install.ErrPartial)
		w.wantServed("1.0", "a")
		w.wantServed("2.0", "b", "c")
	})
}

func TestAnAtomicInstallThatFailsIsUndone(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		atomic := install.Options{Atomic: true}
		w.doom("b", memcluster.Crashes, labelled("version", "1.0"))
		w.run(w.install("1.0", atomic)).fails("it was uninstalled")
		w.settle()
		w.wantServed("", "a", "b")
		w.wantObject(false, "Namespace", "", record.Namespace)

		w.doom("b", memcluster.Crashes, labelled("version", "2.0"))
		w.given("1.0", atomic)
		w.run(w.install("2.0", atomic)).fails("it was rolled back to revision 1")
		w.wantServed("1.0", "a", "b")
		w.wantObject(false, "ConfigMap", "example-system", "settings-2.0")
	})
}

func TestEachCommandSaysHowToGoOnWithoutANodeThatIsDown(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.given("2.0", install.Options{})
		w.setDown("a", true)
		w.settle()
		commands := []command{w.discover("2.0", install.Options{}), w.rollback(install.RollbackOptions{}), w.install("3.0", install.Options{})}
		for _, cmd := range commands {
			w.run(cmd).fails().says("kubectl label node a "+record.SkipLabel+"=true").
				leaves("a", install.StateUnknown, status.ReasonNodeNotReady)
		}
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"`+record.SkipLabel+`": "true"}}}`)
		for _, cmd := range commands {
			w.run(cmd).succeeds()
		}
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"`+record.SkipLabel+`": null}}}`)
		w.run(w.uninstall(purge())).fails().says("leave out --purge").leaves("a", install.StateFailed, status.ReasonNodeNotReady)
		w.run(w.uninstall(install.UninstallOptions{})).succeeds()
	})
}
