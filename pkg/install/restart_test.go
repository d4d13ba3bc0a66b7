package install_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func consent() install.RunOptions { return install.RunOptions{AllowRuntimeRestart: true} }

// wrapped installs the example with a runtime step, whose program is the value wrapper, and whose absence skips a node under needed.
func (w *world) wrapped(run install.RunOptions, values ...string) command {
	opts := install.Options{RunOptions: run, Values: map[string]string{}}
	for _, setting := range values {
		name, value, _ := strings.Cut(setting, "=")
		opts.Values[name] = value
	}
	return w.wrappedWith(opts)
}

func (w *world) wrappedWith(opts install.Options) command {
	from := w.shelf.publish(w.t, example, "wrapped", func(file string) []byte {
		return []byte(strings.NewReplacer(
			"values:\n", `values:
  - {name: wrapper, type: string, stage: install, description: The runtime, default: one}
  - {name: needed, type: bool, stage: install, description: Whether the plugin needs it}
`, "checks:\n", `checks:
  - {when: {needed: true, node.runtime.cdi: "off"}, action: stop, reason: NoCDI, message: no CDI, curedBy: wrapper}
  - {when: {node.label.driver: none}, action: skip, reason: NoDriver, message: no driver}
`, "host:\n", `host:
  - {name: first, directory: {path: /opt}}
  - {name: wrapper, when: {wrapper: {notIn: none}}, runtime: {handler: x, program: "/opt/${wrapper}", default: true}}
`).Replace(string(exampleFiles(w.t, example, "wrapped")(file))))
	})
	return func(ctx context.Context, c *install.Client) (*install.Result, error) {
		return c.Install(ctx, from, w.complete(opts))
	}
}

// wantRuntimes compares each node's wrapper and count of restarts, and whether it has our taint, as in "a=/opt/one,1 b=,1,tainted".
func (w *world) wantRuntimes(want string) {
	w.t.Helper()
	var got []string
	for _, node := range memcluster.All[*corev1.Node](w.Cluster) {
		m := w.Machine(node.Name)
		state := fmt.Sprintf("%s=%s,%d", node.Name, m.Runtime.Programs["example/wrapper"], m.Runtime.Restarts)
		if record.RestartedBy(node) != "" {
			state += ",tainted"
		}
		if len(m.Cards) > 0 || m.Runtime.Restarts > 0 {
			got = append(got, state)
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.t.Errorf("the runtimes are %q, want %q", got, want)
	}
}

func (w *world) wantFreshPlugins(nodes ...string) {
	w.t.Helper()
	for _, node := range nodes {
		if pod := w.plugin(node); pod == nil || pod.CreationTimestamp.Add(time.Second).Before(w.Machine(node).Runtime.Restarted) {
			w.t.Errorf("%s has no plugin that started after its runtime changed", node)
		}
	}
}

func (r *run) needsConsentFor(nodes ...string) *run {
	r.w.t.Helper()
	if !slices.Equal(r.result.NeedRuntimeRestart, nodes) {
		r.w.t.Errorf("consent is wanted for %v, want %v\n%s", r.result.NeedRuntimeRestart, nodes, r)
	}
	return r
}

// restarted lists the nodes in the order in which their runtimes were taken up.
func (r *run) restarted() (nodes []string) {
	for _, e := range r.events {
		if e.Step == install.StepRestart && e.Node != "" {
			nodes = append(nodes, e.Node)
		}
	}
	return nodes
}

func TestARuntimeChangesOnlyWithConsentWhichIsNotRemembered(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.wrapped(install.RunOptions{})).succeeds().leaves("a", install.StateReady, "").needsConsentFor("a", "b").
			says("you must give --allow-runtime-restart to edit and restart containerd")
		w.wantIdle(w.wrapped(install.RunOptions{}))
		w.runIdle(w.wrapped(install.RunOptions{DryRun: true, AllowRuntimeRestart: true})).succeeds().writesNothing().
			leaves("a", install.StatePending, "").says("edit and restart containerd", "one node at a time")
		declined := consent()
		declined.Confirm = func(context.Context, *install.Result) (bool, error) { return false, nil }
		w.runIdle(w.wrapped(declined)).failsWith(install.ErrDeclined)
		w.wantRuntimes("a=,0 b=,0")

		w.run(w.wrapped(consent())).succeeds().leaves("a", install.StateReady, "").needsConsentFor().says("restarted containerd", "restarted pod")
		w.wantRuntimes("a=/opt/one,1 b=/opt/one,1")
		w.wantFreshPlugins("a", "b")
		w.wantIdle(w.wrapped(consent()))

		w.run(w.wrapped(install.RunOptions{}, "wrapper=two")).succeeds().needsConsentFor("a", "b")
		w.run(w.wrapped(install.RunOptions{}, "wrapper=none")).succeeds().needsConsentFor("a", "b").says("from the container runtime")
		w.wantRuntimes("a=/opt/one,1 b=/opt/one,1")
		w.run(w.wrapped(consent())).succeeds().needsConsentFor()
		w.wantRuntimes("a=,2 b=,2")
		w.wantFreshPlugins("a", "b")
		w.wantIdle(w.wrapped(consent()))
	})
}

