package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomMachines(r *rand.Rand) []*machine {
	machines := make([]*machine, 1+r.IntN(6))
	for i := range machines {
		m := newMachine(fmt.Sprint("n", i), pick(r, "amd64", "amd64", "arm64", "riscv64"), pick(r, 0, 1, 8, 16))
		m.facts.Runtime.Socket = pick(r, "/run/c.sock", "/run/k3s/c.sock", `"], "$(x)": {`)
		m.facts.OS.ID = pick(r, "debian", "ubuntu", "not a label value", "")
		for _, key := range []string{"accelerator", "os", "chip"} {
			if r.IntN(3) == 0 {
				m.node.Labels[key] = pick(r, "x1", "theirs", "debian", "")
			}
		}
		m.node.Labels["team"] = pick(r, "red", "blue", "none")
		machines[i] = m
	}
	return machines
}

// randomPools selects by the user's label, and by those that the recipe sets. Some of the pools may overlap.
func randomPools(r *rand.Rand) []record.Pool {
	var pools []record.Pool
	for i := range r.IntN(3) {
		name := fmt.Sprint("p", i)
		pools = append(pools, record.Pool{
			Name: name, Selector: pick(r, "team=red", "team=blue", "accelerator=x1", "!accelerator", "os=debian", "chip!=x1,team"),
			Values: map[string]string{"naming": name, "exporter": pick(r, "true", "false")}, Args: map[string][]string{"plugin": {"-pool=" + name}},
		})
	}
	return pools
}

// disturb changes a machine as the world does between two runs.
func disturb(r *rand.Rand, m *machine) {
	m.mute, m.prepared = r.IntN(5) == 0, m.prepared && r.IntN(4) > 0
	m.node.Status.Conditions[0].Status = pick(r, corev1.ConditionTrue, corev1.ConditionTrue, corev1.ConditionTrue, corev1.ConditionUnknown)
	if len(m.facts.Cards) > 0 {
		m.facts.Cards = slices.Clone(m.facts.Cards)
		m.facts.Cards[0].Driver = pick(r, "x", "x", "x", "")
	}
}

func TestPlansKeepTheirPromises(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			machines := randomMachines(r)
			var original []map[string]string
			for _, m := range machines {
				original = append(original, maps.Clone(m.node.Labels))
			}
			for number := 1; number <= 4; number++ {
				rev := revision(t, number, pick(r, "1", "2"), map[string]string{"exporter": pick(r, "true", "false")})
				rev.Settings.Pools = randomPools(r)
				in := input(t, rev, machines...)
				in.OverwriteLabels = r.IntN(2) == 0
				p := mustPlan(t, in)
				checkOrderDoesNotMatter(t, in, p)
				for i, m := range machines {
					checkNode(t, m, p, p.Nodes[i])
					m.follow(p.Nodes[i])
					checkPool(t, m, rev.Settings.Pools, p, p.Nodes[i])
				}
				again := input(t, rev, machines...)
				again.OverwriteLabels = in.OverwriteLabels && slices.ContainsFunc(p.Nodes, inTwoPools)
				checkSettled(t, mustPlan(t, again))
				for i, m := range machines {
					disturb(r, m)
					m.node.Labels["team"] = pick(r, m.node.Labels["team"], "red", "blue")
					original[i]["team"] = m.node.Labels["team"]
				}
			}
			for i, m := range machines {
				rec, _ := record.ReadNode(m.node, name)
				left := plan.WithLabels(plan.WithLabels(m.node.Labels, plan.ReleaseLabels(m.node, name, rec)), m.placement().Changes(nil))
				if !maps.Equal(left, original[i]) {
					t.Errorf("giving up %s leaves labels %v, and it had %v", m.node.Name, left, original[i])
				}
			}
		})
	}
}

