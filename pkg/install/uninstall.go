package install

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// UninstallOptions configures an uninstall. The zero value works.
type UninstallOptions struct {
	RunOptions
	// Purge also undoes the host steps. Logs, and whatever was there before, stay.
	Purge bool
	// AllowInUse goes ahead while pods hold the devices. They keep them, but no new pod gets any.
	AllowInUse bool
	// PublicKey, if set, is a PEM key that the installed bundle must have been verified with. A purge runs its agent.
	PublicKey []byte
}

// Uninstall removes a bundle's workloads, labels and records, and restores the
// labels and objects that it replaced. It is no error if there is nothing left to remove.
func (c *Client) Uninstall(ctx context.Context, name string, opts UninstallOptions) (*Result, error) {
	var rights []cluster.Right
	history, err := c.history(ctx, name)
	if err == nil {
		err = history.Latest().CheckKey(opts.PublicKey)
	}
	if err == nil {
		rights, err = workloadRights(c.cluster, &history.Latest().Content)
	}
	if err != nil && !errors.Is(err, ErrNotInstalled) {
		return nil, err
	}
	return c.withEnv(ctx, name, opts.RunOptions, rights, func(ctx context.Context, e *env) (*Result, error) {
		// Another run may have ended while this one waited for the lease.
		if latest := e.history().Latest(); latest != nil {
			if err := latest.CheckKey(opts.PublicKey); err != nil {
				return nil, err
			}
		}
		return uninstall(ctx, e, nil, opts)
	})
}

// removal is an uninstall under way. Its nodes and its result's are in step.
type removal struct {
	*env
	opts   UninstallOptions
	latest *record.Revision
	nodes  []plan.Snapshot
	result *Result
}

// uninstall removes the bundle. tasks is nil unless it undoes an install.
func uninstall(ctx context.Context, e *env, tasks *nodetask.Runner, opts UninstallOptions) (*Result, error) {
	r := &removal{env: e, opts: opts, latest: e.history().Latest(), result: &Result{Name: e.name, Nodes: []Node{}}}
	r.plan()
	r.result.Notes = append(r.result.Notes, leftoverNotes(ctx, e.cluster, r.latest, r.nodes)...)
	daemonSets, err := e.daemonSetRefs(ctx)
	if err != nil {
		return nil, err
	}
	rest := plan.Unused(e.history(), nil)
	all := slices.Concat(daemonSets, rest)
	refusal := errors.Join(r.checkFormats(), r.checkUnused(ctx), r.checkPurgeable(), r.checkRestarts(), checkOverlaid(ctx, e))
	if e.run.DryRun {
		// A dry run shows the plan as well as what stands in its way.
		planned, err := r.preview(ctx, all)
		return planned, errors.Join(err, refusal)
	}
	if err := errors.Join(refusal, requireRemoval(ctx, e, all)); err != nil {
		return nil, err
	}
	if err := r.ask(ctx, all); err != nil {
		return nil, err
	}

	if err := beginRemoval(ctx, e); err != nil {
		return nil, err
	}
	d := delivery{rev: r.latest}
	if opts.Purge && r.latest != nil {
		if d.login, err = e.supplier.Login(ctx, e.history(), r.latest, source.Request{}); err != nil {
			return nil, err
		}
	}
	// Only a purge runs the agent, but opening its runner also clears away the Jobs that earlier runs kept.
	if tasks, err = launch(ctx, e, tasks, d); err != nil {
		return nil, err
	}
	tasks.Forget()
	// A DaemonSet may be the controller of a resource, or the server of a webhook.
	first, err := beforeNodes(ctx, e, rest)
	if err != nil {
		return nil, err
	}
	if err := remove(ctx, e, append(first, daemonSets...), r.result); err != nil {
		return r.result, err
	}
	if err := r.restoreRuntimes(ctx, tasks); err != nil {
		return r.result, err
	}
	r.clearNodes(ctx, tasks)
	// The revisions stay until every node is clear, since the next run needs them.
	if err := errors.Join(r.result.verdict(), context.Cause(ctx)); err != nil {
		return r.result, err
	}
	if err := r.removeRest(ctx, rest, r.result); err != nil {
		return r.result, err
	}
	e.ending.leavesHome, e.ending.report = true, r.result
	return r.result, nil
}

// ask has the plan confirmed, if anyone is there to ask.
func (r *removal) ask(ctx context.Context, refs []record.ObjectRef) error {
	if r.run.Confirm == nil || r.latest == nil {
		return nil
	}
	if err := confirm(ctx, r.env, func() (*Result, error) { return r.preview(ctx, refs) }); err != nil {
		return err
	}
	// Pods may have come while the user was reading.
	return r.checkUnused(ctx)
}

