package install

import (
	"context"
	"slices"
	"sync"

	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// earlySurvey runs [launch] and [survey], which may begin while the store is still being filled. The nodes pull the agent
// from the store, as they will the other images, so the survey proves that they can.
type earlySurvey struct {
	e  *env
	in plan.Input
	// cancel is nil until the survey starts. tasks, nodes and err may be read once it has ended.
	cancel  context.CancelFunc
	running sync.WaitGroup
	tasks   *nodetask.Runner
	nodes   []plan.Snapshot
	err     error

	// held keeps the survey's events until the delivery has ended, so that the two are shown one after the other.
	mu       sync.Mutex
	held     []Event
	released bool
}

// start begins the survey, unless it has begun.
func (s *earlySurvey) start(ctx context.Context, d delivery) {
	if s.cancel != nil {
		return
	}
	s.in.Revision = d.rev
	if d.rev.Content.ClusterOnly() {
		// Only a node on which an earlier revision left something has anything to do with the bundle.
		untouched := func(node plan.Snapshot) bool { return node.Node.Annotations[record.NodeAnnotation(s.e.name)] == "" }
		s.in.Nodes = slices.DeleteFunc(s.in.Nodes, untouched)
	}
	surveying, cancel := context.WithCancel(ctx)
	s.cancel = cancel
	if s.tasks, s.err = launch(ctx, s.e, nil, d); s.err != nil {
		return
	}
	holding := *s.e
	holding.emit = s.emit
	s.running.Go(func() { s.nodes, s.err = survey(surveying, &holding, s.tasks, s.in) })
}

func (s *earlySurvey) emit(event Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		s.e.emit(event)
	} else {
		s.held = append(s.held, event)
	}
}

// finish follows a delivery that succeeded. It returns the agent's runner, and the input with the nodes' facts.
func (s *earlySurvey) finish(ctx context.Context, d delivery) (*nodetask.Runner, plan.Input, error) {
	if s.release(d.unserved) {
		s.start(ctx, d)
		defer s.cancel()
		s.running.Wait()
	} else {
		s.abandon()
		s.nodes, s.err = survey(ctx, s.e, s.tasks, s.in)
	}
	s.in.Nodes = s.e.refresh(s.nodes) // The upload may have gone on long after the survey.
	return s.tasks, s.in, s.err
}

// release shows the held events. It shows none, and reports false, if a node that reaches the store failed during the upload.
// The upload may be the cause, as when the store restarted or the link was full, so that survey does not count.
func (s *earlySurvey) release(unserved map[string]error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.held, func(event Event) bool { return event.State == StateUnknown && unserved[event.Node] == nil }) {
		return false
	}
	for _, event := range s.held {
		s.e.emit(event)
	}
	s.held, s.released = nil, true
	return true
}

// abandon stops the survey, if it has begun.
func (s *earlySurvey) abandon() {
	if s.cancel != nil {
		s.cancel()
		s.running.Wait()
	}
}
