package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// origin is a revision that a run starts from.
type origin struct {
	rev *record.Revision
	// values are as they were when it was installed.
	values recipe.Vars
	pools  *plan.Pools
	// nodes are those of the plan that are at the revision.
	nodes []*plan.Node
}

// compare finds how the plan's values differ from those that the cluster runs with.
func (p *checked) compare(history record.History) (err error) {
	if p.pools, err = plan.NewPools(&p.in); err != nil {
		return err
	}
	p.origins = origins(history, &p.in, p.plan.Nodes)
	p.defaults = p.changedDefaults(history.Latest())
	p.hideDefaults()
	p.notes = slices.Concat(p.notes, p.recipeNotes(), p.renames())
	return nil
}

// origins returns the latest revision, and those that the plan's nodes are at.
func origins(history record.History, in *plan.Input, nodes []*plan.Node) []origin {
	var all []origin
	for _, rev := range slices.Backward(history) {
		o := origin{rev: rev, nodes: slices.DeleteFunc(slices.Clone(nodes), func(n *plan.Node) bool { return n.Old.Revision != rev.Number })}
		if rev.Number == 0 || rev.Withdrawn() || in.Revision.Withdrawn() || len(o.nodes) == 0 && rev != history.Latest() {
			continue
		}
		facts := rev.Cluster
		if facts == nil {
			facts = in.Cluster
		}
		var err error
		// A revision that does not resolve with these facts had others, and gives nothing to compare.
		if o.values, err = plan.Values(rev, facts); err != nil {
			continue
		}
		if o.pools, err = plan.NewPools(&plan.Input{Revision: rev, Values: o.values, Cluster: facts}); err == nil {
			all = append(all, o)
		}
	}
	return all
}

// valueChange returns a value as it was and as it will be, and whether that is a change.
func valueChange(name string, was, now recipe.Vars) (from, to string, changes bool) {
	old, had := was[name]
	from, to = strings.Join(old, ","), strings.Join(now[name], ",")
	return from, to, had && from != to
}

// changedDefaults lists the values that nobody set, and that the bundle or the cluster gives another default than before.
func (p *checked) changedDefaults(latest *record.Revision) []DefaultChange {
	var changes []DefaultChange
	rev := p.in.Revision
	for _, o := range p.origins {
		if o.rev != latest && !slices.ContainsFunc(o.nodes, (*plan.Node).Moves) {
			continue
		}
		for _, value := range rev.Content.Recipe.Values {
			set := sets(o.rev, value.Name) || sets(rev, value.Name)
			from, to, differs := valueChange(value.Name, o.values, p.in.Values)
			change := DefaultChange{Name: value.Name, From: from, To: to}
			if differs && !set && (value.Stage == recipe.StageInstall || p.built) && !slices.Contains(changes, change) {
				changes = append(changes, change)
			}
		}
	}
	return changes
}

// sets reports whether the user set a value for a revision, at its install or at its build.
func sets(rev *record.Revision, name string) bool {
	_, installed := rev.Settings.Values[name]
	_, built := rev.Settings.BuildValues[name]
	return installed || built
}

// renames words the changes of value that the recipe knows to rename resources, on which pods' requests depend.
func (p *checked) renames() []string {
	renaming := map[string]bool{}
	for _, workload := range p.in.Revision.Content.Recipe.Workloads {
		for _, predecessor := range workload.Replaces {
			for _, rule := range predecessor.Flags {
				if rule.RenamesResources {
					renaming[rule.Value] = true
				}
			}
		}
	}
	var groups text.Groups
	for _, name := range slices.Sorted(maps.Keys(renaming)) {
		for _, o := range p.origins {
			for _, n := range o.nodes {
				from, to, differs := valueChange(name, o.pools.Values(n.Old.Pool), p.pools.Values(n.Done.Pool))
				if differs && n.Moves() && n.Before > 0 {
					groups.Add(n.Name, fmt.Sprintf("%s changes from %s to %s, which can rename the resources that pods ask for.", name, from, to))
				}
			}
		}
	}
	var notes []string
	for _, group := range groups.All {
		notes = append(notes, group.String())
	}
	return notes
}
