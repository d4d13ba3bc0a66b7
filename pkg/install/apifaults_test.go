package install_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

const leaseName = "kubectl-accel"

// refuse fails the requests that match, though access reviews allow them.
func refuse(match func(memcluster.Request) bool) fault {
	return func(r *run) {
		r.Intercept(func(req memcluster.Request) error {
			if match(req) {
				return memcluster.Forbidden(req)
			}
			return nil
		})
	}
}

func request(verb, resource string) func(memcluster.Request) bool {
	return func(req memcluster.Request) bool { return req.Is(verb, resource) }
}

// outage has the API server go away for a while.
func outage(d time.Duration) fault {
	return func(r *run) {
		end := time.Now().Add(d)
		r.Intercept(func(memcluster.Request) error {
			if time.Now().Before(end) {
				return syscall.ECONNREFUSED
			}
			return nil
		})
		r.BreakWatches(io.EOF)
	}
}

// nth calls strike before the nth of the requests that match, and fails it with what that returns.
func nth(n int, match func(memcluster.Request) bool, strike func(*run, memcluster.Request) error) fault {
	return func(r *run) {
		var count atomic.Int64
		r.Intercept(func(req memcluster.Request) error {
			if match(req) && count.Add(1) == int64(n) {
				return strike(r, req)
			}
			return nil
		})
	}
}

func isList(req memcluster.Request) bool { return req.Verb == "list" }

func refuseList(n int) fault {
	return nth(n, isList, func(_ *run, req memcluster.Request) error { return memcluster.Forbidden(req) })
}

func TestAnUpgradeRidesOutAFaultThatPasses(t *testing.T) {
	shelf := newShelf(t)
	var want state
	shelf.simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.given("2.0", install.Options{})
		want = w.state()
	})
	for name, strike := range map[string]fault{
		"the watches close":    func(r *run) { r.BreakWatches(io.EOF) },
		"the watches expire":   func(r *run) { r.BreakWatches(apierrors.NewResourceExpired("too old")) },
		"a token is renewed":   func(r *run) { r.BreakWatches(apierrors.NewUnauthorized("expired")) },
		"the server restarts":  outage(30 * time.Second),
		"the connection hangs": func(r *run) { r.Stall(30 * time.Second) },
	} {
		for _, step := range []install.Step{install.StepSurvey, install.StepPlace, install.StepVerify} {
			t.Run(fmt.Sprint(name, " at ", step), func(t *testing.T) {
				shelf.simulate(t, smallFleet(), func(w *world) {
					w.given("1.0", install.Options{})
					w.run(w.install("2.0", install.Options{}), at("a", step, strike)).succeeds()
					w.wantState(want)
				})
			})
		}
	}
}

func TestARunWhoseLeaseIsDeletedStops(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.run(w.install("2.0", install.Options{}), at("a", install.StepSurvey, func(*run) { w.Delete("Lease", record.Namespace, leaseName) })).
			fails("lost the cluster's lease", "run the command again")
		w.wantServed("1.0", "b")
	})
}

func TestARunThatWakesAfterAnotherTookItsLeaseWritesNothing(t *testing.T) {
	shelf := newShelf(t)
	for _, step := range []install.Step{install.StepSurvey, install.StepPull, install.StepPlace, install.StepVerify} {
		t.Run(string(step), func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.given("1.0", install.Options{})
				successor := w.install("3.0", install.Options{})
				var others sync.WaitGroup
				var written int
				var second *run
				sleeper := w.run(w.install("2.0", install.Options{}), at("a", step, func(r *run) {
					r.Stall(40 * time.Second)
					written = len(r.Writes())
					others.Go(func() { second = w.run(successor) })
				}))
				others.Wait()
				second.succeeds().says("waiting to see whether that run is alive")
				if late := sleeper.fails("lost the cluster's lease").Writes()[written:]; len(late) > 0 {
					w.t.Errorf("it went on to write %v", late)
				}
				w.wantServed("3.0", "a", "b")
			})
		})
	}
}

func TestASecondRunIsToldWhoIsAtWork(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		var first sync.WaitGroup
		var r *run
		cmd := w.install("1.0", install.Options{})
		first.Go(func() { r = w.run(cmd) })
		time.Sleep(time.Second)
		w.run(w.install("2.0", install.Options{})).failsWith(install.ErrBusy).fails("a tester").writesNothing()
		first.Wait()
		r.succeeds()
	})
}

