package watch

import (
	"slices"
	"sync"
	"time"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// patience is how long a run may show no progress while other nodes wait for it.
const patience = 20 * time.Second

// progress follows the events of the run under way.
type progress struct {
	mu sync.Mutex
	// last is the time of the last event. It is zero until the run has begun with its nodes.
	last time.Time
	// busy holds the step of each node that the run waits for.
	busy map[string]install.Step
	// surveyed holds the nodes that have answered their survey, while they wait for the others to.
	surveyed map[string]bool
	// ends holds the events of the nodes that have ended, until they are taken.
	ends []install.Event
	// brokeRuntime says that a node has failed in a change of its container runtime.
	brokeRuntime bool
}

func (p *progress) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last, p.busy, p.surveyed = time.Time{}, map[string]install.Step{}, map[string]bool{}
	p.ends, p.brokeRuntime = nil, false
}

func (p *progress) add(e install.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = time.Now()
	switch {
	case e.Node == "" && e.Step != "":
		clear(p.surveyed)
	case e.Node == "":
	case e.State == "" && e.Step != "":
		p.busy[e.Node] = e.Step
	case e.State != "" && e.Step == install.StepSurvey:
		delete(p.busy, e.Node)
		p.surveyed[e.Node] = true
	case e.State != "" && e.State != install.StatePending:
		p.brokeRuntime = p.brokeRuntime || p.busy[e.Node] == install.StepRestart
		delete(p.busy, e.Node)
		p.ends = append(p.ends, e)
	case e.State != "" && p.busy[e.Node] == install.StepRestart:
		delete(p.busy, e.Node)
	}
}

func (p *progress) takeEnds() []install.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	ends := p.ends
	p.ends = nil
	return ends
}

func (p *progress) hasBrokenRuntime() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.brokeRuntime
}

func (p *progress) isBusy(node string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busy[node] != ""
}

// holdsUp reports whether the run has long been waiting for some nodes, while others wait for it: its own, or the named ones.
func (p *progress) holdsUp(now time.Time, waiting []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, step := range p.busy {
		// These steps leave a node worse off if they are broken off.
		if step == install.StepRestart || step == install.StepRevert {
			return false
		}
	}
	others := len(p.surveyed) > 0 || slices.ContainsFunc(waiting, func(node string) bool { return p.busy[node] == "" })
	return len(p.busy) > 0 && others && now.Sub(p.last) > patience
}
