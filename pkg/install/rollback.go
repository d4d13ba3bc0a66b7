package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// RollbackOptions configures a rollback. The zero value works.
type RollbackOptions struct {
	RunOptions
	// Revision is the one to return to; 0 hands the nodes back to the DaemonSets
	// that were adopted. The default is the one before the last change.
	Revision *int
	// PublicKey, if set, is a PEM key that the bundle of that revision must have been verified with.
	PublicKey []byte
}

// Rollback returns the nodes that have moved on since a revision to its
// workloads and labels. It goes by the recorded facts and leaves the hosts as
// they are, so it works with the registry down wherever nodes still have the images.
// Under [RunOptions.AllowRuntimeRestart] it surveys the nodes, and returns their container runtimes too.
func (c *Client) Rollback(ctx context.Context, name string, opts RollbackOptions) (*Result, error) {
	trusted := func(history record.History) error {
		target, err := rollbackTarget(history, opts.Revision)
		if err != nil {
			return err
		}
		// Revision 0 has no bundle, and going there runs none.
		if target.Number == 0 || target.Withdrawn() {
			return nil
		}
		return target.CheckKey(opts.PublicKey)
	}
	return c.withInstalled(ctx, name, opts.RunOptions, trusted, func(ctx context.Context, e *env) (*Result, error) {
		target, err := rollbackTarget(e.history(), opts.Revision)
		if err == nil && opts.Revision == nil {
			err = checkWayBack(e, target)
		}
		if err != nil {
			return nil, err
		}
		return rollback(ctx, e, nil, target)
	})
}

func rollbackTarget(history record.History, number *int) (*record.Revision, error) {
	target, wanted := history.Previous(), "earlier revision that was deployed"
	if number != nil {
		target, wanted = history.Find(*number), fmt.Sprint("revision ", *number)
	}
	if target == nil {
		return nil, fmt.Errorf("%s has no %s; see 'kubectl accel history %[1]s'", history.Latest().Content.Name(), wanted)
	}
	return target, nil
}

// returnTo makes the revision that takes a bundle from latest back to target.
func returnTo(target, latest *record.Revision) *record.Revision {
	rev := &record.Revision{Content: target.Content, Settings: target.Settings, RollbackTo: &target.Number}
	if target.Number == 0 || target.Withdrawn() {
		rev = &record.Revision{Content: latest.Content, Settings: latest.Settings, RollbackTo: new(0)}
	}
	// A rollback is no way round the key that later bundles must be signed with.
	key := latest.Settings.Key
	rev.Settings.Unverified = rev.CheckKey([]byte(key)) != nil
	rev.Settings.Key = key
	// A rollback does not return to a store that the cluster has left, since its bundles were copied out.
	if rev.Settings.Source.InCluster && !latest.Settings.Source.InCluster {
		rev.Settings.Source = latest.Settings.Source
	}
	// A rollback does not narrow a bundle that has gone to every node.
	if latest.Settings.Scope == (record.Scope{}) {
		rev.Settings.Scope = record.Scope{}
	}
	return rev
}

// rollback takes the nodes back to a revision. tasks is nil unless it undoes an install.
func rollback(ctx context.Context, e *env, tasks *nodetask.Runner, target *record.Revision) (*Result, error) {
	latest := e.history().Latest()
	back := returnTo(target, latest)
	if err := requireWorkloads(ctx, e, &back.Content); err != nil {
		return nil, err
	}
	rev := numbered(*back, latest)
	a := attempt{notes: whatStays(&latest.Content, &rev.Content)}
	if changesRuntimes(latest, rev) {
		a.notes = append(a.notes, runtimesOnRollback(e, rev))
	}
	if rev.Settings.Unverified && !rev.Withdrawn() {
		a.notes = append(a.notes, "This bundle was installed before the current key was set, and was not verified with it. "+
			"Upgrades still need the key.")
	}
	var err error
	if a.in, err = planInput(ctx, e, rev); err != nil {
		return nil, err
	}
	// A revision that once replaced the adopted DaemonSets may do so again.
	a.in.LeaveHosts, a.in.Adopt = true, latest.Withdrawn()
	a.unread = e.unreadable(func(*corev1.Node) bool { return true })
	// A node that never got as far as the target stays where it is.
	a.in.Nodes = e.refresh(slices.DeleteFunc(e.snapshots(), func(node plan.Snapshot) bool {
		_, known := node.Node.Annotations[record.NodeAnnotation(e.name)]
		return !known || node.Record.Revision < *back.RollbackTo && node.Record.Move == nil
	}))
	if !rev.Withdrawn() {
		if a.login, err = e.supplier.Login(ctx, e.history(), rev, source.Request{}); err != nil {
			return nil, err
		}
	}
	if a.also, err = e.supplier.PendingUpgrade(ctx, e.history(), !rev.Settings.Source.InCluster); err != nil {
		return nil, err
	}
	if tasks, err = launch(ctx, e, tasks, delivery{rev: rev, login: a.login}); err != nil {
		return nil, err
	}
	// Only a survey tells what a runtime needs.
	if e.run.AllowRuntimeRestart && !rev.Withdrawn() {
		if a.in.Nodes, err = survey(ctx, e, tasks, a.in); err != nil {
			return nil, err
		}
	}
	return carryOut(ctx, e, tasks, a)
}

// whatStays words what a rollback does not take back.
func whatStays(from, to *record.Content) []string {
	var notes []string
	for _, newer := range from.Lock.Packages {
		same := func(p bundle.Package) bool { return p.Name == newer.Name && p.Version == newer.Version }
		note := fmt.Sprintf("Host package %s stays at %s where it was installed: a rollback never downgrades or removes one.",
			newer.Name, newer.Version)
		if !slices.ContainsFunc(to.Lock.Packages, same) && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	if len(notes) == 0 && len(from.Recipe.Host) > 0 {
		notes = append(notes, "The hosts stay as they were prepared; only 'uninstall --purge' undoes that.")
	}
	return notes
}
