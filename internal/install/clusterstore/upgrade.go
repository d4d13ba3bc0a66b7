package clusterstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Insecure reports whether the store has pods with no key, which serve anyone by plain HTTP.
// It goes by the pods, since the record is ahead of them while an upgrade is under way.
func (s *Store) Insecure(ctx context.Context) (insecure bool, err error) {
	if s.state.Node == "" {
		return false, nil
	}
	query := cluster.PodQuery{Namespace: record.Namespace, LabelSelector: residents + ",!" + keyLabel}
	_, err = s.cluster.EachPod(ctx, query, func(pod *corev1.Pod) {
		insecure = insecure || pod.DeletionTimestamp == nil
	})
	return insecure, err
}

// Upgrade does for an insecure store what [Store.Serve] does, on the nodes that it serves already.
// One that is lost is left for a run that finds its node ready.
func (s *Store) Upgrade(ctx context.Context) error {
	if insecure, err := s.Insecure(ctx); err != nil || !insecure {
		return err
	}
	if err := s.cluster.Require(ctx, Rights()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	view, err := s.cluster.Watch(ctx)
	if err != nil {
		return err
	}
	faults, err := s.Serve(ctx, nil, slices.DeleteFunc(view.Nodes(), func(node *corev1.Node) bool {
		return node.Labels[baseLabel] == "" || node.Labels[record.SkipLabel] == "true" || !health.IsReady(node)
	}), nil)
	if errors.Is(err, ErrLost) {
		return nil
	}
	if names := slices.Sorted(maps.Keys(faults)); err == nil && len(names) > 0 {
		return fmt.Errorf("the upgraded store does not work for %s. On %s: %w", text.SomeOf(names), names[0], faults[names[0]])
	}
	return err
}