func TestRuntimesChangeCanariesFirstAndLeaveOtherTaintsAndCordons(t *testing.T) {
	fleet := []memcluster.Machine{carded("a"), carded("b"), carded("c"), carded("d"), carded("e"), carded("f")}
	fleet[0].Labels["node-role.kubernetes.io/control-plane"] = ""
	fleet[3].Arch = "arm64"
	fleet[4].Runtime.Manual = "add the handler to config.toml.tmpl"
	fleet[5].Labels["driver"] = "none"
	simulate(t, fleet, func(w *world) {
		theirs := corev1.Taint{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}
		w.Patch("Node", "", "b", `{"spec": {"unschedulable": true, "taints": [{"key": "theirs", "effect": "NoSchedule"}]}}`)
		r := w.run(w.wrapped(consent())).succeeds().leaves("e", install.StateReady, "").says("config.toml.tmpl", "record revision 1")
		if got := r.restarted(); !slices.Equal(got, []string{"b", "d", "c", "a"}) {
			t.Errorf("the order was %v", got)
		}
		w.wantRuntimes("a=/opt/one,1 b=/opt/one,1 c=/opt/one,1 d=/opt/one,1 e=,0 f=,0")
		if spec := w.Get("Node", "", "b").(*corev1.Node).Spec; !spec.Unschedulable || !slices.Equal(spec.Taints, []corev1.Taint{theirs}) {
			t.Errorf("b has %+v", spec)
		}
	})
}

func TestAFailedRuntimeStopsTheRolloutAndIsTriedFirstNextTime(t *testing.T) {
	for name, fault := range map[string]memcluster.Runtime{"no container starts": {Fails: true}, "a power cut": {PowerCut: true}} {
		t.Run(name, func(t *testing.T) {
			fleet := []memcluster.Machine{carded("a"), carded("b"), carded("c")}
			fleet[1].Runtime = fault
			simulate(t, fleet, func(w *world) {
				w.given("1.0", install.Options{})
				lenient := consent()
				lenient.MaxFailures = new(5)
				w.run(w.wrapped(lenient)).fails("container runtime of b").says("the old settings are back", "rollback").
					leaves("b", install.StateFailed, "HostStepFailed").leaves("c", install.StatePending, install.ReasonHeldBack)
				w.wantRuntimes("a=/opt/one,1 b=,1 c=,0")
				w.wantServed("1.0", "a", "b", "c")

				w.Change("b", func(m *memcluster.Machine) { m.Runtime.Fails = false })
				if got := w.run(w.wrapped(consent(), "wrapper=two")).succeeds().restarted(); !slices.Equal(got, []string{"b", "a", "c"}) {
					t.Errorf("the order was %v", got)
				}
				w.wantServed("wrapped", "a", "b", "c")
			})
		})
	}
}

func TestANodeThatStartsNoContainerKeepsItsTaintAndItsPlace(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.Change("a", func(m *memcluster.Machine) { m.Runtime.Fails = true })
		breaks := later(20*time.Second, func(*run) { w.doom("a", memcluster.NeverStarts, func(*corev1.Pod) bool { return true }) })
		w.run(w.wrapped(consent()), at("a", install.StepRestart, breaks)).fails().says("it keeps the taint").takesAtMost(4 * timeout)
		w.run(w.wrapped(consent())).fails("on node a", "kubectl label node a "+record.SkipLabel)
		w.run(w.wrapped(install.RunOptions{})).failsWith(install.ErrPartial).leaves("b", install.StateReady, "")
		w.wantRuntimes("a=,1,tainted b=,0")
		w.doom("a", memcluster.Crashes, labelled(record.TaskLabel, "host"))
		w.run(w.wrapped(install.RunOptions{})).fails().says("it keeps the taint")
		w.mend("a")
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"`+record.SkipLabel+`": "true"}}}`)
		w.run(w.wrapped(consent())).succeeds()
		w.wantRuntimes("a=,1,tainted b=/opt/one,1")
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"`+record.SkipLabel+`": null}}}`)
		w.run(w.wrapped(install.RunOptions{})).succeeds().says("remove the taint")
		w.wantRuntimes("a=,1 b=/opt/one,1")
	})
}

