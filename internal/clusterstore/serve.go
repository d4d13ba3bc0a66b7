package clusterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// ErrLost is wrapped by errors about a store whose node is gone or not ready.
var ErrLost = errors.New("the store is lost")

// writeWindow is how many nodes are patched at once.
const writeWindow = 32

// Serve makes the store hold a bundle, and the nodes reach it. It starts the
// store, or a new one in place of one that is lost, and sends only what that lacks.
// With no bundle it serves what the store has.
//
// It returns why some of the nodes cannot reach the store; that does not stop the others.
func (s *Store) Serve(ctx context.Context, b *bundle.Bundle, nodes []*corev1.Node) (faults map[string]error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run{Store: s, bundle: b, faults: map[string]error{}, bases: map[string]base{}}
	if r.histories, err = s.cluster.Revisions().All(ctx); err != nil {
		return nil, err
	}
	if r.view, err = s.watch(ctx); err != nil {
		return nil, err
	}
	r.unused = len(kept(r.histories)) == 0
	if err = r.start(ctx, nodes); err == nil {
		err = r.fill(ctx)
	}
	// A first attempt that came to nothing leaves nothing. Once blobs may have arrived, they stay for the next.
	if err != nil && r.unused && !s.state.Filled && ctx.Err() == nil {
		err = errors.Join(err, s.remove(ctx, r.view))
	}
	return r.faults, err
}

// run is one call of Serve.
type run struct {
	*Store
	bundle    *bundle.Bundle
	histories map[string]record.History
	// unused says that no revision pulls from the store.
	unused bool
	view   *cluster.View
	// bases holds those of the nodes to serve, by name.
	bases  map[string]base
	faults map[string]error
	// server is the name of the server's pod, once it is up.
	server string
}

func (r *run) start(ctx context.Context, nodes []*corev1.Node) error {
	if !r.unused && r.state.Port != 0 && r.state.Port != r.port() {
		return fmt.Errorf("the installed bundles' pods pull from port %d, so the store's port cannot change: leave --store-port out", r.state.Port)
	}
	r.state.Port = r.port()
	lender, err := r.awaitLender(ctx, r.view)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if b, err := r.baseOf(node, lender); err != nil {
			r.faults[node.Name] = err
		} else {
			r.bases[node.Name] = b
		}
	}
	keeper, err := r.placeServer(nodes, lender)
	if err != nil {
		return err
	}
	r.recordBases()
	if err := r.provide(ctx); err != nil {
		return err
	}
	sets := r.daemonSets(keeper)
	restarted, err := r.restartFailing(ctx)
	if err != nil {
		return err
	}
	if err := r.applyDaemonSets(ctx, sets); err != nil {
		return err
	}
	r.eachNode(writeWindow, func(node string, b base) error {
		if live := r.view.State(node).Node; live == nil || live.Labels[baseLabel] == b.hash() {
			return nil
		}
		return r.cluster.PatchNode(ctx, node, cluster.NodePatch{Labels: map[string]*string{baseLabel: new(b.hash())}})
	})
	return r.awaitStart(ctx, sets, restarted)
}

// baseOf leaves a forwarder that works as it is, whatever images its node lists by now.
func (r *run) baseOf(node *corev1.Node, lender lender) (base, error) {
	if current, ok := r.state.Bases[node.Labels[baseLabel]]; ok && r.opts.Image == "" && isUp(r.view.State(node.Name), partForwarder) {
		return current, nil
	}
	return lender.baseOf(node)
}

func isUp(state cluster.NodeState, part string) bool {
	return slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Labels[partLabel] == part && record.IsUp(pod) })
}

