package targets

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/pkg/install"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// recallParts notes what a recipe's last install set, since a part that it turned on must be in the next bundle too.
func recallParts(ctx context.Context, client *install.Client, t *Target) error {
	if !slices.ContainsFunc(t.recipe.Values, func(v recipe.Value) bool { return v.Part != nil }) {
		return nil
	}
	history, err := client.History(ctx, t.recipe.Name)
	if errors.Is(err, install.ErrNotInstalled) {
		return nil
	}
	if err == nil {
		t.earlier = history[len(history)-1]
	}
	return err
}

// wantedParts names the optional parts that the install will turn on, for all nodes or for a pool.
func (t *Target) wantedParts() []string {
	values, pools := map[string]string{}, t.earlier.Pools
	maps.Copy(values, t.earlier.Values)
	maps.Copy(values, t.installValues)
	if t.declared != nil {
		pools = t.declared.opts.Pools
	}
	parts := t.recipe.PartsOn(values)
	for _, pool := range pools {
		parts = append(parts, t.recipe.PartsOn(pool.Values)...)
	}
	return parts
}