func TestAnyLaterRunTakesOffTheTaintOfAnInterruptedOne(t *testing.T) {
	for name, next := range map[string]func(*world) command{
		"with no consent": func(w *world) command { return w.wrapped(install.RunOptions{}) },
		"on other nodes":  func(w *world) command { return w.reconcile(install.Options{Selector: new("kubernetes.io/hostname=b")}) },
		"a rollback":      func(w *world) command { return w.rollback(install.RollbackOptions{}) },
		"an uninstall":    func(w *world) command { return w.uninstall(install.UninstallOptions{}) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, smallFleet(), func(w *world) {
				w.given("1.0", install.Options{})
				w.run(w.wrapped(consent()), at("a", install.StepRestart, later(20*time.Second, func(r *run) { r.interrupt() }))).fails("interrupted")
				w.settle()
				w.wantRuntimes("a=/opt/one,1,tainted b=,0")
				w.run(next(w)).succeeds()
				w.wantRuntimes("a=/opt/one,1 b=,0")
				if name != "an uninstall" {
					w.wantFreshPlugins("a")
				}
			})
		})
	}
}

func TestACheckThatAStepCuresSkipsTheNodeUntilThen(t *testing.T) {
	fleet := []memcluster.Machine{carded("a"), carded("b"), carded("c"), carded("d")}
	fleet[0].Runtime.NoCDI = true
	fleet[1].Runtime = memcluster.Runtime{NoCDI: true, Manual: "edit it by hand"}
	fleet[2].Runtime.NoCDI, fleet[2].Labels["driver"] = true, "none"
	simulate(t, fleet, func(w *world) {
		w.run(w.wrapped(consent(), "needed=true", "wrapper=none")).fails("no CDI")
		w.run(w.wrapped(install.RunOptions{}, "needed=true")).succeeds().needsConsentFor("a", "d").says("edit it by hand").
			leaves("a", install.StateSkipped, "NoCDI").leaves("c", install.StateSkipped, "NoDriver").leaves("d", install.StateReady, "")
		w.wantServed("", "a", "b", "c")
		w.run(w.wrapped(consent())).succeeds().leaves("a", install.StateReady, "").leaves("b", install.StateSkipped, "NoCDI")
		w.wantRuntimes("a=/opt/one,1 b=,0 c=,0 d=/opt/one,1")
	})
}

func TestRollbackAndPurgeChangeRuntimesOnlyWithConsent(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.wrapped(consent())).succeeds()
		w.run(w.wrapped(consent(), "wrapper=two")).succeeds()
		w.run(w.rollback(install.RollbackOptions{})).succeeds().says("The container runtimes stay as they are")
		w.wantRuntimes("a=/opt/two,2 b=/opt/two,2")
		w.run(w.rollback(install.RollbackOptions{RunOptions: consent(), Revision: new(1)})).succeeds()
		w.wantRuntimes("a=/opt/one,3 b=/opt/one,3")

		w.runIdle(w.uninstall(install.UninstallOptions{Purge: true})).fails("a, b", "--allow-runtime-restart")
		purge := w.uninstall(install.UninstallOptions{Purge: true, RunOptions: consent()})
		w.Change("a", func(m *memcluster.Machine) { m.Runtime.Fails = true })
		w.run(purge).fails("container runtime of a").leaves("b", install.StatePending, install.ReasonHeldBack)
		w.wantRuntimes("a=/opt/one,4 b=/opt/one,3")
		w.Change("a", func(m *memcluster.Machine) { m.Runtime.Fails = false })
		w.run(purge).succeeds()
		w.wantRuntimes("a=,5 b=,4")
	})
}

func TestStatusReportsAnEntryThatHasVanished(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.wrapped(consent())).succeeds()
		w.Change("a", func(m *memcluster.Machine) { m.Runtime.Programs["example/wrapper"] = "" })
		_, err := w.client().Refresh(w.t.Context(), example, install.RefreshOptions{})
		check(w.t, err)
		a := w.examine(w.Connect()).Report.Bundles[0].Nodes[0]
		if a.Reason != status.ReasonRuntimeDrift || !strings.Contains(a.Message, "vanished") {
			t.Errorf("status says %+v", a.Outcome)
		}
		w.run(w.wrapped(install.RunOptions{DryRun: true}, "wrapper=two")).succeeds().needsConsentFor("a").
			says("b: Ready", "under --allow-runtime-restart and if the survey finds it needed")
		w.run(w.wrapped(consent())).succeeds()
		w.wantRuntimes("a=/opt/one,2 b=/opt/one,1")
	})
}

