package plan

import (
	"strings"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// cautioned returns a node's settings of the values that have a caution, so that a later run can tell whether they change.
func (p *planner) cautioned(vars recipe.Vars) map[string]string {
	settings := map[string]string{}
	for _, value := range p.recipe.Values {
		if value.Caution != "" {
			settings[value.Name] = strings.Join(vars[value.Name], ",")
		}
	}
	if len(settings) == 0 {
		return nil
	}
	return settings
}
