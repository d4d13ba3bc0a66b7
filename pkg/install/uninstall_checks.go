package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// checkFormats refuses while a node has the record of a later release. Only that release can clear the node.
func (r *removal) checkFormats() error {
	for _, node := range r.nodes {
		if _, err := record.ReadNode(node.Node, r.name); errors.Is(err, record.ErrNewerFormat) {
			return fmt.Errorf("%s cannot be uninstalled, and nothing was changed: %w", r.name, err)
		}
	}
	return nil
}

// checkPurgeable refuses a purge that would skip a prepared host, since that host could not be purged after the uninstall.
func (r *removal) checkPurgeable() error {
	skipped := slices.DeleteFunc(slices.Clone(r.nodes), func(node plan.Snapshot) bool {
		return !r.purges(&node) || !node.Record.Prepared || node.Node.Labels[record.SkipLabel] != "true"
	})
	if len(skipped) == 0 {
		return nil
	}
	return fmt.Errorf("hosts labelled %s=true cannot be purged, so nothing was changed: %s. Remove the label, or leave out --purge",
		record.SkipLabel, text.SomeOf(namesOf(skipped)))
}

// checkUnused refuses while pods hold the devices.
func (r *removal) checkUnused(ctx context.Context) error {
	if r.opts.AllowInUse {
		return nil
	}
	// A node may run an earlier revision, which gave the devices other names.
	var resources []string
	for _, rev := range r.history() {
		resources = append(resources, rev.Content.Resources()...)
	}
	served := map[string]bool{}
	for _, node := range r.nodes {
		// A node that was left between two plugins has no label, and its pods still have their devices.
		move := node.Record.Move
		if len(record.PlacementOf(r.name, node.Node.Labels).Runs()) > 0 || move != nil && len(move.From.Runs()) > 0 {
			served[node.Node.Name], resources = true, append(resources, node.Record.Resources...)
		}
	}
	if len(served) == 0 {
		return nil
	}
	slices.Sort(resources)
	holders, err := r.cluster.Holders(ctx, slices.Compact(resources))
	if err != nil {
		return fmt.Errorf("cannot tell whether pods hold devices of %s, so nothing was changed: %w", r.name, err)
	}
	var names []string
	for _, holder := range holders {
		if served[holder.Node] {
			names = append(names, holder.Namespace+"/"+holder.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("pods hold devices of %s, so nothing was changed: %s. Stop those pods, or give --allow-in-use",
		r.name, text.SomeOf(names))
}
