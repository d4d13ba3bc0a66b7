package install_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-accel/kubectl-accel/internal/doctor"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

// pooledFleet has a labelled for the pool infer, and b for none.
func pooledFleet() []memcluster.Machine {
	a := carded("a")
	a.Labels["pool"] = "infer"
	return []memcluster.Machine{a, carded("b")}
}

func infer(values ...string) install.Pool {
	pool := install.Pool{Name: "infer", Selector: "pool=infer", Values: map[string]string{}}
	for pair := range slices.Chunk(values, 2) {
		pool.Values[pair[0]] = pair[1]
	}
	return pool
}

func withPools(pools ...install.Pool) install.Options { return install.Options{Pools: pools} }

// pooled installs a release of the example whose values reach everything that a value can.
func (w *world) pooled(opts install.Options) func(install.RunOptions) command {
	from := w.shelf.publish(w.t, example, "pooled", func(file string) []byte {
		data := []byte(testdata(w.t, "pooled/"+file))
		if file == "device-plugin.yaml" {
			data = slices.Concat(data, []byte("---\n"), exampleFiles(w.t, example, "1.0")(file))
		}
		return data
	})
	return func(run install.RunOptions) command {
		opts.RunOptions = run
		return func(ctx context.Context, c *install.Client) (*install.Result, error) {
			return c.Install(ctx, from, w.complete(opts))
		}
	}
}

func (w *world) runPooled(opts install.Options) *run {
	w.t.Helper()
	return w.run(w.pooled(opts)(opts.RunOptions))
}

func (w *world) relabel(node, key, value string) {
	w.Patch("Node", "", node, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value))
}

// wantPools compares each node's pool, state and reason in status. Doctor must name each node that is not sound.
func (w *world) wantPools(want ...string) {
	w.t.Helper()
	w.settle()
	d := w.examine(w.Connect())
	findings, err := d.Examine(w.t.Context())
	check(w.t, err)
	var got []string
	for _, node := range d.Report.Bundles[0].Nodes {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(node.Name, " ", node.Pool, " ", node.Summary())), " "))
		names := func(f doctor.Finding) bool {
			return f.Problem == node.Reason && f.Cure != "" && slices.Contains(f.Nodes, node.Name)
		}
		if !node.Sound() && !slices.ContainsFunc(findings, names) {
			w.t.Errorf("doctor does not name %s in %+v", node.Name, findings)
		}
	}
	if objects := troubles(&d.Report.Bundles[0]); !slices.Equal(got, want) || len(objects) > 0 {
		w.t.Errorf("status has %q and %q, want %q", got, objects, want)
	}
}

func TestAPoolHasItsOwnSettingsInOneRevision(t *testing.T) {
	simulate(t, pooledFleet(), func(w *world) {
		pool := infer("logLevel", "debug", "mode", "slow", "tuned", "true")
		pool.Args = map[string][]string{"device-plugin": {"-rate=9"}}
		pool.Resources = map[string]corev1.ResourceRequirements{
			"device-plugin": {Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}},
		}
		spare := install.Pool{Name: "spare", Selector: "pool in (y, x)"}
		opts := withPools(spare, pool)
		opts.Args = map[string][]string{"device-plugin": {"-burst=1", "-rate=1", "-rate=2"}}
		w.runPooled(opts).succeeds().says("join pool infer")

		w.wantArgs("a", "-log-level=debug", "-burst=1", "-rate=9")
		w.wantArgs("b", "-log-level=info", "-burst=1", "-rate=1", "-rate=2")
		w.wantModes("slow fast fast")
		for node, own := range map[string]bool{"a": true, "b": false} {
			limited := !w.plugin(node).Spec.Containers[0].Resources.Limits.Memory().IsZero()
			labelled, prepared := w.Get("Node", "", node).GetLabels()["tuned"] != "", w.Machine(node).Steps["example/tuning"]
			if limited != own || labelled != own || prepared != own {
				w.t.Errorf("%s has the pool's limit, label and host step: %t, %t and %t", node, limited, labelled, prepared)
			}
		}
		w.wantPools("a infer Ready", "b Ready")

		spare.Selector = "pool in (x,y)"
		w.wantIdle(w.pooled(withPools(pool, spare))(install.RunOptions{}))
		w.wantIdle(w.reconcile(install.Options{}))
		if history := w.history(); len(history) != 1 || !maps.Equal(history[0].Pools[0].Values, pool.Values) {
			w.t.Errorf("the history is %+v", history)
		}

		w.run(w.reconcile(withValue("mode", "slower"))).succeeds().says("pool infer keeps its own setting of mode")
		w.wantModes("slow slower slower")
		w.run(w.reconcile(install.Options{ResetValues: true, ResetOverrides: true})).succeeds().says("forget pool infer", "leave pool infer")
		w.wantModes("fast fast fast")
		w.wantCopies(1)
		w.followPlan(w.rollingBack(nil))
		w.wantModes("slow slower slower")
		w.run(w.reconcile(install.Options{})).succeeds() // A rollback does not look at the hosts.
		w.wantPools("a infer Ready", "b Ready")
	})
}

