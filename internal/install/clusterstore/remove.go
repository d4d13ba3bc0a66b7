package clusterstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Tidy removes the store and its data if nothing pulls from it any more, and
// otherwise drops the blobs that no kept revision needs.
func (s *Store) Tidy(ctx context.Context) error {
	if !s.Exists() {
		return nil
	}
	histories, err := s.cluster.Revisions().All(ctx)
	if err != nil {
		return err
	}
	needed, err := s.needed(ctx, histories)
	if err != nil {
		return err
	}
	if !needed {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		view, err := s.watch(ctx)
		if err != nil {
			return err
		}
		return s.remove(ctx, view)
	}
	wanted := holdingsOf(histories, nil)
	if !slices.ContainsFunc(s.state.Holds, func(root string) bool { return wanted[root] == nil }) {
		return nil
	}
	if err := s.Upgrade(ctx); err != nil {
		return err
	}
	server, err := s.serverPodName(ctx, takesSessions)
	if errors.Is(err, ErrLost) || errors.Is(err, errNotRunning) {
		return nil // The next run that finds the store up drops the blobs.
	}
	if err != nil {
		return err
	}
	return s.send(ctx, s.execStreamer(server), nil, wanted)
}

// InUse reports whether one of the bundles is installed from the store.
func InUse(histories map[string]record.History) bool {
	for _, history := range histories {
		if latest := history.Latest(); latest != nil && latest.Settings.Source.InCluster {
			return true
		}
	}
	return false
}

// mayPull reports whether a bundle is installed from the store, or its move to a registry has failed or was interrupted.
func mayPull(history record.History) bool {
	for _, rev := range slices.Backward(history) {
		switch {
		case rev.Settings.Source.InCluster:
			return true
		case rev.State == record.RevisionDeployed || rev.State == record.RevisionPartial:
			return false
		}
	}
	return false
}

// needed reports whether a bundle is installed from the store, or has workloads or nodes that have not moved off it.
func (s *Store) needed(ctx context.Context, histories map[string]record.History) (bool, error) {
	if slices.ContainsFunc(slices.Collect(maps.Values(histories)), mayPull) {
		return true, nil
	}
	sets, err := s.cluster.DaemonSets(ctx, "", record.BundleLabel)
	pullsFromStore := func(c corev1.Container) bool { return strings.HasPrefix(c.Image, s.loopback()+"/") }
	return slices.ContainsFunc(sets, func(set appsv1.DaemonSet) bool {
		pod := &set.Spec.Template.Spec
		return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), pullsFromStore)
	}), err
}

// remove takes all of the store away, its record last.
func (s *Store) remove(ctx context.Context, view *cluster.View) error {
	if !s.Exists() {
		return nil
	}
	if s.state.Node != "" {
		s.note("removing the registry inside the cluster, and its data")
	}
	if _, err := s.applyDaemonSets(ctx, nil); err != nil {
		return err
	}
	group, inGroup := errgroup.WithContext(ctx)
	group.SetLimit(writeWindow)
	for _, node := range view.Nodes() {
		if metav1.HasLabel(node.ObjectMeta, baseLabel) {
			group.Go(func() error {
				return ignoreAbsent(s.cluster.PatchNode(inGroup, node.Name, cluster.NodePatch{Labels: map[string]*string{baseLabel: nil}}))
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, node := range append(slices.Clone(s.state.Former), s.state.Node) {
		// A node that cannot be cleared must not keep the rest installed for good.
		if live := view.State(node).Node; live != nil {
			err := s.clearNode(ctx, view, live)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err != nil {
				s.warn("remove %s on node %s yourself, if it is there: %v", protocol.StoreDir, node, err)
			}
		}
	}
	s.state.Agents = map[string]agent{}
	if err := s.dropParts(ctx); err != nil {
		return err
	}
	core := s.cluster.Client.CoreV1()
	err := ignoreAbsent(core.ServiceAccounts(record.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	if err == nil {
		err = ignoreAbsent(core.Secrets(record.Namespace).Delete(ctx, keySecret, metav1.DeleteOptions{}))
	}
	if err == nil {
		err = ignoreAbsent(core.ConfigMaps(record.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	}
	if err != nil {
		return fmt.Errorf("removing the store: %w", err)
	}
	s.saved, s.state = "", newState()
	return nil
}

// clearNode removes the store's folder from a node that no longer keeps it.
func (s *Store) clearNode(ctx context.Context, view *cluster.View, node *corev1.Node) error {
	// While the server's pod is there, the kubelet may make the folder again.
	wait, cancel := context.WithTimeout(ctx, s.timeout())
	defer cancel()
	if err := view.Await(wait, node.Name, func(state cluster.NodeState) (bool, error) {
		isServer := func(pod *corev1.Pod) bool { return pod.Labels[partLabel] == partServer }
		return !slices.ContainsFunc(state.Pods, isServer), health.NodeTrouble(state.Node)
	}); err != nil {
		return err
	}
	succeeded := func(pod *corev1.Pod) bool { return health.HasEnded(pod) && health.Succeeded(pod) }
	return s.visit(ctx, view, node, removerPod, succeeded, func(string) error { return nil })
}

// visit makes a pod on a node that has the store's data, does the work once the pod is as until says, and removes it.
func (s *Store) visit(ctx context.Context, view *cluster.View, node *corev1.Node,
	spec func(base, agent) corev1.PodSpec, until func(*corev1.Pod) bool, work func(pod string) error,
) (err error) {
	b := s.state.Base
	if node.Name != s.state.Node {
		lender, err := s.awaitLender(ctx, view)
		if err == nil {
			b, err = lender.baseOf(node)
		}
		if err != nil {
			return err
		}
	}
	a, ok := s.state.Agents[b.Arch]
	if !ok {
		return fmt.Errorf("there is no agent for %s in the available bundles", b.Arch)
	}
	pods := s.cluster.Client.CoreV1().Pods(record.Namespace)
	pod := &corev1.Pod{ObjectMeta: meta(name+"-remover-"+rand.String(5), partRemover), Spec: spec(b, a)}
	pod.Spec.NodeName, pod.Spec.RestartPolicy = node.Name, corev1.RestartPolicyNever
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating a pod on the node: %w", err)
	}
	ref := record.ObjectRef{APIVersion: "v1", Kind: "Pod", Namespace: record.Namespace, Name: pod.Name}
	if _, err = s.awaitPod(ctx, view, node.Name, ref, func(p *corev1.Pod) bool { return p.Name == pod.Name }, until); err == nil {
		err = work(pod.Name)
	}
	// Deleting by label also takes the pod that a killed run left.
	return errors.Join(err, pods.DeleteCollection(ctx,
		metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: partLabel + "=" + partRemover}))
}
