package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text/suggest"
)

// state is what a cluster has.
type state struct {
	// revisions holds the latest revision of each bundle, in the order in which they were first installed.
	revisions []*record.Revision
	// nodes are read only if a revision has an inventory, and store only if one is in the store.
	nodes []*corev1.Node
	store clusterstore.Options
	// withdrawn names the bundles that have handed their nodes back to another installer.
	withdrawn []string
}

// readState reads the named bundles, or all if none is named.
func readState(ctx context.Context, c *cluster.Cluster, names []string) (*state, error) {
	histories, err := c.Revisions().All(ctx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(histories, func(_ string, history record.History) bool { return history.Latest() == nil })
	installed := slices.Sorted(maps.Keys(histories))
	if len(installed) == 0 {
		return nil, errors.New("no bundle is installed, so there is nothing to export; 'kubectl accel install --help' shows a Fleet file")
	}
	for _, name := range names {
		if !slices.Contains(installed, name) {
			return nil, fmt.Errorf("%s is not installed; %s", name, suggest.Hint(name, installed))
		}
	}
	// A bundle may need what an earlier one brought.
	slices.SortStableFunc(installed, func(a, b string) int { return histories[a][0].Time.Compare(histories[b][0].Time) })
	s := new(state)
	for _, name := range installed {
		switch rev := histories[name].Latest(); {
		case len(names) > 0 && !slices.Contains(names, name):
		case rev.Withdrawn():
			s.withdrawn = append(s.withdrawn, name)
		case rev.Redacted != nil && len(rev.Redacted.Parts) > 0:
			return nil, fmt.Errorf("your role may not read all the settings of %s (%s); export it as a user who may install",
				name, strings.Join(rev.Redacted.Parts, ", "))
		default:
			s.revisions = append(s.revisions, rev)
		}
	}
	if len(s.revisions) == 0 {
		return nil, fmt.Errorf("%s was rolled back to another installer's DaemonSets, so there is nothing to export", s.withdrawn[0])
	}
	return s, s.readSurroundings(ctx, c)
}

func (s *state) readSurroundings(ctx context.Context, c *cluster.Cluster) (err error) {
	if slices.ContainsFunc(s.revisions, func(rev *record.Revision) bool { return rev.Settings.Scope.Inventory != "" }) {
		if s.nodes, err = c.Nodes(ctx); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(s.revisions, func(rev *record.Revision) bool { return rev.Settings.Source.InCluster }) {
		return nil
	}
	store, err := clusterstore.Load(ctx, c, clusterstore.Options{})
	if err != nil {
		return err
	}
	s.store = store.Choices()
	return nil
}
