package clusterstore

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Connect starts a forwarder on each of the nodes, and leaves the rest of the store as it is: its pods, its key and its data.
// The function that it returns waits until one node reaches the store, or says why it cannot. It works until ctx ends.
func (s *Store) Connect(ctx context.Context, nodes []*corev1.Node) (await func(node string) error, err error) {
	r, err := s.newRun(ctx, nil)
	if err != nil {
		return nil, err
	}
	keeper, err := r.place(ctx, nodes)
	if err != nil {
		return nil, err
	}
	if err := r.addForwarders(ctx, keeper); err != nil {
		return nil, err
	}
	restarted, err := r.restartFailing(ctx)
	if err != nil {
		return nil, err
	}
	r.labelNodes(ctx)
	return func(node string) error {
		b, served := r.bases[node]
		if !served {
			return r.faults[node]
		}
		set := &appsv1.DaemonSet{ObjectMeta: meta(forwarderName(b.hash()), partForwarder)}
		_, err := r.awaitPod(ctx, r.view, node, plan.DaemonSetRef(set), func(pod *corev1.Pod) bool {
			return pod.Labels[baseLabel] == b.hash() && !slices.Contains(restarted, pod.Name)
		}, health.IsUp)
		return err
	}, nil
}

// addForwarders makes the DaemonSets of the bases that are new to the store.
func (r *run) addForwarders(ctx context.Context, keeper *corev1.Node) error {
	live, err := r.cluster.DaemonSets(ctx, record.Namespace, partLabel)
	if err != nil {
		return err
	}
	missing := map[string]bool{}
	for _, b := range r.bases {
		missing[forwarderName(b.hash())] = true
	}
	for i := range live {
		delete(missing, live[i].Name)
	}
	if len(missing) == 0 {
		return nil
	}
	_, key, err := r.readKey(ctx)
	if err != nil {
		return err
	}
	if key == "" {
		return errors.New("the store has no key, so a new kind of node cannot use it: run 'kubectl accel install', which gives it one")
	}
	if err := r.provide(ctx); err != nil {
		return err
	}
	sets := r.daemonSets(keeper, key)
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if err := r.applyDaemonSet(ctx, sets[name]); err != nil {
			return err
		}
	}
	return nil
}
