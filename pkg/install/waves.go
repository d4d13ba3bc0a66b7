package install

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// errHalted ends the waves once the result says which workload or node is at fault.
var errHalted = errors.New("halted")

// waveRun is a plan's waves under way.
type waveRun struct {
	*env
	p      *checked
	tasks  *nodetask.Runner
	result *Result

	// unlabelled holds the errors of labelling, by node. It is nil until the nodes are labelled.
	unlabelled map[string]error
	moved      bool
	// stalled holds the changes that wait for a webhook of the present wave to come back.
	stalled []objects.Change
	// dormant holds the webhook configurations that have been applied with no rules, and are yet to be reported.
	dormant []objects.Change
}

// runWaves applies the objects and moves the nodes, each once what it needs is healthy, and turns the outline into the report.
// A workload or a node that fails is no error here: the result tells of it.
func runWaves(ctx context.Context, e *env, tasks *nodetask.Runner, p *checked, result *Result) error {
	r := &waveRun{env: e, p: p, tasks: tasks, result: result}
	result.Objects = slices.Clone(result.Objects[:len(p.plan.Hold)])
	for i := range result.Workloads {
		if w := &result.Workloads[i]; w.State != StateSkipped {
			w.State, w.Reason, w.Message = StatePending, "", ""
		}
	}
	result.Objects = append(result.Objects, p.dropped.Objects...)
	err := dropWebhooks(ctx, e, p, result)
	if err == nil && !e.run.named {
		err = remove(ctx, e, p.withdrawnSettings(e.history()), result)
	}
	for i := 0; err == nil && i < len(p.waves); i++ {
		err = r.run(ctx, &p.waves[i])
	}
	if err == nil {
		err = r.switchStorage(ctx)
	}
	for _, change := range r.dormant {
		result.add(change.Ref, change.Action)
	}
	switch {
	case errors.Is(err, errHalted):
		r.holdBack()
		return nil
	case err != nil && r.unlabelled == nil:
		p.cutShort(result, len(result.Objects), e.history())
	}
	return err
}

func (r *waveRun) run(ctx context.Context, wave *plan.Wave) error {
	// The watches of a wave end with it.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer steptime.Begin(ctx, "apply a wave of workloads")()
	r.announce(wave)
	foundation := slices.Clone(r.p.changesOf(wave.Foundation))
	for i := range foundation {
		foundation[i] = foundation[i].KeepingStorage()
	}
	if err := r.step(ctx, foundation); err != nil {
		return err
	}
	programs := r.watch(ctx)
	if err := r.startPrograms(ctx, wave, programs); err != nil {
		return err
	}
	if err := r.addHooks(ctx, wave, programs); err != nil {
		return err
	}
	if err := r.await(ctx, programs, true); err != nil {
		return err
	}
	if err := r.awaitSigns(ctx, wave); err != nil {
		return err
	}
	for _, name := range wave.Workloads {
		r.finish(name, StateReady, nil)
	}
	if wave.MovesNodes && r.result.nodesHalted() {
		return errHalted
	}
	return nil
}

// addHooks applies what depends on the wave's programs, once those are healthy.
// It does not wait for Jobs, since one may itself wait for a webhook to be in force.
func (r *waveRun) addHooks(ctx context.Context, wave *plan.Wave, programs *objects.Watch) error {
	last := append(r.stalled, r.p.changesOf(wave.Dependents)...)
	r.stalled = nil
	if len(wave.Hooks)+len(last) == 0 {
		return nil
	}
	if err := r.await(ctx, programs, false); err != nil {
		return err
	}
	if wave.MovesNodes && r.result.nodesHalted() {
		return errHalted
	}
	if err := r.step(ctx, r.p.changesOf(wave.Hooks)); err != nil {
		return err
	}
	return r.step(ctx, last)
}

