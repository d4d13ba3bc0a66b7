package clusterstore

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Launcher returns a way to start the agent with no registry at all, as the store's own
// pods do. The agent is the store's, or if there is none yet, the bundle's, which may be nil.
// Call [Store.Release] when no store follows.
func (s *Store) Launcher(ctx context.Context, b *bundle.Bundle, view *cluster.View) (nodetask.Launcher, error) {
	lender, err := s.awaitLender(ctx, view)
	if err != nil {
		return nil, err
	}
	l := launcher{store: s, lender: lender}
	var archs []string
	for _, node := range view.Nodes() {
		if base, err := l.lender.baseOf(node); err == nil && !slices.Contains(archs, base.Arch) {
			archs = append(archs, base.Arch)
		}
	}
	if b == nil {
		return l, nil
	}
	return l, s.provideAgents(ctx, archs, agentChoice{
		source:   func() *bundle.Bundle { return b },
		outdated: func(agent) bool { return s.state.Node == "" },
	})
}

// Release removes what [Store.Launcher] put into the cluster, unless a store uses it.
func (s *Store) Release(ctx context.Context) error {
	if s.state.Node != "" {
		return nil
	}
	return s.Tidy(ctx)
}

type launcher struct {
	store  *Store
	lender lender
}

// Launch implements [nodetask.Launcher].
func (l launcher) Launch(node *corev1.Node, task protocol.Task) (corev1.PodSpec, error) {
	b, err := l.lender.baseOf(node)
	if err != nil {
		return corev1.PodSpec{}, err
	}
	a, ok := l.store.state.Agents[b.Arch]
	if !ok {
		return corev1.PodSpec{}, health.Failf(reasonUnsupported, "the store has no agent for %s yet: run 'kubectl accel install'", b.Arch)
	}
	task.Borrowed = true
	argument, err := protocol.EncodeTask(task)
	pod, c := borrowedPod(b, a), container(b, "agent", root)
	c.Command = []string{program, argument}
	pod.Containers = []corev1.Container{c}
	return pod, err
}
