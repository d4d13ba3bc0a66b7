package install_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// installEarly installs a release of the example whose device plugin needs no host step.
func (w *world) installEarly(version string, values map[string]string) command {
	read := exampleFiles(w.t, example, version)
	from := w.shelf.publish(w.t, example, version, func(file string) []byte {
		const manifests = "    manifests: device-plugin\n"
		return []byte(strings.Replace(string(read(file)), manifests, manifests+"    startsEarly: true\n", 1))
	})
	return func(ctx context.Context, c *install.Client) (*install.Result, error) {
		return c.Install(ctx, from, w.complete(install.Options{Values: values}))
	}
}

// podsOn lists the tasks and the workloads that have a pod on a node.
func (w *world) podsOn(node string) (kinds []string) {
	for _, pod := range memcluster.All[*corev1.Pod](w.Cluster) {
		if pod.Spec.NodeName == node {
			kinds = append(kinds, pod.Labels[record.TaskLabel]+pod.Labels[record.WorkloadLabel])
		}
	}
	slices.Sort(kinds)
	return kinds
}

// soonAfter looks at the cluster when the pods that a node gets in a step have started, and its host Job is still at work.
func soonAfter(node string, step install.Step, look func()) fault {
	return at(node, step, later(2500*time.Millisecond, func(*run) { look() }))
}

func (w *world) wantPodsOn(node string, want ...string) {
	w.t.Helper()
	if got := w.podsOn(node); !slices.Equal(got, want) {
		w.t.Errorf("%s has the pods %q, want %q", node, got, want)
	}
}

func TestOnlyAWorkloadThatStartsEarlyRunsDuringTheHostJob(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.run(w.installEarly("1.0", map[string]string{"exporter": "true"}),
			soonAfter("a", install.StepPrepare, func() { w.wantPodsOn("a", "device-plugin", "host") })).succeeds()
		w.settle()
		w.wantPodsOn("a", "device-plugin", "exporter")

		// A node in service keeps its device plugin until its host is prepared, and pulls meanwhile.
		w.Change("a", func(m *memcluster.Machine) { clear(m.Steps) })
		w.run(w.installEarly("2.0", nil), soonAfter("a", install.StepPrepare, func() {
			w.wantServed("1.0", "a")
			w.wantPodsOn("a", "device-plugin", "exporter", "host", "pull")
		})).succeeds()
		w.wantServed("2.0", "a")
	})
}

func TestAFailedHostStepTakesAnEarlyPluginBack(t *testing.T) {
	for name, killed := range map[string]bool{"in one run": false, "after a killed run": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
				w.doom("a", memcluster.StepFails, task(nodetask.TaskHost))
				if killed {
					w.run(w.installEarly("1.0", nil), at("a", install.StepPrepare, killAfter(2)))
					w.settle()
					w.wantServed("1.0", "a")
				}
				w.run(w.installEarly("1.0", nil)).fails().leaves("a", install.StateFailed, "HostStepFailed")
				w.wantServed("", "a")
				w.mend("a")
				w.run(w.installEarly("1.0", nil)).succeeds()
				w.wantServed("1.0", "a")
			})
		})
	}
}

func TestAStoppedRunTakesAnEarlyPluginBack(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.doom("a", memcluster.StepFails, task(nodetask.TaskHost))
		stop := at("a", install.StepPrepare, later(2500*time.Millisecond, func(r *run) { r.interrupt() }))
		w.run(w.installEarly("1.0", nil), stop).fails("interrupted")
		w.settle()
		w.wantServed("", "a")
		w.mend("a")
		w.run(w.installEarly("1.0", nil)).succeeds()
		w.wantServed("1.0", "a")
	})
}

func TestARollbackSetsUpNoNodeWhoseHostIsNotPrepared(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.run(w.installEarly("1.0", nil)).succeeds()
		w.Join(carded("b"))
		w.doom("b", memcluster.StepFails, task(nodetask.TaskHost))
		w.run(w.installEarly("2.0", nil), at("b", install.StepPrepare, killAfter(2)))
		w.settle()
		w.wantServed("2.0", "b")

		w.run(w.rollback(install.RollbackOptions{Revision: new(1)})).succeeds().leaves("b", install.StateSkipped, "HostNotPrepared")
		w.wantServed("1.0", "a")
		w.wantServed("", "b")
		w.mend("b")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantServed("1.0", "a", "b")
	})
}

func TestADeadPluginThatStartsEarlyFails(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.doom("a", memcluster.NeverRegisters, labelled("version", "1.0"))
		w.run(w.installEarly("1.0", nil)).fails().leaves("a", install.StateFailed, "NotRegistered")
	})
}

func TestTheNextNodesPullWhileTheCanaryMoves(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a"), carded("b"), carded("c"), carded("d")}, func(w *world) {
		w.given("1.0", install.Options{})
		twoAtOnce := install.Options{RunOptions: install.RunOptions{MaxParallel: 2}}

		// Images that the canary cannot pull are tried nowhere else.
		w.doom("a", memcluster.CannotPull, task(nodetask.TaskPull))
		w.run(w.install("2.0", twoAtOnce), soonAfter("a", install.StepPull, func() { w.wantPodsOn("b", "device-plugin") })).fails()
		w.mend("a")

		// A pull that fails ahead of its node's turn gets another try.
		w.doom("b", memcluster.CannotPull, task(nodetask.TaskPull))
		w.run(w.install("2.0", twoAtOnce), soonAfter("a", install.StepPlace, func() {
			w.wantPodsOn("c", "device-plugin", "pull")
			w.wantPodsOn("d", "device-plugin")
			w.wantServed("1.0", "b", "c", "d")
			w.mend("b")
		})).succeeds()
		w.wantServed("2.0", "a", "b", "c", "d")
	})
}

func TestTheOtherNodesDoNotWaitForTheCanarysReport(t *testing.T) {
	fleet := smallFleet()
	for i := range fleet {
		fleet[i].ReportPeriod = time.Minute
	}
	simulate(t, fleet, func(w *world) {
		w.run(w.install("1.0", install.Options{})).succeeds().takesAtMost(70 * time.Second)
	})
}
