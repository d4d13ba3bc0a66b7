package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// recipeNotes returns the notes of the recipe's checks of the cluster, and announces
// each change of a value that has a caution, whoever or whatever changes it.
func (p *checked) recipeNotes() []string {
	r := &p.in.Revision.Content.Recipe
	var notes []string
	if !p.in.Revision.Withdrawn() {
		notes, _ = plan.CheckCluster(r, p.in.Values) // A check that stops the run has done so by now.
	}
	var groups text.Groups
	for _, value := range r.Values {
		for _, n := range p.plan.Nodes {
			if p.in.Revision.Withdrawn() {
				if from, known := n.Old.Values[value.Name]; known && n.Moves() && len(n.Old.AdoptedFrom) > 0 {
					groups.Add(n.Name, fmt.Sprintf("%s is %s, and goes back to what the adopted DaemonSet has. %s", value.Name, from, value.Caution))
				}
				continue
			}
			to, cautioned := n.Done.Values[value.Name]
			if !cautioned || !n.Moves() {
				continue
			}
			switch from, known := p.formerSetting(n, &value); {
			case known && from != to:
				groups.Add(n.Name, fmt.Sprintf("%s changes from %s to %s. %s", value.Name, from, to, value.Caution))
			case !known && (to != strings.Join(value.Default, ",") || len(n.Done.AdoptedFrom) > 0):
				groups.Add(n.Name, fmt.Sprintf("%s will be %s. %s", value.Name, to, value.Caution))
			}
		}
	}
	for _, group := range groups.All {
		notes = append(notes, group.String())
	}
	return notes
}

// formerSetting returns the setting with which a node runs now. A record from a recipe with no caution leaves that to the node's revision.
func (p *checked) formerSetting(n *plan.Node, value *recipe.Value) (setting string, known bool) {
	if setting, known = n.Old.Values[value.Name]; known {
		return setting, true
	}
	i := slices.IndexFunc(p.origins, func(o origin) bool { return o.rev.Number == n.Old.Revision })
	if i < 0 || len(n.Old.AdoptedFrom) > 0 || len(n.From.Runs()) == 0 {
		return "", false
	}
	elements, known := p.origins[i].values[value.Name]
	return strings.Join(elements, ","), known
}
