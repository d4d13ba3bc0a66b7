package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/source"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// ErrNoCards is wrapped by the error of a [Client.Detect] that finds the cards of no recipe.
var ErrNoCards = errors.New("no card was found")

// Detected is a recipe whose cards the cluster has.
type Detected struct {
	Recipe *recipe.Recipe
	// Nodes have its cards. Platforms and Systems are theirs, such as linux/arm64, and ubuntu-24.04 and deb.
	Nodes, Platforms, Systems []string
	// Unusable says why the recipe would skip every one of those nodes, as it would
	// one with only a display chip. It is set only if another recipe has nodes to serve.
	Unusable string
}

// Detect surveys the nodes for the recipes' cards before there is a bundle,
// and calls build with the recipes that it finds. agent is any bundle:
// only its name and its node agent are used. Of opts it uses which nodes to survey, and where bundles go.
// If a registry is named or remembered, agent is copied there, with no tag, for the nodes to pull.
//
// If it finds no card, or build fails, or the options are Complete and so say what to install, it leaves nothing
// in the cluster. Otherwise each usable recipe is [Client.Unfinished] until it is installed.
func (c *Client) Detect(ctx context.Context, agent *bundle.Bundle, recipes []*recipe.Recipe, opts Options,
	build func(context.Context, []Detected) error,
) error {
	if opts.DryRun {
		return errors.New("to find the cards, a pod must run on each node, but a dry run starts no pods: name a bundle or a recipe")
	}
	_, err := c.withEnv(ctx, agent.Lock.Name, opts.RunOptions, nil, func(ctx context.Context, e *env) (*Result, error) {
		// Once there are bundles, the namespace and the agent in it serve the install that follows.
		built := false
		e.ending.leavesHome = true
		e.ending.add(func(ctx context.Context) error { return deleteAccount(ctx, e) })
		tasks, err := launchDetector(ctx, e, opts.source(agent), recipes, func() bool { return built })
		if err != nil {
			return nil, err
		}
		scope, roles, err := chooseScope(e, record.Scope{}, &opts)
		if err != nil {
			return nil, err
		}
		picked, err := inScope(e, scope, roles)
		if err != nil {
			return nil, err
		}
		task := func(string) protocol.Task { return detectionTask(recipes) }
		if err := askAgents(ctx, e, tasks, task, surveyable(picked.covered, contentOf(agent))); err != nil {
			return nil, err
		}
		found := detected(recipes, picked.covered)
		if len(found) == 0 {
			return nil, noCards(recipes, picked.covered)
		}
		// The survey's pods need not stay for the length of a build.
		if err := errors.Join(tasks.Close(ctx), build(ctx, found)); err != nil || opts.Complete {
			return nil, err
		}
		built, e.ending.leavesHome = true, false
		for _, d := range found {
			if d.Unusable == "" {
				err = errors.Join(err, writeIntent(ctx, e, d.Recipe.Name, intentOpen))
			}
		}
		return nil, err
	})
	return err
}

// launchDetector starts the agent from the registry that the recipes' bundles will go to, and borrows it only if there is none.
func launchDetector(ctx context.Context, e *env, req source.Request, recipes []*recipe.Recipe, keep func() bool) (*nodetask.Runner, error) {
	remembered := slices.IndexFunc(recipes, func(r *recipe.Recipe) bool {
		latest := e.others[r.Name].Latest()
		return latest != nil && !latest.Settings.Source.InCluster && !req.Afresh
	})
	if req.Repository == "" && remembered < 0 {
		return borrow(ctx, e, req, nil, keep)
	}
	if err := e.cluster.Require(ctx, []cluster.Right{right("list create update delete", "configmaps", record.Namespace)}); err != nil {
		return nil, err
	}
	if err := e.supplier.Require(ctx, req); err != nil {
		return nil, err
	}
	// The agent takes the repository and the login of a recipe's bundle, since the user may have rights to no other.
	supplier := *e.supplier
	if remembered >= 0 || len(recipes) == 1 {
		supplier.Name = recipes[max(remembered, 0)].Name
	}
	rev := &record.Revision{Content: *contentOf(req.Bundle)}
	rev.Content.Recipe.Name, req.Untagged = supplier.Name, true
	var err error
	if rev.Settings.Source, _, err = supplier.Stage(ctx, e.others[supplier.Name], req); err != nil {
		return nil, err
	}
	login, err := supplier.Login(ctx, e.others[supplier.Name], rev, req)
	if err != nil {
		return nil, err
	}
	return launch(ctx, e, nil, delivery{rev: rev, login: login, isNew: true})
}

// detectionTask is one survey for the cards of all the recipes.
func detectionTask(recipes []*recipe.Recipe) protocol.Task {
	task := protocol.Task{Action: protocol.Survey}
	for _, r := range recipes {
		task.Cards = append(task.Cards, plan.CardFilters(r.Devices)...)
		task.Probes = append(task.Probes, r.Probes...)
	}
	return task
}

func detected(recipes []*recipe.Recipe, nodes []plan.Snapshot) []Detected {
	var found []Detected
	for _, r := range recipes {
		d := Detected{Recipe: r}
		for _, node := range nodes {
			if surveyed(&node) && len(plan.Match(r.Devices, node.Survey.Summary.Facts.Cards)) > 0 {
				if len(d.Nodes) == 0 || d.Unusable != "" {
					d.Unusable = plan.Unusable(r, node.Node, node.Survey.Summary.Facts)
				}
				d.Nodes = append(d.Nodes, node.Node.Name)
				os := node.Survey.Summary.Facts.OS
				d.Platforms, d.Systems = append(d.Platforms, record.Platform(node.Node)), append(d.Systems, os.System)
				if os.Packages != "" {
					d.Systems = append(d.Systems, os.Packages)
				}
			}
		}
		if len(d.Nodes) > 0 {
			slices.Sort(d.Platforms)
			slices.Sort(d.Systems)
			d.Platforms, d.Systems = slices.Compact(d.Platforms), slices.Compact(d.Systems)
			found = append(found, d)
		}
	}
	// With nothing to serve anywhere, the install's own report tells the user most.
	if !slices.ContainsFunc(found, func(d Detected) bool { return d.Unusable == "" }) {
		for i := range found {
			found[i].Unusable = ""
		}
	}
	return found
}

// noCards says what was looked for, and where.
func noCards(recipes []*recipe.Recipe, nodes []plan.Snapshot) error {
	var searched, unknown []string
	for _, node := range nodes {
		if surveyed(&node) {
			searched = append(searched, node.Node.Name)
		} else {
			unknown = append(unknown, node.Node.Name)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "on %s, so nothing was installed. It looked for:", cmp.Or(text.SomeOf(searched), "any node"))
	for _, r := range recipes {
		for _, device := range r.Devices {
			fmt.Fprintf(&out, "\n  %s: %s, PCI vendor %s", r.Name, device.Name, device.PCI.Vendor)
			if ids := device.PCI.Device; len(ids) > 0 {
				fmt.Fprintf(&out, ", device %s", strings.Join(ids, " "))
			}
			if classes := device.PCI.Class; len(classes) > 0 {
				fmt.Fprintf(&out, ", class %s", strings.Join(classes, " "))
			}
		}
	}
	if len(unknown) > 0 {
		fmt.Fprintf(&out, "\nNot surveyed: %s.", text.SomeOf(unknown))
	}
	out.WriteString("\nCompare with 'lspci -nn' on a node; for other cards, you need your own recipe ('kubectl accel init')")
	return fmt.Errorf("%w %s", ErrNoCards, out.String())
}
