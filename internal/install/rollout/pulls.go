package rollout

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
)

// Pulls fetches the nodes' images. Once one node has its images, the nodes that are next in line fetch theirs ahead of their turn.
// A pull disturbs no pod, so it need not wait for the canaries.
type Pulls struct {
	tasks Tasks
	// width bounds both the pulls that are ahead of their turn, and the pulls that run when one of those starts.
	width int

	mu sync.Mutex
	// waiting holds the nodes whose pull has not started, and ahead, by node, the pulls whose turn has not come.
	waiting []*plan.Node
	ahead   map[string]*pull
	running int
}

// NewPulls returns the pulls of the nodes, of which width are worked on at once. Close it when their moves have ended.
func NewPulls(tasks Tasks, nodes []*plan.Node, width int) *Pulls {
	waiting := slices.DeleteFunc(slices.Clone(nodes), func(n *plan.Node) bool { return len(n.Pull) == 0 })
	return &Pulls{tasks: tasks, width: width, waiting: waiting, ahead: map[string]*pull{}}
}

// Close stops the pulls of the nodes whose turn never came.
func (p *Pulls) Close() {
	for _, unused := range p.ahead {
		unused.stop()
	}
}

// take returns the pull of a node whose turn has come. One that failed ahead of its turn is tried again, since the cause may have passed.
func (p *Pulls) take(ctx context.Context, n *plan.Node, live *corev1.Node) *pull {
	p.mu.Lock()
	defer p.mu.Unlock()
	earlier := p.ahead[n.Name]
	delete(p.ahead, n.Name)
	if earlier != nil && earlier.err == nil {
		return earlier
	}
	if i := slices.Index(p.waiting, n); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	return p.start(ctx, n, live)
}

// goAhead starts the pulls of the nodes that are next in line.
func (p *Pulls) goAhead(ctx context.Context, view View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.waiting) > 0 && max(len(p.ahead), p.running) < p.width {
		next := p.waiting[0]
		p.waiting = p.waiting[1:]
		if live := view.State(next.Name).Node; health.NodeTrouble(live) == nil {
			p.ahead[next.Name] = p.start(ctx, next, live)
		}
	}
}

// start needs p.mu to be held.
func (p *Pulls) start(ctx context.Context, n *plan.Node, live *corev1.Node) *pull {
	ctx, cancel := context.WithCancel(ctx)
	started := &pull{cancel: cancel, ended: make(chan struct{})}
	p.running++
	go func() {
		defer close(started.ended)
		defer cancel()
		err := p.tasks.Pull(ctx, live, n.Pull)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.running--
		started.err = err
	}()
	return started
}

// pull is one node's pull.
type pull struct {
	cancel context.CancelFunc
	ended  chan struct{}
	// err may be read under [Pulls.mu], or once the pull has ended.
	err error
}

func (p *pull) wait() error {
	<-p.ended
	return p.err
}

func (p *pull) stop() {
	p.cancel()
	<-p.ended
}