// placeServer settles which node keeps the data.
func (r *run) placeServer(nodes []*corev1.Node, lender lender) (*corev1.Node, error) {
	was := r.state.Node
	keeper := r.view.State(cmp.Or(r.opts.Node, was)).Node
	switch ready := keeper != nil && record.IsReady(keeper); {
	case !ready && r.opts.Node != "":
		return nil, fmt.Errorf("--store-node %s is not a node that is ready; 'kubectl get nodes' lists them", r.opts.Node)
	case !ready && r.bundle == nil:
		return nil, r.lost()
	case !ready:
		if keeper = r.chooseKeeper(nodes); keeper == nil {
			return nil, r.noNode()
		}
	case keeper.Name != was && r.bundle == nil:
		return nil, errors.New("--store-node starts an empty store on that node: name the bundles to fill it with")
	}
	if addressOf(keeper, r.port()) == "" {
		return nil, fmt.Errorf("node %s has no IP address to serve the store at: choose another with --store-node", keeper.Name)
	}
	if keeper.Name != was || r.opts.Image != "" || !isUp(r.view.State(was), partServer) {
		var err error
		if r.state.Base, err = lender.baseOf(keeper); err != nil {
			return nil, fmt.Errorf("node %s cannot keep the store: %w", keeper.Name, err)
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
		if node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeDiskPressure }) {
			n += 2
		}
		if metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/control-plane") || metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/master") {
			n++
		}
		return n
	}
	return slices.MinFunc(candidates, func(a, b *corev1.Node) int {
		return cmp.Or(drawbacks(a)-drawbacks(b), b.Status.Capacity.StorageEphemeral().Cmp(*a.Status.Capacity.StorageEphemeral()), cmp.Compare(a.Name, b.Name))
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

// provide records the store, and gives its pods what they refer to.
func (r *run) provide(ctx context.Context) error {
	archs := []string{r.state.Base.Arch}
	for _, b := range r.state.Bases {
		archs = append(archs, b.Arch)
	}
	source := sync.OnceValues(func() (*bundle.Bundle, error) {
		switch {
		case r.bundle != nil:
			return r.bundle, nil
		case len(r.state.Holds) == 0:
			return nil, errors.New("the store has no agent for some nodes: install a bundle by its file or name")
		}
		return r.Open(ctx, r.state.Holds[0])
	})
	// The agent follows the bundle that it came from, so that two bundles do not replace it in turn.
	outdated := func(a agent) bool {
		return r.bundle != nil && (a.Bundle == r.bundle.Lock.Name || r.histories[a.Bundle].Latest() == nil)
	}
	if err := r.provideAgents(ctx, slices.Compact(slices.Sorted(slices.Values(archs))), source, outdated); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.ensureAccount(ctx)
}

// restartFailing deletes the pods that have failed, so that this run neither waits out
// their back-off nor reports a fault that has been mended since. It returns their names.
func (r *run) restartFailing(ctx context.Context) ([]string, error) {
	var names []string
	for _, node := range append(slices.Collect(maps.Keys(r.bases)), r.state.Node) {
		for _, pod := range r.view.State(node).Pods {
			if startTrouble(pod) == nil {
				continue
			}
			names = append(names, pod.Name)
			if err := ignoreAbsent(r.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})); err != nil {
				return nil, fmt.Errorf("restarting pod %s/%s: %w", pod.Namespace, pod.Name, err)
			}
		}
	}
	return names, nil
}

// eachNode works on the nodes that have no fault yet, and notes new ones.
func (r *run) eachNode(window int, work func(node string, b base) error) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(window)
	for node, b := range maps.Clone(r.bases) {
		group.Go(func() error {
			if err := work(node, b); err != nil {
				mu.Lock()
				defer mu.Unlock()
				r.faults[node] = err
				delete(r.bases, node)
			}
			return nil
		})
	}
	_ = group.Wait() // each error stays with its node
}

func (r *run) awaitStart(ctx context.Context, sets map[string]*appsv1.DaemonSet, restarted []string) error {
	await := func(node string, set *appsv1.DaemonSet) (*corev1.Pod, error) {
		return r.awaitPod(ctx, r.view, node, func(pod *corev1.Pod) bool {
			return pod.Labels[templateLabel] == set.Labels[templateLabel] && !slices.Contains(restarted, pod.Name)
		}, record.IsUp)
	}
	server, err := await(r.state.Node, sets[name])
	if err != nil {
		return errors.Join(fmt.Errorf("the store cannot start on node %s: %w", r.state.Node, err), r.dropIfWrong(ctx, r.state.Base.Arch, err))
	}
	r.server = server.Name
	archs := map[string]string{}
	for node, b := range r.bases {
		archs[node] = b.Arch
	}
	r.eachNode(len(r.bases), func(node string, b base) error {
		_, err := await(node, sets[forwarderName(b.hash())])
		return err
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var clashes []string
	for _, node := range slices.Sorted(maps.Keys(r.faults)) {
		if err := r.dropIfWrong(ctx, archs[node], r.faults[node]); err != nil {
			return err
		}
		if hasReason(r.faults[node], reasonPortTaken) {
			clashes = append(clashes, node)
		}
	}
	switch {
	case len(clashes) > 0 && r.unused: // the last moment at which the port can change
		return fmt.Errorf("%s: %w", plan.SomeOf(clashes), r.faults[clashes[0]])
	case len(r.bases) == 0 && len(r.faults) > 0:
		return r.noNode()
	}
	return nil
}

// dropIfWrong removes an agent that failed its check, so that the next run publishes it anew.
func (r *run) dropIfWrong(ctx context.Context, arch string, fault error) error {
	if !hasReason(fault, reasonMismatch) {
		return nil
	}
	return r.deleteParts(ctx, r.state.Agents[arch].partNames())
}

func (r *run) noNode() error {
	names := slices.Sorted(maps.Keys(r.faults))
	if len(names) == 0 {
		return errors.New("no node in scope is ready to run the store")
	}
	return fmt.Errorf("the store cannot serve %s. On %s: %w", plan.SomeOf(names), names[0], r.faults[names[0]])
}

// fill sends the bundle, and clears away what the store's earlier pods and places needed.
func (r *run) fill(ctx context.Context) error {
	if err := r.send(ctx, r.server, r.bundle, r.histories); err != nil {
		return err
	}
	r.state.Former = slices.DeleteFunc(r.state.Former, func(node string) bool {
		live := r.view.State(node).Node
		return live == nil || record.IsReady(live) && r.clearNode(ctx, r.view, live) == nil
	})
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.dropParts(ctx)
}
