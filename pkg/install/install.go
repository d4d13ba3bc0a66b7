package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// Install installs or upgrades a bundle: it surveys the nodes, plans, labels
// them, prepares their hosts, places the workloads and waits until the devices
// are allocatable and the other workloads are healthy.
//
// Once nodes have been looked at, it returns a result even with an error.
func (c *Client) Install(ctx context.Context, from bundle.Location, opts Options) (*Result, error) {
	b, err := openBundle(ctx, from, &opts)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	if _, err := c.cluster.Version(ctx); err != nil {
		return nil, err
	}
	rights, err := workloadRights(c.cluster, contentOf(b))
	if err != nil {
		return nil, err
	}
	return c.withEnv(ctx, b.Recipe.Name, opts.RunOptions, rights, func(ctx context.Context, e *env) (*Result, error) {
		return install(ctx, e, b, &opts)
	})
}

// Reconcile installs a bundle again as its latest revision has it, which serves
// the nodes that have joined and mends drift. It needs only the nodes' registry.
// With a Repository, it copies the bundle there and moves the nodes over. A NodeAddress alone moves them with no copy.
// With a PublicKey that the revision was not verified with, it checks the signature in that registry.
func (c *Client) Reconcile(ctx context.Context, name string, opts Options) (*Result, error) {
	trusted := func(history record.History) error { return checkInstalled(ctx, history.Latest(), &opts) }
	return c.withInstalled(ctx, name, opts.RunOptions, trusted, func(ctx context.Context, e *env) (*Result, error) {
		if latest := e.history().Latest(); latest.Withdrawn() {
			e.warn("%s was rolled back to another installer's DaemonSets, so it takes no new settings; "+
				"to take over again, name the bundle and give --adopt", name)
			return rollback(ctx, e, nil, latest)
		}
		return install(ctx, e, nil, &opts)
	})
}

// install runs the phases of an install. With no bundle it works from the latest revision.
func install(ctx context.Context, e *env, b *bundle.Bundle, opts *Options) (*Result, error) {
	// The next run goes on with what the store has of a run that was interrupted, or whose upload broke.
	uploadBroke := false
	resumable := func() bool { return uploadBroke || ctx.Err() != nil }
	abandonUnless(e, resumable)

	req, err := resolve(ctx, e, b, opts)
	if err != nil {
		return nil, err
	}
	in, picked, err := gather(ctx, e, req)
	if err != nil {
		return nil, err
	}
	in.Nodes = withSkipped(e, in.Nodes, req.namesNodes)
	surveying := &earlySurvey{e: e, in: in}
	d, err := deliver(ctx, e, req, &in, func(d delivery) { surveying.start(ctx, d) })
	if err != nil {
		surveying.abandon()
		uploadBroke = d.rev != nil && d.rev.Settings.Source.InCluster && e.supplier.StoreExists()
		return nil, err
	}
	tasks, in, err := surveying.finish(ctx, d)
	if err != nil {
		return nil, err
	}

	// A rerun of a revision that is deployed, wholly or in part, is no new change. So there is nothing to undo.
	atomic := req.atomic && (d.rev.State == record.RevisionPending || d.rev.State == record.RevisionFailed)
	result, err := carryOut(ctx, e, tasks, attempt{
		in: in, listedOnly: picked.listedOnly, unread: picked.unread, scopeGiven: req.scopeGiven, built: req.built,
		login: d.login, supplies: d.supplies, also: slices.Concat(req.forgets, d.later, d.doubts),
	})
	takenBack := len(e.history()) == 0 && d.rev.Settings.Source.InCluster && !resumable()
	if result == nil && !e.run.DryRun && len(d.supplies) > 0 && !takenBack {
		e.warn("to survey the nodes, the run had to %s; that is not undone", strings.Join(d.supplies, ", and "))
	}
	if err == nil || result == nil || ctx.Err() != nil {
		return result, err
	}
	// A node that could not be surveyed was not touched, and says nothing about the change.
	switch failed := d.rev.State == record.RevisionFailed || result.has(StateFailed) || result.hasWorkload(StateFailed); {
	case failed && atomic:
		return result, undo(ctx, e, tasks, result, err)
	case failed && e.history().WaysOut() != "":
		result.Notes = append(result.Notes, e.history().WaysOut())
	}
	return result, err
}

// attempt is a revision that is ready to be planned: what the phases before [check] have learnt.
type attempt struct {
	in    plan.Input
	login source.Login
	// listedOnly and unread are as in [selection].
	listedOnly []plan.Snapshot
	unread     []Node
	// scopeGiven and built are as in [request].
	scopeGiven, built bool
	// supplies is as in [delivery]. also words the other changes that are known before the plan is made.
	supplies, also []string
	notes          []string
	// secondRound says that this run has done all that it will do to container runtimes.
	secondRound bool
}

// carryOut runs the phases that an install and a rollback share. A dry run stops at the plan.
func carryOut(ctx context.Context, e *env, tasks *nodetask.Runner, a attempt) (*Result, error) {
	p, err := check(ctx, e, a)
	if err != nil {
		return nil, err
	}
	if e.run.DryRun {
		return preview(ctx, e, p)
	}
	if err := askConsent(ctx, e, p); err != nil {
		return nil, err
	}
	if len(p.restarts())+len(p.unfinished) > 0 {
		return inTwoRounds(ctx, e, tasks, a, p)
	}
	return execute(ctx, e, tasks, p, p.outline(e.history(), e.view.Nodes()))
}

// execute runs the phases that write, and turns the plan's outline into the report.
func execute(ctx context.Context, e *env, tasks *nodetask.Runner, p *checked, result *Result) (*Result, error) {
	if result.Changed {
		// The client's next bundle may need a kind that this one brings.
		defer e.cluster.ForgetKinds()
		if applied, err := apply(ctx, e, p); err != nil {
			return p.cutShort(result, applied, e.history()), err
		}
	}
	if err := runWaves(ctx, e, tasks, p, result); err != nil {
		return result, err
	}
	if e.run.named {
		return result, result.verdict()
	}
	return result, errors.Join(result.verdict(), conclude(ctx, e, p, result), tidy(ctx, e))
}

// undo takes back an install that failed, and returns the error that says so.
func undo(ctx context.Context, failed *env, tasks *nodetask.Runner, result *Result, cause error) error {
	// The way back asks no questions, and one bad node does not stop it.
	e := *failed
	e.run.Confirm, e.run.MaxFailures = nil, new(len(result.Nodes))
	var undone string
	var err error
	switch target := e.history().Previous(); {
	case target != nil:
		e.warn("rolling back to revision %d", target.Number)
		undone = fmt.Sprintf("rolled back to revision %d", target.Number)
		result.Undo, err = rollback(ctx, &e, tasks, target)
	case len(e.history()) == 1:
		e.warn("uninstalling, since there is no revision to roll back to")
		undone = "uninstalled"
		result.Undo, err = uninstall(ctx, &e, tasks, UninstallOptions{AllowInUse: true})
	default:
		return fmt.Errorf("%w; there is no earlier revision to roll back to", cause)
	}
	// Nothing of the install stands, so the errors below must not wrap ErrPartial.
	if err != nil {
		return fmt.Errorf("%s; undoing it failed too: %s", cause.Error(), err.Error())
	}
	result.Notes = append(result.Notes, "The install failed, and was "+undone+".")
	return fmt.Errorf("%s; it was %s", cause.Error(), undone)
}
