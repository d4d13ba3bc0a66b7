package clusterstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// UpgradeChange words what [Store.Upgrade] does to an insecure store.
const UpgradeChange = "upgrade the store to answer only its forwarders, over TLS, which restarts its pods and no workload"

const moveChange = "move the store to node "

// IsIrreversible reports whether no later run takes back one of the results of [Store.Changes]: the
// first release cannot use an upgraded store, and a move deletes the data on the node that it leaves.
func IsIrreversible(change string) bool {
	return change == UpgradeChange || strings.HasPrefix(change, moveChange)
}

// Changes words what [Store.Serve] would do, in short phrases. It only reads.
func (s *Store) Changes(ctx context.Context, b *bundle.Bundle, nodes []*corev1.Node) ([]string, error) {
	if s.state.Node == "" {
		if b == nil {
			return nil, nil
		}
		return []string{"start the store, a registry inside the cluster", "send the bundle to the store"}, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	trial := *s
	trial.opts.Note, trial.state.Agents, trial.state.Former = nil, maps.Clone(s.state.Agents), slices.Clone(s.state.Former)
	r, err := trial.newRun(ctx, b)
	if err != nil {
		return nil, err
	}
	keeper, err := r.place(ctx, nodes)
	if errors.Is(err, ErrLost) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var changes []string
	if keeper.Name == s.state.Node {
		changes, err = r.podChanges(ctx, keeper)
	} else {
		changes, err = s.moveChanges(ctx, keeper)
	}
	if err != nil {
		return nil, err
	}
	var lacking []string
	for _, node := range slices.Sorted(maps.Keys(r.bases)) {
		if live := r.view.State(node).Node; live != nil && live.Labels[baseLabel] != r.bases[node].hash() {
			lacking = append(lacking, node)
		}
	}
	if len(lacking) > 0 {
		changes = append(changes, "start the store's forwarder on "+text.SomeOf(lacking))
	}
	sends, err := r.bundleChanges(ctx, b)
	if err != nil {
		return nil, err
	}
	changes = append(changes, sends...)
	for _, node := range r.state.Former {
		if live := r.view.State(node).Node; live != nil && health.IsReady(live) {
			changes = append(changes, "copy what the store lacks from node "+node+", and remove its data there")
		}
	}
	return changes, nil
}

// moveChanges words a move, which also upgrades an insecure store.
func (s *Store) moveChanges(ctx context.Context, keeper *corev1.Node) ([]string, error) {
	changes := []string{moveChange + keeper.Name}
	insecure, err := s.Insecure(ctx)
	if insecure {
		changes = append(changes, UpgradeChange)
	}
	return changes, err
}

// podChanges words which of the store's pods would be replaced.
func (r *run) podChanges(ctx context.Context, keeper *corev1.Node) ([]string, error) {
	if insecure, err := r.Insecure(ctx); err != nil || insecure {
		return []string{UpgradeChange}, err
	}
	live, err := r.cluster.DaemonSets(ctx, record.Namespace, partLabel)
	if err != nil {
		return nil, err
	}
	_, key, err := r.readKey(ctx)
	// A user who may not read the key takes it to be the one that the pods are given.
	if apierrors.IsForbidden(err) {
		err = nil
		for i := range live {
			key = cmp.Or(key, live[i].Spec.Template.Labels[keyLabel])
		}
	}
	if err != nil || key == "" {
		return []string{"give the store a new key, which restarts its pods"}, err
	}
	published, err := r.publishedParts(ctx)
	if err != nil {
		return nil, err
	}
	choice := r.agentChoice(ctx)
	// It is enough to know that the plugin's own agent would replace the current one, so none is compiled.
	choice.own = func(context.Context, string) (agent, []byte, error) { return agent{}, nil, nil }
	var changes []string
	for _, arch := range r.archs() {
		current := r.publishedAgent(arch, published)
		a, _, err := choice.choose(ctx, arch, current)
		if err != nil {
			return nil, err
		}
		r.state.Agents[arch] = a
		if current == nil || current.Layer != a.Layer {
			changes = append(changes, "replace the store's agent for "+arch)
		}
	}
	sets := r.daemonSets(keeper, key)
	var restarts []string
	for _, node := range r.view.Nodes() {
		if slices.ContainsFunc(r.view.State(node.Name).Pods, func(pod *corev1.Pod) bool {
			set := sets[name]
			if pod.Labels[partLabel] != partServer {
				set = sets[forwarderName(pod.Labels[baseLabel])]
			}
			_, served := r.bases[node.Name]
			outdated := set != nil && pod.Labels[templateLabel] != set.Labels[templateLabel]
			return pod.DeletionTimestamp == nil && (outdated || (served || node.Name == keeper.Name) && startTrouble(pod) != nil)
		}) {
			restarts = append(restarts, node.Name)
		}
	}
	for i := range live {
		if sets[live[i].Name] == nil {
			changes = append(changes, "remove the store's DaemonSet "+live[i].Name)
		}
		delete(sets, live[i].Name)
	}
	for _, absent := range slices.Sorted(maps.Keys(sets)) {
		changes = append(changes, "create the store's DaemonSet "+absent)
	}
	if len(restarts) > 0 {
		changes = append(changes, "restart the store's pods on "+text.SomeOf(restarts))
	}
	return changes, nil
}