func TestANodeThatChangesPoolIsMovedAsInAnUpgrade(t *testing.T) {
	simulate(t, append(pooledFleet(), carded("c")), func(w *world) {
		w.runPooled(withPools(infer("logLevel", "debug", "mode", "slow"))).succeeds()
		w.relabel("a", "pool", "none")
		w.wantPools("a Pending (PoolChanged)", "b Ready", "c Ready")
		refuse := install.RunOptions{Confirm: func(context.Context, *install.Result) (bool, error) { return false, nil }}
		w.runIdle(w.reconcile(install.Options{RunOptions: refuse})).failsWith(install.ErrDeclined)
		w.run(w.reconcile(install.Options{RunOptions: dryRun()})).says("a: logLevel changes from debug to info")
		w.followPlan(w.pooled(install.Options{}))
		w.wantModes("fast fast fast")
		w.wantCopies(1)

		w.relabel("b", "pool", "infer")
		w.relabel("c", "pool", "infer")
		w.doom("b", memcluster.Crashes, func(pod *corev1.Pod) bool { return slices.Contains(pod.Spec.Containers[0].Args, "-log-level=debug") })
		w.run(w.reconcile(install.Options{})).fails("b").leaves("c", install.StatePending, install.ReasonHeldBack)
		w.wantModes("fast fast fast")
		w.mend("b")
		w.run(w.reconcile(install.Options{})).succeeds()
		w.wantModes("fast slow fast")
		w.wantPools("a Ready", "b infer Ready", "c infer Ready")
		if n := len(w.history()); n != 1 {
			w.t.Errorf("there are %d revisions", n)
		}
	})
}

func TestANodeInTwoPoolsIsAnError(t *testing.T) {
	simulate(t, pooledFleet(), func(w *world) {
		const both = "pool infer (pool=infer) and in pool large (size=large)"
		opts := withPools(infer("logLevel", "debug"), install.Pool{Name: "large", Selector: "size=large"})
		w.relabel("a", "size", "large")
		w.runPooled(opts).fails("a: it is in "+both, "nothing was changed")
		w.wantServed("", "a", "b")

		w.relabel("a", "size", "small")
		w.runPooled(opts).succeeds()
		w.relabel("a", "size", "large")
		w.Join(carded("c"))
		w.settle()
		w.runPooled(opts).failsWith(install.ErrPartial).leaves("a", install.StateUnknown, status.ReasonTwoPools).says(both)
		w.wantArgs("a", "-log-level=debug")
		w.wantPools("a Unknown (TwoPools)", "b Ready", "c Ready")

		w.relabel("a", "size", "small")
		w.wantPools("a infer Pending (PoolChanged)", "b Ready", "c Ready")
		w.runPooled(opts).succeeds()
		w.wantPools("a infer Ready", "b Ready", "c Ready")
	})
}

func TestTheWatcherServesTheFirstNodeOfAPoolAndMovesNone(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("b")}, func(w *world) {
		w.runPooled(withPools(infer("mode", "slow"), install.Pool{Name: "large", Selector: "size=large"})).succeeds()
		both := carded("c")
		both.Labels["pool"], both.Labels["size"] = "infer", "large"
		w.Join(pooledFleet()[0])
		w.Join(both)
		w.relabel("b", "pool", "infer")
		w.settle()
		w.run(func(ctx context.Context, c *install.Client) (*install.Result, error) {
			return c.Serve(ctx, example, install.ServeOptions{Nodes: []string{"a", "b", "c"}})
		}).leaves("a", install.StateReady, "").leaves("c", install.StateUnknown, status.ReasonTwoPools)
		w.wantModes("slow fast fast")
		w.wantPools("a infer Ready", "b infer Pending (PoolChanged)", "c Unknown (TwoPools)")

		// The revision answers for the copy that the watcher made.
		w.run(w.uninstall(install.UninstallOptions{})).succeeds()
		w.wantCopies(0)
	})
}