// announce tells of each workload that the wave changes.
func (r *waveRun) announce(wave *plan.Wave) {
	all := r.p.changesOf(wave.Objects())
	for _, name := range wave.Workloads {
		changed := slices.ContainsFunc(all, func(c objects.Change) bool { return c.Ref.Workload == name && c.Action != "" })
		if changed && r.result.workload(name) != nil {
			r.emit(Event{Bundle: r.name, Workload: name, Message: "applying workload " + name})
		}
	}
}

// step makes the changes, and waits until their objects are healthy.
func (r *waveRun) step(ctx context.Context, all []objects.Change) error {
	watch := r.watch(ctx)
	for _, change := range all {
		if err := r.apply(ctx, change, watch); err != nil {
			return err
		}
	}
	return r.await(ctx, watch, true)
}

// startPrograms applies what makes pods, and adds it to the watch. The nodes move before any wait, since either may need the other.
func (r *waveRun) startPrograms(ctx context.Context, wave *plan.Wave, watch *objects.Watch) error {
	hooks := r.p.changesOf(wave.Hooks)
	for i := range hooks {
		made, err := r.objects.ApplyDormant(ctx, &hooks[i])
		if err != nil {
			return r.blame(hooks[i].Ref, err)
		}
		if made {
			r.dormant = append(r.dormant, hooks[i])
		}
	}
	for _, change := range r.p.changesOf(wave.Programs) {
		if change.Action != "" && !render.MakesPods(change.Ref) && r.p.hasHooks(r.history()) {
			// The webhook that an object must pass may be down until a program of this very step is mended.
			made, err := r.objects.Attempt(ctx, change)
			if objects.WebhookIsDown(err) {
				r.stalled = append(r.stalled, change)
				continue
			}
			if err == nil {
				r.report(made)
				continue
			}
		}
		if change.Ref.RunsPods() && !wave.MovesNodes {
			r.label(ctx) // Its pods may select a label of the recipe.
		}
		if err := r.apply(ctx, change, watch); err != nil {
			return err
		}
	}
	// A webhook gets its rules only once it has its CA.
	for _, change := range r.dormant {
		if err := watch.Add(ctx, change); err != nil {
			return err
		}
	}
	if !wave.MovesNodes {
		return nil
	}
	r.label(ctx)
	r.moved = true
	var err error
	r.result.Nodes, err = move(ctx, r.env, r.tasks, r.p, r.result.Nodes, r.unlabelled)
	return err
}

func (r *waveRun) label(ctx context.Context) {
	if r.unlabelled == nil {
		r.unlabelled = labelNodes(ctx, r.env, r.p)
	}
}

func (r *waveRun) watch(ctx context.Context) *objects.Watch {
	watch := r.objects.Watch(ctx)
	watch.Diagnoses = r.p.in.Revision.Content.Recipe.Diagnoses
	watch.Node = func(name string) *corev1.Node { return r.view.State(name).Node }
	return watch
}

// apply makes one change, and adds its object to the watch.
func (r *waveRun) apply(ctx context.Context, change objects.Change, watch *objects.Watch) error {
	err := admitLater(ctx, r.env, r.p, change)
	if err == nil {
		err = r.forgetFinished(ctx, change)
	}
	switch {
	case err != nil:
	case change.Action == "":
	// The bundle's own webhook may need a moment more, and no other is waited for.
	case r.p.hasHooks(r.history()) || change.Unjudged && (plan.IsCustom(change.Ref) || change.Ref.Kind == "Pod"):
		change, err = r.objects.Settle(ctx, change)
	default:
		err = r.objects.Apply(ctx, change)
	}
	if err != nil {
		return r.blame(change.Ref, err)
	}
	r.report(change)
	return watch.Add(ctx, change)
}

func (r *waveRun) report(made objects.Change) {
	if i := slices.IndexFunc(r.dormant, func(c objects.Change) bool { return c.Ref == made.Ref }); i >= 0 {
		made.Action = r.dormant[i].Action
		r.dormant = slices.Delete(r.dormant, i, i+1)
	}
	if made.Action != "" {
		r.result.add(made.Ref, made.Action)
	}
}