func TestARuntimeThatCannotBeRestoredSafelyIsLeftWithTheEditToMake(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.wrapped(consent())).succeeds()
		w.Change("a", func(m *memcluster.Machine) { m.Runtime.Manual = "take the handler out by hand" })
		plugin := w.plugin("a").UID
		r := w.run(w.wrapped(consent(), "wrapper=none")).succeeds().needsConsentFor().says("take the handler out by hand")
		w.wantRuntimes("a=/opt/one,1 b=,2")
		if w.plugin("a").UID != plugin || strings.Contains(r.String(), "you must give --allow-runtime-restart") {
			w.t.Errorf("the plugin was restarted, or the flag is asked for again\n%s", r)
		}
	})
}

func TestANodeThatAPurgeCannotRestoreFailsAloneUntilItIsMended(t *testing.T) {
	for _, c := range []struct {
		spoil        func(*memcluster.Machine)
		reason, says string
	}{
		{func(m *memcluster.Machine) { m.Down = true }, status.ReasonNodeNotReady, "leave out --purge"},
		{func(m *memcluster.Machine) { m.Runtime.Manual = "take the handler out by hand" }, "RuntimeNotRestored", "out by hand"},
	} {
		simulate(t, smallFleet(), func(w *world) {
			w.run(w.wrapped(consent())).succeeds()
			w.Change("a", c.spoil)
			w.settle()
			purge := w.uninstall(install.UninstallOptions{Purge: true, RunOptions: consent()})
			w.run(purge).fails().leaves("a", install.StateFailed, c.reason).leaves("b", install.StateRemoved, "").says(c.says)
			w.wantRuntimes("a=/opt/one,1 b=,2")
			w.Change("a", func(m *memcluster.Machine) { m.Down, m.Runtime.Manual = false, "" })
			w.settle()
			w.run(purge).succeeds()
			w.wantRuntimes("a=,2 b=,2")
		})
	}
}

func TestAPurgeSaysThatAPluginWhichIsNotOursNeedsARestart(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.run(w.wrappedWith(install.Options{RunOptions: consent(), Adopt: true})).succeeds()
		w.run(w.rollback(install.RollbackOptions{Revision: new(0)})).succeeds()
		w.run(w.uninstall(install.UninstallOptions{Purge: true, RunOptions: consent()})).succeeds().says("Restart its pods after the purge")
		w.wantRuntimes("a=,2 b=,2")
	})
}

func TestAnAtomicInstallTakesTheRuntimesBackToo(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.Change("b", func(m *memcluster.Machine) { m.Runtime.Fails = true })
		w.run(w.wrappedWith(install.Options{RunOptions: consent(), Atomic: true})).fails("rolled back to revision 1")
		w.wantRuntimes("a=,2 b=,1")
		w.wantServed("1.0", "a", "b")
	})
}

func TestAPurgeFindsTheRuntimeOfANodeWhoseRecordIsDamaged(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.wrapped(consent())).succeeds()
		w.Patch("Node", "", "a", `{"metadata": {"annotations": {"`+record.NodeAnnotation(example)+`": "{"}}}`)
		purge := w.uninstall(install.UninstallOptions{Purge: true, RunOptions: consent()})
		w.run(purge).fails().leaves("a", install.StateFailed, "RuntimeNotRestored")
		w.run(purge).succeeds()
		w.wantRuntimes("a=,2 b=,2")
	})
}

func TestARunThatIsKilledWhileItChangesRuntimesIsFinishedByARerun(t *testing.T) {
	shelf := newShelf(t)
	for _, s := range []scenario{
		{name: "install", given: func(w *world) command {
			w.run(w.wrapped(install.RunOptions{})).succeeds()
			return w.wrapped(consent())
		}},
		{name: "purge", given: func(w *world) command {
			w.run(w.wrapped(consent())).succeeds()
			return w.uninstall(install.UninstallOptions{Purge: true, RunOptions: consent()})
		}},
	} {
		var want state
		var writes, restarts int
		count := func(w *world) int { return w.Machine("a").Runtime.Restarts }
		fleet := func() []memcluster.Machine { return []memcluster.Machine{carded("a")} }
		shelf.simulate(t, fleet(), func(w *world) {
			writes = len(w.run(s.given(w)).succeeds().Writes())
			want, restarts = w.state(), count(w)
		})
		for write := 1; write <= writes; write++ {
			t.Run(fmt.Sprint(s.name, write), func(t *testing.T) {
				shelf.simulate(t, fleet(), func(w *world) {
					s.breakAndRerun(w, killAfter(write), want)
					if count(w) != restarts {
						t.Errorf("there were %d restarts, want %d", count(w), restarts)
					}
					if s.name == "install" {
						w.wantFreshPlugins("a")
					}
				})
			})
		}
	}
}
