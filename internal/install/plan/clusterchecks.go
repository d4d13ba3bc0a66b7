package plan

import (
	"fmt"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// CheckCluster makes the recipe's checks that have scope: cluster, and returns their notes. An error means that nothing may be changed.
func CheckCluster(r *recipe.Recipe, values recipe.Vars) (notes []string, err error) {
	var stops []string
	for _, check := range r.Checks {
		if !check.ServesCluster() || !check.When.Holds(values) {
			continue
		}
		message, err := values.Expand(check.Message)
		switch {
		case err != nil:
			return nil, err
		case check.Action == recipe.ActionNote:
			notes = append(notes, message)
		default:
			stops = append(stops, check.Reason+": "+message)
		}
	}
	if len(stops) > 0 {
		return nil, fmt.Errorf("%s cannot be installed, and nothing was changed:\n  %s", r.Name, strings.Join(stops, "\n  "))
	}
	return notes, nil
}