func TestAPoolMaySelectByALabelThatTheBundleSets(t *testing.T) {
	simulate(t, []memcluster.Machine{carded("a"), {Name: "plain"}}, func(w *world) {
		w.Change("a", func(m *memcluster.Machine) { m.Steps["example/tuning"] = true })
		opts := withPools(
			install.Pool{Name: "cards", Selector: "example.com/card=x1", Values: map[string]string{"logLevel": "debug", "tuned": "true"}},
			install.Pool{Name: "others", Selector: "!example.com/card"})
		if r := w.runPooled(opts).succeeds(); strings.Contains(r.String(), "prepare") {
			w.t.Errorf("the survey did not ask about the pool's host step, which is in place\n%s", r)
		}
		w.wantArgs("a", "-log-level=debug")
		w.wantPools("a cards Ready", "plain others NoDevice")
	})
}

func TestAPoolNeverReadsTheContentOfOtherNodes(t *testing.T) {
	simulate(t, pooledFleet(), func(w *world) {
		for _, mode := range []string{"", "none"} {
			w.runPooled(withPools(infer("mode", mode))).succeeds()
			w.wantModes(" fast fast")
		}
	})
}

func TestAPoolKeepsTheContentThatOtherNodesLeave(t *testing.T) {
	simulate(t, pooledFleet(), func(w *world) {
		// Pods read an editable ConfigMap under its own name.
		w.runPooled(asEditable()).succeeds()
		opts := withPools(infer("mode", "fast"))
		opts.Values, opts.ResetOverrides = map[string]string{"mode": "slow"}, true
		w.runPooled(opts).succeeds()
		w.wantModes("fast slow slow")

		// Now the admin's one ConfigMap would stand for both.
		w.runPooled(asEditable()).fails("affects ConfigMap settings-1.0")
	})
}

func TestMistakesInPoolsAreFoundBeforeAnyChange(t *testing.T) {
	selecting := func(selector string) install.Pool { return install.Pool{Name: "second", Selector: selector} }
	flagging := func(workload string) install.Pool {
		return install.Pool{Name: "infer", Selector: "a", Args: map[string][]string{workload: {"-v"}}}
	}
	simulate(t, pooledFleet(), func(w *world) {
		for _, tc := range []struct {
			pools     []install.Pool
			key, want string
		}{
			{[]install.Pool{infer("port", "81")}, "values.port", "affects Service plugin, which all nodes share"},
			{[]install.Pool{infer("tls", "true")}, "values.tls", "changes the default of port"},
			{[]install.Pool{infer("motto", "hello")}, "values.motto", "affects ConfigMap notice"},
			{[]install.Pool{infer("scheduler", "true")}, "values.scheduler", "affects workload scheduler"},
			{[]install.Pool{infer("base", "x")}, "values.base", "build value"},
			{[]install.Pool{infer("loglevel", "info")}, "values.loglevel", `did you mean "logLevel"`},
			{[]install.Pool{infer("logLevel", "loud")}, "values.logLevel", "use one of info, debug"},
			{[]install.Pool{flagging("scheduler")}, "args.scheduler", "all nodes share workload scheduler"},
			{[]install.Pool{flagging("device-plugn")}, "args.device-plugn", `did you mean "device-plugin"`},
			{[]install.Pool{{Name: "In Fer", Selector: "a"}}, "name", "cannot name a pool"},
			{[]install.Pool{infer(), flagging("device-plugin")}, "name", "two pools have this name"},
			{[]install.Pool{selecting(" ")}, "selector", "it is empty"},
			{[]install.Pool{selecting("a=(")}, "selector", "such as pool=infer"},
			{[]install.Pool{infer(), selecting("pool = infer")}, "selector", "pool infer has the same selector"},
			{[]install.Pool{selecting("kubectl-accel.dev/run.example.plugin")}, "selector", "controls the install"},
			{[]install.Pool{infer("tuned", "true"), selecting("!tuned")}, "selector", "back and forth"},
			{[]install.Pool{infer("tuned", "true"), selecting("tier=gold")}, "selector", "sets label tier by the value tuned"},
		} {
			r := w.runPooled(install.Options{Pools: tc.pools, ResetValues: true}).fails(tc.want).writesNothing()
			if mistake, ok := errors.AsType[*install.PoolError](r.err); !ok || mistake.Key != tc.key {
				w.t.Errorf("want a mistake at %s\n%s", tc.key, r)
			}
		}
		opts := withPools(infer("tls", "true"))
		opts.Values = map[string]string{"port": "81"}
		w.runPooled(opts).succeeds()
		w.runIdle(w.install("1.0", withPools(flagging("scheduler")))).fails(`no workload "scheduler"`)
		w.run(w.install("1.0", install.Options{})).succeeds().says("value tls, which was set before")
	})
}
