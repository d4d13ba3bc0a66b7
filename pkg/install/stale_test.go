package install_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func (w *world) editRecord(node string, edit func(*record.Node)) {
	rec, err := record.ReadNode(w.Get("Node", "", node).(*corev1.Node), example)
	check(w.t, err)
	edit(&rec)
	w.setRecord(node, strconv.Quote(rec.Encode()))
}

func TestACountThatOutlivedItsPluginMakesNoNodeReady(t *testing.T) {
	displace := func(w *world) { w.Displace("a", resourceOf(example)) }
	for name, tc := range map[string]struct {
		oldAgent bool
		kubelet  string
		strike   func(*world)
	}{
		"a rival that no run saw": {strike: displace},
		"a rival that failed the last run": {oldAgent: true, strike: func(w *world) {
			w.editRecord("a", func(rec *record.Node) { rec.State, rec.Reason = record.Failed, "OtherPlugin" })
			displace(w)
		}},
		"a rival that a refresh saw": {kubelet: "v1.22.17", strike: func(w *world) {
			w.editRecord("a", func(rec *record.Node) {
				rec.Neighbours = []record.Neighbour{{Name: "process dp on the host", Rival: true}}
			})
			displace(w)
		}},
		"a plugin that came back mute": {oldAgent: true, strike: func(w *world) {
			old := w.plugin("a")
			w.doom("a", memcluster.NeverRegisters, labelled("version", "1.0"))
			w.Delete("Pod", old.Namespace, old.Name)
			time.Sleep(10 * time.Second)
			w.mend("a")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			slow := carded("a")
			slow.ReportPeriod, slow.OldAgent, slow.Kubelet = time.Minute, tc.oldAgent, tc.kubelet
			simulate(t, []memcluster.Machine{slow}, func(w *world) {
				w.given("1.0", install.Options{})
				w.settle()
				time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute + time.Second)))
				tc.strike(w)
				w.run(w.reconcile(install.Options{})).succeeds().leaves("a", install.StateReady, "").says("had not registered")
				w.wantServed("1.0", "a")
				again := w.run(w.reconcile(install.Options{})).succeeds().takesAtMost(5 * time.Second)
				if again.result.Changed {
					w.t.Errorf("the next run has work\n%s", again)
				}
			})
		})
	}
}

func TestARunSaysWhereItCouldNotLookForAnotherPlugin(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		const note = "could not look for a device plugin outside a pod on "
		if r := w.run(w.install("1.0", install.Options{})).succeeds(); strings.Contains(r.String(), note) {
			w.t.Errorf("the agent did look\n%s", r)
		}
		w.Change("b", func(m *memcluster.Machine) { m.OldAgent = true })
		w.runIdle(w.reconcile(install.Options{})).succeeds().says(note + "b.")
	})
}

func TestAHostWithANewSystemNeedsWorkAndARebootedOneDoesNot(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		diff := w.reconcile(install.Options{RunOptions: dryRun()})
		wantChanged := func(want ...string) {
			w.t.Helper()
			w.settle()
			var got []string
			for _, node := range w.examine(w.Connect()).Report.Bundles[0].Nodes {
				if !node.Sound() {
					got = append(got, node.Name)
				}
			}
			r := w.run(diff).succeeds().writesNothing()
			if !slices.Equal(got, want) || r.result.NeedsWork() != (len(want) > 0) {
				w.t.Errorf("status finds work on %q, want %q\n%s", got, want, r)
			}
			for _, node := range want {
				r.leaves(node, install.StatePending, "HostChanged")
			}
		}
		setInfo := func(node, key string) {
			w.Patch("Node", "", node, `{"status": {"nodeInfo": {"`+key+`": "new"}}}`)
		}
		w.given("1.0", install.Options{})
		w.Change("a", func(m *memcluster.Machine) { m.Boot = "second" })
		wantChanged()

		w.reimage("a")
		setInfo("a", "machineID")
		setInfo("b", "kernelVersion")
		setInfo("plain", "osImage")
		wantChanged("a", "b", "plain")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantPrepared(true, "a")
		wantChanged()

		// The first release keeps no host, and a refresh adds it.
		w.editRecord("a", func(rec *record.Node) { rec.Host = "" })
		wantChanged()
		w.wantIdle(w.reconcile(install.Options{}))
		_, err := w.client().Refresh(w.t.Context(), example, install.RefreshOptions{})
		check(w.t, err)
		setInfo("a", "osImage")
		wantChanged("a")
	})
}
