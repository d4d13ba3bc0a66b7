package clusterstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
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
// If the nodes can pull the bundle's agent before the rest has arrived, agentReady is called once, with those faults. It may be nil.
func (s *Store) Serve(ctx context.Context, b *bundle.Bundle, nodes []*corev1.Node, agentReady func(faults map[string]error),
) (faults map[string]error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := s.newRun(ctx, b)
	if err != nil {
		return nil, err
	}
	if err = r.start(ctx, nodes); err == nil {
		err = r.fill(ctx, agentReady)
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

// newRun watches the cluster until ctx ends.
func (s *Store) newRun(ctx context.Context, b *bundle.Bundle) (r *run, err error) {
	r = &run{Store: s, bundle: b, faults: map[string]error{}, bases: map[string]base{}}
	if r.histories, err = s.cluster.Revisions().All(ctx); err != nil {
		return nil, err
	}
	r.unused = len(kept(r.histories)) == 0
	r.view, err = s.watch(ctx)
	return r, err
}

func (r *run) start(ctx context.Context, nodes []*corev1.Node) error {
	defer steptime.Begin(ctx, "start the store")()
	keeper, err := r.place(ctx, nodes)
	if err != nil {
		return err
	}
	if err := r.provide(ctx); err != nil {
		return err
	}
	key, err := r.ensureKey(ctx)
	if err != nil {
		return err
	}
	sets := r.daemonSets(keeper, key)
	restarted, err := r.restartFailing(ctx)
	if err != nil {
		return err
	}
	if err := r.switchTo(ctx, sets); err != nil {
		return err
	}
	r.labelNodes(ctx)
	return r.awaitStart(ctx, sets, restarted)
}

// labelNodes gives each node the label that starts its forwarder.
func (r *run) labelNodes(ctx context.Context) {
	r.eachNode(writeWindow, func(node string, b base) error {
		if live := r.view.State(node).Node; live == nil || live.Labels[baseLabel] == b.hash() {
			return nil
		}
		return r.cluster.PatchNode(ctx, node, cluster.NodePatch{Labels: map[string]*string{baseLabel: new(b.hash())}})
	})
}

// provide records the store, and gives its pods what they refer to.
func (r *run) provide(ctx context.Context) error {
	r.state.FormatVersion = stateFormat
	if err := r.provideAgents(ctx, r.archs(), r.agentChoice(ctx)); err != nil {
		return err
	}
	return r.cluster.EnsureAccount(ctx, name, map[string]string{partLabel: partRecord})
}

// archs lists the architectures on which the store's pods run, or will to read a former store.
func (r *run) archs() []string {
	archs := []string{r.state.Base.Arch}
	for _, b := range r.state.Bases {
		archs = append(archs, b.Arch)
	}
	for _, node := range r.state.Former {
		if live := r.view.State(node).Node; live != nil {
			archs = append(archs, live.Status.NodeInfo.Architecture)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(archs)))
}

func (r *run) agentChoice(ctx context.Context) agentChoice {
	source := sync.OnceValue(func() *bundle.Bundle {
		if r.bundle != nil || len(r.state.Holds) == 0 {
			return r.bundle
		}
		held, _ := r.Open(ctx, r.state.Holds[0]) // If the store is down, the plugin's own agent starts it.
		return held
	})
	// The agent follows the bundle that it came from, so that two bundles do not replace it in turn.
	outdated := func(a agent) bool {
		return r.bundle != nil && (a.Bundle == r.bundle.Lock.Name || r.histories[a.Bundle].Latest() == nil)
	}
	return agentChoice{source: source, outdated: outdated, own: r.ownAgent}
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
			if err := r.cluster.DeletePod(ctx, pod); err != nil {
				return nil, err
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
		return r.awaitPod(ctx, r.view, node, plan.DaemonSetRef(set), func(pod *corev1.Pod) bool {
			return pod.Labels[templateLabel] == set.Labels[templateLabel] && !slices.Contains(restarted, pod.Name)
		}, health.IsUp)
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
		if health.HasReason(r.faults[node], reasonPortTaken) {
			clashes = append(clashes, node)
		}
	}
	switch {
	case len(clashes) > 0 && r.unused: // Once a bundle pulls from the store, its port cannot change.
		return fmt.Errorf("%s: %w", text.SomeOf(clashes), r.faults[clashes[0]])
	case len(r.bases) == 0 && len(r.faults) > 0:
		return r.noNode()
	}
	return nil
}

// dropIfWrong removes an agent that failed its check, so that the next run publishes it anew.
func (r *run) dropIfWrong(ctx context.Context, arch string, fault error) error {
	if !health.HasReason(fault, reasonMismatch) {
		return nil
	}
	return r.deleteParts(ctx, r.state.Agents[arch].partNames())
}

func (r *run) noNode() error {
	names := slices.Sorted(maps.Keys(r.faults))
	if len(names) == 0 {
		return errors.New("no node in scope is ready to run the store")
	}
	return fmt.Errorf("the store does not work for %s. On %s: %w", text.SomeOf(names), names[0], r.faults[names[0]])
}

// fill sends the bundle, and clears away what the store's earlier pods and places needed.
func (r *run) fill(ctx context.Context, agentReady func(faults map[string]error)) error {
	defer steptime.Begin(ctx, "fill the store")()
	wanted := holdingsOf(r.histories, r.bundle)
	var first head
	if r.bundle != nil && agentReady != nil {
		first = head{index: agentIndex(r.bundle), arrived: sync.OnceFunc(func() { agentReady(r.faults) })}
	}
	if err := r.sendHeadFirst(ctx, r.execStreamer(r.server), r.bundle, wanted, first); err != nil {
		return err
	}
	if err := r.retireFormer(ctx, r.view, r.server, wanted, func(err error) error {
		r.warn("%v", err)
		return context.Cause(ctx)
	}); err != nil {
		return err
	}
	return r.dropParts(ctx)
}