// removeRest takes away what the nodes have done with, then the revisions, and the store if they were its last.
// If the result is a plan, it changes nothing.
func (r *removal) removeRest(ctx context.Context, refs []record.ObjectRef, result *Result) error {
	if err := handBack(ctx, r.env, result); err != nil {
		return err
	}
	if err := remove(ctx, r.env, refs, result); err != nil {
		return err
	}
	upgrade, err := r.supplier.PendingUpgrade(ctx, r.history(), true)
	if err != nil {
		return err
	}
	if err := forget(ctx, r.env, r.history(), result); err != nil {
		return err
	}
	return r.settleStore(ctx, upgrade, result)
}

// settleStore tidies the store, and tells the result if it goes. If the result is a plan, it changes nothing.
// upgrade words what is done to a store that stays for other bundles.
func (r *removal) settleStore(ctx context.Context, upgrade []string, result *Result) error {
	store, err := r.supplier.Store(ctx)
	if apierrors.IsForbidden(err) {
		result.Notes = append(result.Notes, "If there is a registry inside the cluster, it stays, since you may not read its record.")
		return nil
	}
	if err != nil {
		return err
	}
	existed := store.Exists()
	stays := source.UsesStore(r.othersInUse())
	if !result.Planned {
		// With the revisions gone, tidy upgrades nothing.
		if err = tidy(ctx, r.env); err == nil && len(upgrade) > 0 {
			err = store.Upgrade(ctx)
		}
		stays = store.Exists()
	}
	if err == nil {
		result.Also = append(result.Also, upgrade...)
	}
	if existed && !stays {
		result.also("remove the registry inside the cluster, and its data")
	}
	return err
}

// plan finds the nodes to clear.
func (r *removal) plan() {
	for _, live := range r.view.Nodes() {
		_, recorded := live.Annotations[record.NodeAnnotation(r.name)]
		if !recorded && len(record.PlacementOf(r.name, live.Labels)) == 0 {
			continue
		}
		rec, err := record.ReadNode(live, r.name)
		// A host whose record is lost may have been prepared. Its own journal tells a purge what to undo.
		rec.Prepared = rec.Prepared || err != nil
		node := plan.Snapshot{Node: live, Record: rec}
		report := newNode(live.Name, &record.Node{Cards: rec.Cards}, nil, nil)
		report.State, report.Actions = StatePending, []string{"remove the bundle's pods, labels and record"}
		if r.purges(&node) {
			report.Actions = slices.Concat(report.Actions, plan.Undoing(live, rec.RuntimeSteps).Actions, []string{"undo the host steps"})
		}
		r.nodes, r.result.Nodes = append(r.nodes, node), append(r.result.Nodes, report)
	}
	r.result.Changed = len(r.nodes) > 0 || len(r.history()) > 0
	switch {
	case r.latest == nil && r.opts.Purge:
		r.result.Notes = append(r.result.Notes, notInstalled(r.name, r.others).Error()+
			". No host was purged. A purge needs the bundle's agent, so install the bundle again first.")
	case r.latest == nil:
		r.result.Notes = append(r.result.Notes, notInstalled(r.name, r.others).Error()+".")
	default:
		r.result.Version, r.result.Digest = r.latest.Content.Lock.Version, digest.Digest(r.latest.Content.Digest)
		if !r.opts.Purge && slices.ContainsFunc(r.nodes, func(node plan.Snapshot) bool { return node.Record.Prepared }) {
			r.result.Notes = append(r.result.Notes, "The hosts stay as they were prepared; --purge undoes that too.")
		}
		if r.latest.Withdrawn() && len(r.restarts()) > 0 {
			r.result.Notes = append(r.result.Notes, "The nodes return to another installer's device plugin, "+
				"which reads the container runtime's settings only when it starts. Restart its pods after the purge, "+
				"or new pods may get no devices.")
		}
		if r.history().Find(0) != nil && !r.latest.Withdrawn() {
			r.result.Notes = append(r.result.Notes, "An adopted DaemonSet that was deleted after its last node had left is not restored, "+
				"and its saved copy is deleted; 'kubectl accel rollback "+r.name+" 0' before an uninstall restores it.")
		}
	}
}

func (r *removal) preview(ctx context.Context, refs []record.ObjectRef) (*Result, error) {
	planned := *r.result
	planned.Planned, planned.Nodes, planned.Notes = true, slices.Clone(planned.Nodes), slices.Clone(planned.Notes)
	err := r.removeRest(ctx, refs, &planned)
	if err == nil {
		err = leaveHome(ctx, r.env, &planned)
	}
	return &planned, err
}

