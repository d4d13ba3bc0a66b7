package lab_test

import (
	"testing"

	"github.com/kubectl-accel/kubectl-accel/test/lab"
	"github.com/kubectl-accel/kubectl-accel/test/lab/runtimetest"
)

func TestRuntimeStep(t *testing.T) {
	nodes := []lab.Node{
		{Name: "containerd-1", Card: lab.Ascend910B, Count: 1},
		{Name: "containerd-2", Card: lab.Ascend910B, Count: 1, Containerd: 2},
	}
	l := lab.Start(t, lab.Spec{Nodes: nodes})
	agent := runtimetest.Agent(t, l)
	for _, node := range nodes {
		t.Run(node.Name, func(t *testing.T) {
			t.Parallel()
			runtimetest.Exercise(t, l, node.Name, agent)
		})
	}
}
