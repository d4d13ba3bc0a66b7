package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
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

// removal is an uninstall under way. nodes and result.Nodes have the same order.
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

// removeRest removes the remaining objects, then the revisions, and then the store if no other bundle uses it.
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

// beginRemoval tells a watcher that the nodes which are about to lose their records must not be served again.
func beginRemoval(ctx context.Context, e *env) error {
	if latest := e.history().Latest(); latest != nil && !latest.Removing {
		marked := *latest
		marked.Removing = true
		// A dead webhook of the bundle must not stop the uninstall that removes it. It stops a watcher's writes too.
		if err := e.ledger.save(ctx, &marked); err != nil && !objects.WebhookIsDown(err) {
			return fmt.Errorf("%w; nothing was removed", err)
		}
	}
	for _, node := range e.view.Nodes() {
		if slices.ContainsFunc(e.view.State(node.Name).Pods, func(pod *corev1.Pod) bool { return nodetask.IsLookout(pod, e.name) }) {
			return nodetask.DismissLookouts(ctx, e.cluster, e.name)
		}
	}
	return nil
}
