package rollout

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
)

type workers struct{ View }

func (workers) State(string) cluster.NodeState { return cluster.NodeState{Node: new(corev1.Node)} }

func TestTheStoresNodeIsRestartedLastAndIsNoCanary(t *testing.T) {
	var nodes []*plan.Node
	for _, name := range []string{"a-store", "a1", "a2", "b1", "b2"} {
		nodes = append(nodes, &plan.Node{Name: name, Restart: &plan.Restart{Kind: name[:1]}})
	}
	var got []string
	for _, n := range RestartOrder(nodes, workers{}, "a-store") {
		got = append(got, n.Name)
	}
	if want := []string{"a1", "b1", "a2", "b2", "a-store"}; !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}
