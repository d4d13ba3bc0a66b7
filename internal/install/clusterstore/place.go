package clusterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
)

// place settles where the store's pods run and on what, and returns the node that keeps the data. It writes nothing.
func (r *run) place(ctx context.Context, nodes []*corev1.Node) (*corev1.Node, error) {
	if !r.unused && r.state.Port != 0 && r.state.Port != r.port() {
		return nil, fmt.Errorf("the installed bundles' pods pull from port %d, so the store's port cannot change: leave out --store-port",
			r.state.Port)
	}
	r.state.Port = r.port()
	lender, err := r.awaitLender(ctx, r.view)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if b, err := r.baseOf(node, lender); err != nil {
			r.faults[node.Name] = err
		} else {
			r.bases[node.Name] = b
		}
	}
	keeper, err := r.placeServer(nodes, lender)
	if err == nil {
		r.recordBases()
	}
	return keeper, err
}

// baseOf leaves a forwarder that works as it is, whatever images its node lists by now.
func (r *run) baseOf(node *corev1.Node, lender lender) (base, error) {
	if current, ok := r.state.Bases[node.Labels[baseLabel]]; ok && r.opts.Image == "" && isUp(r.view.State(node.Name), partForwarder) {
		return current, nil
	}
	return lender.baseOf(node)
}

func isUp(state cluster.NodeState, part string) bool {
	return slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Labels[partLabel] == part && health.IsUp(pod) })
}

// placeServer settles which node keeps the data.
func (r *run) placeServer(nodes []*corev1.Node, lender lender) (*corev1.Node, error) {
	was := r.state.Node
	keeper := r.view.State(cmp.Or(r.opts.Node, was)).Node
	switch ready := keeper != nil && health.IsReady(keeper); {
	case !ready && r.opts.Node != "":
		return nil, fmt.Errorf("--store-node %s is not a node that is ready; 'kubectl get nodes' lists them", r.opts.Node)
	case !ready && r.bundle == nil:
		return nil, r.lost()
	case !ready:
		keeper = r.chooseKeeper(nodes)
		if keeper == nil {
			return nil, r.noNode()
		}
	case keeper.Name != was && r.bundle == nil && health.NodeTrouble(r.view.State(was).Node) != nil:
		return nil, errors.New("the store's node is gone or not ready, so --store-node starts an empty store: " +
			"give the bundles that the new store should hold")
	}
	if addressOf(keeper, r.port()) == "" {
		return nil, fmt.Errorf("node %s has no IP address for the store to listen on: choose another node with --store-node", keeper.Name)
	}
	if keeper.Name != was || r.opts.Image != "" || !isUp(r.view.State(was), partServer) {
		var err error
		if r.state.Base, err = lender.baseOf(keeper); err != nil {
			return nil, fmt.Errorf("node %s cannot run the store: %w", keeper.Name, err)
		}
	}
	if keeper.Name != was {
		r.note("starting a registry inside the cluster, on node %s", keeper.Name)
		r.state.Former = slices.DeleteFunc(append(r.state.Former, was), func(name string) bool { return name == "" || name == keeper.Name })
		r.state.Node, r.state.Holds, r.state.Size = keeper.Name, nil, 0
	}
	return keeper, nil
}

// chooseKeeper prefers a node that is not about to be drained, then one whose disk is not etcd's, then the largest disk.
func (r *run) chooseKeeper(nodes []*corev1.Node) *corev1.Node {
	candidates := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool {
		return r.faults[node.Name] != nil || addressOf(node, r.port()) == ""
	})
	if len(candidates) == 0 {
		return nil
	}
	drawbacks := func(node *corev1.Node) (n int) {
		diskFull := func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeDiskPressure }
		if node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, diskFull) {
			n += 2
		}
		if plan.IsControlPlane(node) {
			n++
		}
		return n
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Node) int {
		return cmp.Or(drawbacks(a)-drawbacks(b), b.Status.Capacity.StorageEphemeral().Cmp(*a.Status.Capacity.StorageEphemeral()),
			cmp.Compare(a.Name, b.Name))
	})
}

// recordBases keeps the bases that some node has or is about to get.
func (r *run) recordBases() {
	bases := map[string]base{}
	for _, node := range r.view.Nodes() {
		b, ok := r.bases[node.Name]
		if !ok {
			b, ok = r.state.Bases[node.Labels[baseLabel]]
		}
		if ok {
			bases[b.hash()] = b
		}
	}
	r.state.Bases = bases
}
