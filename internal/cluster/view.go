package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// View is a live copy of the nodes and of some pods, kept by watches. Waiting
// on it costs no request, and wakes only the waiters of the node that changed.
// What it returns is slimmed and shared, and must not be changed.
type View struct {
	cluster *Cluster
	// life ends all of the watches together. One that ended alone would leave pods that seem never to change.
	life context.Context

	mu    sync.Mutex
	nodes map[string]*corev1.Node
	// pods holds, by node, the pods of every watch.
	pods map[string]map[types.UID]*corev1.Pod
	// changed holds, by node, a channel that the next change closes.
	changed map[string]chan struct{}
	// anyChange is what Changes returns.
	anyChange chan struct{}
	// feeds holds how each watch stands.
	feeds []feedState
}

// Watch lists the nodes, and follows them until ctx ends.
func (c *Cluster) Watch(ctx context.Context) (*View, error) {
	v := &View{
		cluster:   c,
		life:      ctx,
		nodes:     map[string]*corev1.Node{},
		pods:      map[string]map[types.UID]*corev1.Pod{},
		changed:   map[string]chan struct{}{},
		anyChange: make(chan struct{}, 1),
	}
	return v, follow(ctx, ctx, feed[*corev1.Node]{
		what:   "the nodes",
		report: v.addFeed(),
		list:   c.listNodes,
		watch:  c.Client.CoreV1().Nodes().Watch,
		slim:   slimNode,
		put:    func(node *corev1.Node) { v.update(node.Name, func() { v.nodes[node.Name] = node }) },
		drop: func(node *corev1.Node) {
			v.update(node.Name, func() {
				if known := v.nodes[node.Name]; known != nil && known.UID == node.UID {
					delete(v.nodes, node.Name)
				}
			})
		},
	})
}

// WatchPods adds the selected pods to the view, which follows them for as long as it does the nodes.
func (v *View) WatchPods(ctx context.Context, query PodQuery) error {
	pods := v.podFeed(query, SlimPod)
	pods.put = func(pod *corev1.Pod) {
		node := pod.Spec.NodeName
		v.update(node, func() {
			if v.pods[node] == nil {
				v.pods[node] = map[types.UID]*corev1.Pod{}
			}
			delete(v.pods[""], pod.UID) // It was filed there until it was scheduled.
			v.pods[node][pod.UID] = pod
		})
	}
	pods.drop = func(pod *corev1.Pod) {
		v.update(pod.Spec.NodeName, func() { delete(v.pods[pod.Spec.NodeName], pod.UID) })
	}
	return follow(v.life, ctx, pods)
}

// podFeed returns a feed of the selected pods that has yet to be told where to put them.
func (v *View) podFeed(query PodQuery, slim func(*corev1.Pod) *corev1.Pod) feed[*corev1.Pod] {
	return feed[*corev1.Pod]{
		what:   "pods",
		report: v.addFeed(),
		list: func(ctx context.Context) (pods []*corev1.Pod, resourceVersion string, err error) {
			resourceVersion, err = v.cluster.EachPod(ctx, query, func(pod *corev1.Pod) { pods = append(pods, slim(pod)) })
			return pods, resourceVersion, err
		},
		watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector, opts.FieldSelector = query.LabelSelector, query.FieldSelector
			return v.cluster.Client.CoreV1().Pods(query.Namespace).Watch(ctx, opts)
		},
		slim: slim,
	}
}

// addFeed returns the function by which one more watch says how it stands.
func (v *View) addFeed() func(feedState) {
	v.mu.Lock()
	defer v.mu.Unlock()
	i := len(v.feeds)
	v.feeds = append(v.feeds, feedState{})
	return func(h feedState) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.feeds[i] = h
	}
}

// Err returns an error while the cluster refuses one of the view's watches.
func (v *View) Err() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.refusal()
}

func (v *View) refusal() error {
	if i := slices.IndexFunc(v.feeds, feedState.refused); i >= 0 {
		return fmt.Errorf("%w; check your login and your rights, and run the command again", v.feeds[i].err)
	}
	return nil
}

func (v *View) blind() bool {
	return slices.ContainsFunc(v.feeds, func(h feedState) bool { return h.blind })
}

// whyEnded returns the error of a wait whose context has ended. If time ran out while a watch was broken, it is not
// context.DeadlineExceeded, so that the caller does not blame the node.
func (v *View) whyEnded(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	const advice = "check the connection to the cluster, and run the command again"
	switch i := slices.IndexFunc(v.feeds, func(h feedState) bool { return h.err != nil }); {
	case !errors.Is(ctx.Err(), context.DeadlineExceeded):
	case i >= 0:
		return fmt.Errorf("time ran out after an error in %s; %s", v.feeds[i].err.Error(), advice)
	case v.blind():
		return errors.New("time ran out while the API server did not answer a watch; " + advice)
	}
	return context.Cause(ctx)
}

func (v *View) update(node string, change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	if ch, ok := v.changed[node]; ok {
		close(ch)
		delete(v.changed, node)
	}
	select {
	case v.anyChange <- struct{}{}:
	default:
	}
}

// Changes receives a value after anything in the view has changed. It serves one reader.
func (v *View) Changes() <-chan struct{} { return v.anyChange }

// Nodes returns the nodes by name.
func (v *View) Nodes() []*corev1.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.SortedFunc(maps.Values(v.nodes), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
}

// NodeState is one node and the watched pods on it. Node is nil once the node is deleted.
type NodeState struct {
	Node *corev1.Node
	Pods []*corev1.Pod
}

// State returns how a node stands now.
func (v *View) State(node string) NodeState {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.state(node)
}

func (v *View) state(node string) NodeState {
	return NodeState{Node: v.nodes[node], Pods: slices.Collect(maps.Values(v.pods[node]))}
}

// Await calls done until it returns true or an error, or ctx ends. It calls it
// after each change to the node or its pods, and often enough between changes
// for a condition that depends on time, but not while the view may be out of date.
//
// It fails if the cluster refuses a watch. If ctx runs out while a watch is
// broken, it returns that watch's last error in place of the deadline.
func (v *View) Await(ctx context.Context, node string, done func(NodeState) (bool, error)) error {
	tick := time.NewTimer(longestTick)
	defer tick.Stop()
	for lastChange := time.Now(); ; {
		v.mu.Lock()
		state, blind, refusal := v.state(node), v.blind(), v.refusal()
		tick.Reset(nextTick(time.Since(lastChange), len(v.changed)))
		if v.changed[node] == nil {
			v.changed[node] = make(chan struct{})
		}
		changed := v.changed[node]
		v.mu.Unlock()

		if refusal != nil {
			return refusal
		}
		if !blind {
			if ok, err := done(state); ok || err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return v.whyEnded(ctx)
		case <-changed:
			lastChange = time.Now()
		case <-tick.C:
		}
	}
}

const shortestTick, longestTick = 25 * time.Millisecond, 500 * time.Millisecond

// nextTick is how long a wait sleeps if nothing changes. A pod that has come up counts as settled a second later, so the ticks
// are short for that long after a change. They are longer the more nodes are waited for, which bounds the CPU time.
func nextTick(sinceChange time.Duration, waits int) time.Duration {
	if sinceChange > time.Second+shortestTick {
		return longestTick
	}
	return min(max(shortestTick, time.Duration(waits)*time.Millisecond), longestTick)
}