func checkOrderDoesNotMatter(t *testing.T, in plan.Input, p *plan.Plan) {
	t.Helper()
	in.Nodes = slices.Clone(in.Nodes)
	slices.Reverse(in.Nodes)
	again := mustPlan(t, in)
	slices.Reverse(again.Nodes)
	for i, n := range p.Nodes {
		if other := again.Nodes[i]; !maps.Equal(n.To, other.To) || n.Done.Encode() != other.Done.Encode() {
			t.Errorf("the plan of %s depends on the order of the nodes", n.Name)
		}
	}
}

func checkNode(t *testing.T, m *machine, p *plan.Plan, n *plan.Node) {
	t.Helper()
	if (m.mute || !health.IsReady(m.node)) && (n.Work || len(n.Labels) > 0 || !maps.Equal(n.To, m.placement())) {
		t.Errorf("%s gave no answer, yet the plan changes it", n.Name)
	}
	if (m.mute || !health.IsReady(m.node)) && (n.Done.State == record.Ready || n.Done.State == record.NoDevice) {
		t.Errorf("%s gave no answer, yet is %s", n.Name, n.Done.State)
	}
	if n.Done.State != record.Ready {
		if len(n.Steps) > 0 || !maps.Equal(n.To, m.placement()) {
			t.Errorf("%s is %s, yet its host or its pods change", n.Name, n.Done.State)
		}
		return
	}
	if (len(n.Steps) > 0) == m.prepared {
		t.Errorf("%s: prepared is %v, and it has %d host steps", n.Name, m.prepared, len(n.Steps))
	}
	for label, hash := range n.To {
		i := slices.IndexFunc(p.DaemonSets, func(set *render.DaemonSet) bool { return set.Object.Spec.Template.Spec.NodeSelector[label] == hash })
		if i < 0 {
			t.Fatalf("no DaemonSet selects %s=%s", label, hash)
		}
		main := p.DaemonSets[i].Object.Spec.Template.Spec.Containers[0]
		if want := "-socket=" + m.facts.Runtime.Socket; strings.HasSuffix(label, ".plugin") && main.Args[0] != want {
			t.Errorf("%s gets %q, want %q", n.Name, main.Args[0], want)
		}
	}
}

func inTwoPools(n *plan.Node) bool { return n.Done.Reason == plan.ReasonTwoPools }

// checkPool wants a machine that has followed its plan to have the settings of the one pool that its labels now select.
func checkPool(t *testing.T, m *machine, pools []record.Pool, p *plan.Plan, n *plan.Node) {
	t.Helper()
	if inTwoPools(n) && (n.Work || len(n.Labels) > 0 || !strings.Contains(n.Done.Message, "pool p0") || n.Done.State != record.Unknown) {
		t.Errorf("%s is in two pools, and its plan is %+v", n.Name, n)
	}
	if n.Done.State != record.Ready {
		return
	}
	var selecting []string
	for _, pool := range pools {
		if selector, _ := labels.Parse(pool.Selector); selector.Matches(labels.Set(m.node.Labels)) {
			selecting = append(selecting, pool.Name)
		}
	}
	if got := strings.Join(selecting, " "); got != n.Done.Pool {
		t.Errorf("the labels of %s put it in %q, and its record in %q", n.Name, got, n.Done.Pool)
	}
	want := []string{"-naming=single"}
	if pool := n.Done.Pool; pool != "" {
		want = []string{"-naming=" + pool, "-pool=" + pool}
	}
	for _, set := range p.DaemonSets {
		args := set.Object.Spec.Template.Spec.Containers[0].Args
		if n.To[set.Label] == set.Hash && set.Workload == "plugin" && !slices.Equal(args[1:], want) {
			t.Errorf("%s gets %q, want %q", n.Name, args[1:], want)
		}
	}
}

func checkSettled(t *testing.T, p *plan.Plan) {
	t.Helper()
	for _, n := range p.Nodes {
		if n.Work || len(n.Labels) > 0 || !n.Record.SameAs(n.Old) {
			t.Errorf("a second plan has more for %s: work %v, labels %v\nold %s\nnew %s",
				n.Name, n.Work, n.Labels, n.Old.Encode(), n.Record.Encode())
		}
	}
}
