package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// ReasonTwoPools is the reason of a node that more than one pool selects.
const ReasonTwoPools = "TwoPools"

// Pools sorts nodes into a revision's pools, and holds the values of each. It is safe for concurrent use.
type Pools struct {
	// labeller plans nothing but labels.
	labeller *planner
	// selectors has one for each of the revision's pools.
	selectors []labels.Selector
	// values is by the name of the pool, which is empty for the nodes in none.
	values map[string]recipe.Vars
	// selectsOurs says that a selector names a label which the recipe sets.
	selectsOurs bool
}

// NewPools prepares the pools of the input's revision. It does not read the input's nodes.
func NewPools(in *Input) (*Pools, error) {
	rev := in.Revision
	r := &rev.Content.Recipe
	ps := &Pools{
		labeller: &planner{Input: Input{Revision: rev, OverwriteLabels: in.OverwriteLabels}, name: r.Name, recipe: r},
		values:   map[string]recipe.Vars{"": in.Values},
	}
	rules := labelRules(r)
	for _, pool := range rev.Settings.Pools {
		selector, err := labels.Parse(pool.Selector)
		if err == nil {
			ps.values[pool.Name], err = r.Resolve(recipe.StageInstall, rev.Settings.ValuesOf(pool.Name), in.Cluster)
		}
		if err != nil {
			return nil, fmt.Errorf("pool %s: %w", pool.Name, err)
		}
		ps.selectors = append(ps.selectors, selector)
		for _, key := range SelectorKeys(selector) {
			ps.selectsOurs = ps.selectsOurs || slices.ContainsFunc(rules, func(rule recipe.LabelRule) bool { return rule.Set[key] != "" })
		}
	}
	return ps, nil
}

// RecordedPools is [NewPools] for a revision as it was installed.
func RecordedPools(rev *record.Revision) (*Pools, error) {
	values, err := Values(rev, rev.Cluster)
	if err != nil {
		return nil, err
	}
	return NewPools(&Input{Revision: rev, Values: values, Cluster: rev.Cluster})
}

// labelRules returns a recipe's label rules, with one more for the labels of each device.
func labelRules(r *recipe.Recipe) []recipe.LabelRule {
	rules := slices.Clone(r.Labels)
	for _, device := range r.Devices {
		rules = append(rules, recipe.LabelRule{Set: device.Labels})
	}
	return rules
}

// SelectorKeys lists the labels that a selector tests.
func SelectorKeys(selector labels.Selector) []string {
	requirements, _ := selector.Requirements() // A selector that selects nothing has none.
	keys := make([]string, len(requirements))
	for i := range requirements {
		keys[i] = requirements[i].Key()
	}
	return keys
}

// Values returns the values of a pool's nodes. A name that is no pool's gives those of the other nodes.
func (ps *Pools) Values(pool string) recipe.Vars {
	if values, ok := ps.values[pool]; ok {
		return values
	}
	return ps.values[""]
}

// SurveyTasks returns the [SurveyTask] of each pool by its name, and under "" that of the other nodes.
func (ps *Pools) SurveyTasks() (map[string]protocol.Task, error) {
	tasks := map[string]protocol.Task{}
	for _, pool := range slices.Sorted(maps.Keys(ps.values)) {
		task, err := SurveyTask(&ps.labeller.Revision.Content, ps.values[pool])
		if err != nil && pool != "" {
			err = fmt.Errorf("pool %s: %w", pool, err)
		}
		if err != nil {
			return nil, err
		}
		tasks[pool] = task
	}
	return tasks, nil
}

// Of returns the name of a node's pool, or "" if it is in none. The error is for a node that is in several.
//
// Selectors see the node's labels as the install leaves them, or a label of our own would move the node on the second run.
// So if they name such a label, a node is in no pool until it has been surveyed.
func (ps *Pools) Of(s *Snapshot) (string, error) {
	if len(ps.selectors) == 0 {
		return "", nil
	}
	if s.KeepsPool {
		return s.Record.Pool, nil
	}
	set, known := ps.labelsOf(s)
	var name string
	var matches []string
	for i, pool := range ps.labeller.Revision.Settings.Pools {
		if known && ps.selectors[i].Matches(set) {
			name, matches = pool.Name, append(matches, fmt.Sprintf("pool %s (%s)", pool.Name, pool.Selector))
		}
	}
	if len(matches) > 1 {
		return "", fmt.Errorf("it is in %s, and a node can be in only one; change its labels or the selectors, and install again",
			strings.Join(matches, " and in "))
	}
	return name, nil
}

func (ps *Pools) labelsOf(s *Snapshot) (set labels.Set, known bool) {
	if !ps.selectsOurs {
		return s.Node.Labels, true
	}
	d := ps.labeller.newDraft(s)
	if s.Survey != nil && s.Survey.Summary != nil {
		d.rec.Facts = s.Survey.Summary.Facts
	}
	if d.rec.Facts == nil {
		return nil, false
	}
	found := Match(ps.labeller.recipe.Devices, d.rec.Facts.Cards)
	d.vars = nodeVars(ps.values[""], s.Node, &d.rec, found)
	_ = ps.labeller.label(d, found) // The plan reports a rule that is faulty.
	return d.labelled().Labels, true
}

// joinPool finds the node's pool. A node that is in several is left as it is.
func (p *planner) joinPool(d *draft) bool {
	if p.asRecorded {
		d.pool = d.Record.Pool
		return true
	}
	var err error
	if d.pool, err = p.pools.Of(d.Snapshot); err != nil {
		d.end(record.Unknown, ReasonTwoPools, err.Error())
	}
	return err == nil
}

// LabelSwayedBy reports whether one of the values has a say in a label that the recipe sets, directly or through other labels.
func LabelSwayedBy(r *recipe.Recipe, key string, values []string) (value string, swayed bool) {
	for _, value := range values {
		names := []string{value}
		for i := 0; i < len(names); i++ {
			for _, rule := range labelRules(r) {
				for label, template := range rule.Set {
					fact := "node.label." + label
					if render.Uses(names[i], rule.When, template) && !slices.Contains(names, fact) {
						names = append(names, fact)
					}
				}
			}
		}
		if slices.Contains(names, "node.label."+key) {
			return value, true
		}
	}
	return "", false
}
