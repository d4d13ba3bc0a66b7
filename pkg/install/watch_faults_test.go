package install_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func anyPod(*corev1.Pod) bool { return true }

func TestAWatcherBacksOffOnABadNodeAndServesTheOthers(t *testing.T) {
	s := newShelf(t)
	for name, fault := range map[string]struct {
		fate  memcluster.Fate
		match func(*corev1.Pod) bool
	}{
		"survey hangs":      {memcluster.Hangs, anyPod},
		"cannot pull":       {memcluster.CannotPull, anyPod},
		"host step fails":   {memcluster.StepFails, labelled("kubectl-accel.dev/task", "host")},
		"plugin never runs": {memcluster.NeverStarts, isPlaced},
	} {
		t.Run(name, func(t *testing.T) {
			s.simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
				w.given("1.0", install.Options{})
				v := w.watch(install.RunOptions{})
				defer v.stop()
				w.Join(newcomer("bad"))
				w.doom("bad", fault.fate, fault.match)
				for _, good := range []string{"with", "after"} {
					w.Join(newcomer(good))
					time.Sleep(time.Minute)
					w.wantTainted(false, good)
				}
				time.Sleep(time.Hour)
				if tries := len(w.told("bad", "AccelFailed")); tries < 3 || tries > 12 {
					t.Errorf("the node was tried %d times in an hour", tries)
				}
				w.wantTainted(true, "bad")
				v.wantAnswer("/metrics", http.StatusOK, `accel_watch_nodes{bundle="example",state="failing"} 1`)
				w.mend("bad")
				time.Sleep(11 * time.Minute)
				w.wantTainted(false, "bad")
			})
		})
	}
}

func TestAWatcherServesManyNodesTogether(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a")}, func(w *world) {
		w.given("1.0", install.Options{})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		var names []string
		for i := range 20 {
			names = append(names, fmt.Sprint("new-", i))
			w.Join(newcomer(names[i]))
			time.Sleep(30 * time.Millisecond)
		}
		// That is one report of the kubelets after the plugins are up. A canary would take a second.
		time.Sleep(15 * time.Second)
		w.wantTainted(false, names...)
		w.settle()
		v.wantAnswer("/metrics", http.StatusOK, `accel_watch_runs_total{bundle="example",outcome="done"} 1`)
	})
}

func TestAWatcherYieldsToAPerson(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		w.Join(newcomer("slow"))
		w.doom("slow", memcluster.NeverStarts, labelled("version", "1.0"))
		time.Sleep(15 * time.Second)
		w.wantObject(true, "Lease", "accel-system", "kubectl-accel")
		joins := at("a", install.StepPlace, func(*run) { w.Join(newcomer("meanwhile")) })
		w.run(w.install("2.0", install.Options{}), joins).succeeds().takesAtMost(time.Minute)
		w.settle()
		w.wantServed("2.0", "a", "b", "slow", "meanwhile")
		w.wantTainted(false, "slow", "meanwhile")
		if failures := slices.Concat(w.told("slow", "AccelFailed"), w.told("meanwhile", "AccelFailed")); len(failures) > 0 {
			t.Errorf("giving way counts as a failure: %q", failures)
		}
	})
}

func TestAWatcherOutlastsOutagesAndStopsCleanly(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		v := w.watch(install.RunOptions{})
		defer v.stop()
		var down atomic.Bool
		v.Intercept(func(memcluster.Request) error {
			if down.Load() {
				return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
			return nil
		})
		w.Join(newcomer("during"))
		time.Sleep(3 * time.Second)
		down.Store(true)
		v.BreakWatches(apierrors.NewResourceExpired("too old"))
		w.Join(newcomer("unseen"))
		time.Sleep(20 * time.Minute)
		v.wantAnswer("/healthz", http.StatusOK)
		v.wantAnswer("/readyz", http.StatusServiceUnavailable)
		down.Store(false)
		w.settle()
		v.wantAnswer("/readyz", http.StatusOK)
		w.wantTainted(false, "during", "unseen")

		w.Join(newcomer("last"))
		w.doom("last", memcluster.Hangs, anyPod)
		time.Sleep(5 * time.Second)
		began := time.Now()
		if v.stop(); time.Since(began) > 5*time.Second {
			t.Errorf("stopping took %s", time.Since(began))
		}
		w.wantObject(false, "Lease", "accel-system", "kubectl-accel")
		if slices.ContainsFunc(memcluster.All[*corev1.Pod](w.Cluster), labelled("kubectl-accel.dev/task", "survey")) {
			t.Error("a survey pod outlives the watcher")
		}
	})
}

func TestOtherTaintsSurviveAConcurrentWriter(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.Join(newcomer("new"))
		w.run(w.reconcile(install.Options{})).succeeds()
		w.settle()
		const ours = `{"key": "` + startupTaint + `", "effect": "NoSchedule"}`
		taints, races := []string{ours}, 0
		v := w.watch(install.RunOptions{})
		defer v.stop()
		v.Intercept(func(r memcluster.Request) error {
			if r.Is("patch", "nodes") && races < 3 {
				races++
				taints = append(taints, fmt.Sprintf(`{"key": "theirs-%d", "effect": "NoSchedule"}`, races))
				w.Patch("Node", "", "new", `{"spec": {"taints": [`+strings.Join(taints, ",")+`]}}`)
			}
			return nil
		})
		// A cloud may put the taint back.
		w.Patch("Node", "", "new", `{"spec": {"taints": [`+ours+`]}}`)
		w.settle()
		if got := w.taints("new"); !slices.Equal(got, []string{"theirs-1", "theirs-2", "theirs-3"}) {
			t.Errorf("the taints are %v", got)
		}
	})
}

func TestARunForNamedNodesTouchesNothingElse(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{Values: map[string]string{"exporter": "true"}})
		// An install would prune the exporter, which no node takes from here on, and put the label back.
		w.setDown("b", true)
		w.run(w.install("1.0", install.Options{Values: map[string]string{"exporter": "false"}})).failsWith(install.ErrPartial)
		w.Delete("Node", "", "b")
		w.Patch("Node", "", "a", `{"metadata": {"labels": {"example.com/card": null}}}`)
		w.Join(carded("named"))
		w.Join(carded("unnamed"))
		sets, revisions := len(memcluster.All[*appsv1.DaemonSet](w.Cluster)), fmt.Sprint(w.history())
		r := w.run(func(ctx context.Context, c *install.Client) (*install.Result, error) {
			return c.Serve(ctx, example, install.ServeOptions{Nodes: []string{"named", "absent"}})
		}).succeeds().leaves("named", install.StateReady, "")
		for _, write := range r.Writes() {
			if write.Name != "named" && !slices.Contains([]string{"leases", "pods", "jobs"}, write.Resource) {
				t.Errorf("the run sent %s", write)
			}
		}
		if len(r.result.Nodes) != 1 || len(memcluster.All[*appsv1.DaemonSet](w.Cluster)) != sets || fmt.Sprint(w.history()) != revisions {
			t.Errorf("the run went beyond its node; the revisions are %v\n%s", w.history(), r)
		}
	})
}