// blame fails the workload of an object that the cluster has turned down. Any other error says nothing about the revision.
func (r *waveRun) blame(ref record.ObjectRef, err error) error {
	if !objects.IsRefusal(err) || r.result.workload(ref.Workload) == nil {
		return err
	}
	failure := health.AsFailure(err)
	if _, explained := errors.AsType[*health.Failure](err); !explained {
		failure = &health.Failure{Reason: health.ReasonObjectRefused, Message: text.Printable(err.Error())}
	}
	r.finish(ref.Workload, StateFailed, failure)
	return errHalted
}

func (r *waveRun) await(ctx context.Context, watch *objects.Watch, jobs bool) error {
	outcomes, err := watch.Await(ctx, jobs, func(open []record.ObjectRef) {
		byWorkload := map[string][]string{}
		for _, ref := range open {
			byWorkload[ref.Workload] = append(byWorkload[ref.Workload], ref.String())
		}
		for _, name := range slices.Sorted(maps.Keys(byWorkload)) {
			r.emit(Event{Bundle: r.name, Workload: name, Message: "waiting for " + text.SomeOf(byWorkload[name])})
		}
	})
	if err == nil {
		err = r.recordFinished(ctx, outcomes)
	}
	if err != nil {
		return err
	}
	for _, outcome := range outcomes {
		if note := outcome.Ref.String() + ": " + outcome.Note + "."; outcome.Note != "" && !slices.Contains(r.result.Notes, note) {
			r.result.Notes = append(r.result.Notes, note)
		}
		if outcome.Failure != nil {
			err = r.blame(outcome.Ref, outcome.Failure)
		}
	}
	return err
}

// finish reports how a workload has ended, if [Result.Workloads] lists it.
func (r *waveRun) finish(name string, state State, failure *health.Failure) {
	w := r.result.workload(name)
	switch {
	case w == nil || w.State == StateSkipped:
		return
	case w.State == StateFailed:
		w.Message += "\n" + failure.Message
		return
	case failure != nil:
		w.Reason, w.Message = failure.Reason, failure.Message
	}
	w.State = state
	r.emit(Event{Bundle: r.name, Workload: name, State: state, Message: w.Message})
}

// holdBack tells the workloads and the nodes that the run did not get to why it did not.
func (r *waveRun) holdBack() {
	why := "the rollout to the nodes has stopped"
	if i := slices.IndexFunc(r.result.Workloads, func(w Workload) bool { return w.State == StateFailed }); i >= 0 {
		why = "workload " + r.result.Workloads[i].Name + " has failed"
	}
	for i := range r.result.Workloads {
		if w := &r.result.Workloads[i]; w.State == StatePending {
			w.Reason, w.Message = ReasonHeldBack, "not finished: "+why
		}
	}
	if r.moved {
		return
	}
	owners, reports := r.p.podOwners(r.name), map[string]*Node{}
	for i := range r.result.Nodes {
		reports[r.result.Nodes[i].Name] = &r.result.Nodes[i]
	}
	for _, n := range r.p.plan.Nodes {
		report := reports[n.Name]
		switch {
		case r.unlabelled == nil:
			report.Actions = nil
		case r.unlabelled[n.Name] != nil:
			report.fail(r.unlabelled[n.Name])
		case n.Work:
			report.Actions = labelActions(n, owners)
		}
		if report.State == StatePending {
			report.Reason, report.Message = ReasonHeldBack, "not moved: "+why
		}
	}
}

// changesOf returns the changes for consecutive objects of the waves.
func (p *checked) changesOf(wanted []*unstructured.Unstructured) []objects.Change {
	if len(wanted) == 0 {
		return nil
	}
	first := slices.IndexFunc(p.refs(), record.RefTo(wanted[0]).Same)
	return p.changes[first : first+len(wanted)]
}