// purges reports whether a node gets a Job. An earlier install may have prepared any node that has a card.
func (r *removal) purges(node *plan.Snapshot) bool {
	return r.opts.Purge && r.latest != nil && (node.Record.Prepared || len(node.Record.Cards) > 0 && len(r.latest.Content.Recipe.Host) > 0)
}

func (r *removal) clearNodes(ctx context.Context, tasks *nodetask.Runner) {
	defer steptime.Begin(ctx, "clear the nodes")()
	if len(r.nodes) > 0 {
		r.begin(StepRemove, len(r.nodes))
	}
	var group errgroup.Group
	group.SetLimit(cmp.Or(max(r.run.MaxParallel, 0), writeWindow))
	for i := range r.nodes {
		group.Go(func() error {
			report := &r.result.Nodes[i]
			r.emit(Event{Bundle: r.name, Node: report.Name, Step: StepRemove})
			notes, err := r.clearNode(ctx, tasks, &r.nodes[i])
			report.State, report.Notes = StateRemoved, notes
			if err != nil {
				report.fail(err)
			}
			r.emit(Event{Bundle: r.name, Node: report.Name, State: report.State, Message: report.Message})
			return nil
		})
	}
	_ = group.Wait() // Each error stays with its node.
}

func (r *removal) clearNode(ctx context.Context, tasks *nodetask.Runner, node *plan.Snapshot) (notes []string, err error) {
	name := node.Node.Name
	wait, cancel := context.WithTimeout(ctx, r.run.timeout())
	defer cancel()
	// Our pods must be gone before a predecessor's may return. A node that is down drops them when it is back.
	err = r.view.Await(wait, name, func(state cluster.NodeState) (bool, error) {
		return health.NodeTrouble(state.Node) != nil ||
			!slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return pod.Labels[record.PlacementLabel] != "" }), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, health.Failf(health.ReasonTimeout, "the bundle's pods are still on the node after %s; run again", r.run.timeout())
	}
	if err != nil {
		return nil, err
	}
	live := r.view.State(name).Node
	if live == nil {
		return nil, nil
	}
	_, unreadable := record.ReadNode(live, r.name)
	switch {
	case errors.Is(unreadable, record.ErrNewerFormat):
		return nil, health.Failf(status.ReasonDamagedRecord, "%v", unreadable)
	case !r.purges(node):
	case live.Labels[record.SkipLabel] == "true":
		notes = append(notes, "the host was not purged, since it is labelled "+record.SkipLabel+"=true")
	default:
		if notes, err = r.purge(ctx, tasks, live); err != nil {
			return notes, err
		}
	}
	if unreadable != nil {
		notes = append(notes, "its record was damaged, so any labels that the recipe set on it stay")
	}
	labels := plan.ReleaseLabels(live, r.name, node.Record)
	maps.Copy(labels, node.Record.Switches.Follow(record.PlacementOf(r.name, live.Labels).Changes(nil)))
	patch := cluster.NodePatch{Labels: labels, Annotations: map[string]*string{record.NodeAnnotation(r.name): nil}}
	if record.RestartedBy(live) == r.name {
		err = r.cluster.SetTaint(ctx, name, record.RestartTaintOf(r.name), false)
	}
	if err == nil {
		err = r.cluster.PatchNode(ctx, name, patch)
	}
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return notes, err
}

// purge undoes the host steps on a node, and returns notes on what it had to leave.
func (r *removal) purge(ctx context.Context, tasks *nodetask.Runner, node *corev1.Node) (notes []string, err error) {
	var summary *protocol.Summary
	if err = health.NodeTrouble(node); err == nil {
		summary, err = tasks.Job(ctx, node, protocol.Task{Action: protocol.Purge, Bundle: tasks.Bundle})
	}
	// The usual way on, the skip label, would have the purge refused.
	if health.HasReason(err, status.ReasonNodeNotReady) {
		return nil, health.Failf(status.ReasonNodeNotReady, "the node is not ready, so its host cannot be purged. "+
			"Run again when it is back, or leave out --purge. If it is gone permanently: kubectl delete node %s", node.Name)
	}
	if summary != nil {
		for _, step := range summary.Steps {
			if step.State == protocol.StepKept {
				notes = append(notes, plan.StepNote(step))
			}
		}
		err = cmp.Or(err, r.checkRestored(ctx, node, summary.Steps))
	}
	return notes, err
}