func TestCtrlCMovesTheNodeBackAndFreesTheLease(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.given("1.0", install.Options{})
		w.doom("a", memcluster.NeverRegisters, labelled("version", "2.0"))
		w.run(w.install("2.0", install.Options{}), at("a", install.StepVerify, later(5*time.Second, func(r *run) { r.interrupt() }))).
			failsWith(context.Canceled).fails("run the command again")
		w.wantObject(false, "Lease", record.Namespace, leaseName)
		w.settle()
		w.wantServed("1.0", "a", "b")
	})
}

func TestANamespaceThatIsStuckIsNamed(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.Create(`{apiVersion: v1, kind: Namespace, metadata: {name: accel-system}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stuck, namespace: accel-system}, spec: {nodeName: a, containers: [{name: main}]}}`)
		w.setDown("a", true)
		w.Delete("Namespace", "", record.Namespace)
		w.run(w.install("1.0", install.Options{})).fails("stuck in Terminating").writesNothing().takesAtMost(3 * time.Minute)
		w.mend("a")
		w.given("1.0", install.Options{})
	})
}

func TestMissingRightsAreListedBeforeAnythingIsWritten(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.run(w.install("1.0", install.Options{}), deny("patch", "nodes"), deny("delete", "configmaps"), deny("create", "monitors")).
			writesNothing().
			fails("patch nodes (cluster-wide)", "delete configmaps in namespace example-system", "create monitors.example.com")
		w.run(w.install("1.0", install.Options{}), deny("delete", "nodes")).succeeds()
		w.run(w.uninstall(install.UninstallOptions{}), deny("delete", "daemonsets")).fails("delete daemonsets.apps").writesNothing()
	})
}

func TestAPodThatAdmissionRefusesStopsTheRunBeforeItChangesAnything(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.runIdle(w.install("1.0", install.Options{}), refuse(request("create", "pods"))).
			fails("the cluster refuses the bundle's pods in namespace accel-system")
		w.given("1.0", install.Options{})
		inWorkloadNamespace := func(req memcluster.Request) bool {
			return req.Is("create", "pods") && req.Namespace == "example-system"
		}
		w.runIdle(w.install("2.0", install.Options{}), refuse(inWorkloadNamespace)).
			fails("workload device-plugin cannot run, so nothing was changed")
	})
}

// A list that is refused must not pass for an empty one, on which a run would prune or start a second plugin.
func TestARefusedListCostsARerunNothing(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		w.givenLegacy()
		w.given("1.0", install.Options{Adopt: true, Selector: new("kubernetes.io/hostname=a")})
		rerun := w.reconcile(install.Options{})
		lists := slices.DeleteFunc(w.run(rerun).succeeds().Requests(), func(req memcluster.Request) bool { return !isList(req) })
		want := w.state()
		for i := range lists {
			r := w.run(rerun, refuseList(i+1))
			if r.err != nil {
				r.fails("may not list")
			}
			w.wantState(want)
		}
	})
}

func TestAFaultThatLastsEndsTheRunAndIsNamed(t *testing.T) {
	shelf := newShelf(t)
	for _, c := range []struct {
		name, says string
		strike     fault
		limit      time.Duration
	}{
		{"watches are refused", "may not watch", func(r *run) { r.Deny("watch", "pods"); r.BreakWatches(io.EOF) }, timeout},
		{"the server stays away", "connection refused", outage(time.Hour), 10 * time.Minute},
		{"the lease cannot be renewed", "lease could not be renewed", func(r *run) {
			r.Deny("update", "leases")
			r.Stall(20 * time.Second)
		}, 10 * time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			shelf.simulate(t, smallFleet(), func(w *world) {
				w.given("1.0", install.Options{})
				w.run(w.install("2.0", install.Options{}), at("a", install.StepVerify, c.strike)).fails().says(c.says).takesAtMost(c.limit)
				w.settle()
				if w.serves("a") == "" {
					w.t.Error("a is left with no plugin")
				}
				w.given("2.0", install.Options{})
				w.wantServed("2.0", "a", "b")
			})
		})
	}
}

func TestCtrlCBeforeTheWorkBeginsIsWordedLikeAnyOther(t *testing.T) {
	simulate(t, smallFleet(), func(w *world) {
		const words = "interrupted; run the command again"
		cmd := w.install("1.0", install.Options{})
		w.run(cmd, interruptAt(2)).fails(words)
		w.run(cmd, at("a", install.StepSurvey, killAfter(1)))
		w.run(cmd, later(5*time.Second, func(r *run) { r.interrupt() })).says("waiting to see").failsWith(context.Canceled).fails(words)
	})
}
