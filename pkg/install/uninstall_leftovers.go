package install

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// leftoverNotes names what the vendor's programs wrote for the nodes. It stays, since it is not ours and others may read it.
func leftoverNotes(ctx context.Context, c *cluster.Cluster, latest *record.Revision, nodes []plan.Snapshot) []string {
	if latest == nil {
		return nil
	}
	listed := &latest.Content.Recipe.Leftovers
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node plan.Snapshot) bool { return len(node.Record.Cards) == 0 })
	labels, annotations := leftoverKeys{}, leftoverKeys{}
	for _, node := range nodes {
		theirs := maps.Clone(node.Node.Labels)
		maps.DeleteFunc(theirs, func(key, value string) bool {
			ours, owned := node.Record.Labels[key]
			return owned && ours.Value == value
		})
		labels.add(node.Node.Name, theirs, listed.NodeLabels)
	}
	notes := labels.notes("labels", "label")
	if len(listed.NodeAnnotations) > 0 {
		names := namesOf(nodes)
		err := c.NodeAnnotations(ctx, func(node string, present map[string]string) {
			if slices.Contains(names, node) {
				annotations.add(node, present, listed.NodeAnnotations)
			}
		})
		if err != nil {
			notes = append(notes, fmt.Sprintf("The nodes may keep the annotations %s; reading them failed: %v",
				strings.Join(listed.NodeAnnotations, ", "), err))
		}
	}
	notes = append(notes, annotations.notes("annotations", "annotate")...)
	if found := leftoverConfigMaps(ctx, c, listed, nodes); len(found) > 0 {
		namespace, name, _ := strings.Cut(found[0], "/")
		notes = append(notes, fmt.Sprintf("The vendor's programs wrote these ConfigMaps, which stay: %s. Remove each like this: "+
			"kubectl delete configmap -n %s %s", text.SomeOf(found), namespace, name))
	}
	return notes
}

// leftoverKeys holds the keys of labels or annotations, by node.
type leftoverKeys map[string][]string

func (l leftoverKeys) add(node string, present map[string]string, patterns []string) {
	for key := range present {
		if protocol.MatchesAny(patterns, key) {
			l[node] = append(l[node], key)
		}
	}
}

func (l leftoverKeys) notes(what, verb string) []string {
	if len(l) == 0 {
		return nil
	}
	keys := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(l))...))))
	nodes := slices.Sorted(maps.Keys(l))
	return []string{fmt.Sprintf("The vendor's programs wrote node %s, which stay on %s. Remove them from each like this: "+
		"kubectl %s node %s %s-", what, text.SomeOf(nodes), verb, nodes[0], strings.Join(keys, "- "))}
}

// leftoverConfigMaps returns, as namespace/name, the listed ConfigMaps that exist or that could not be read.
// It gets them one by one, because the documented role may not list ConfigMaps.
func leftoverConfigMaps(ctx context.Context, c *cluster.Cluster, listed *recipe.Leftovers, nodes []plan.Snapshot) []string {
	var names []string
	for _, pattern := range listed.ConfigMaps {
		for _, node := range nodes {
			names = append(names, strings.ReplaceAll(pattern, "${node.name}", node.Node.Name))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	var group errgroup.Group
	group.SetLimit(writeWindow)
	for i := range names {
		group.Go(func() error {
			namespace, name, _ := strings.Cut(names[i], "/")
			obj, err := c.Get(ctx, record.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name})
			if obj == nil && err == nil {
				names[i] = ""
			}
			return nil
		})
	}
	_ = group.Wait() // No job returns an error.
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
