package status

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The reasons of a node that does not have the settings of its pool.
const (
	ReasonPoolChanged = "PoolChanged"
	ReasonTwoPools    = plan.ReasonTwoPools
)

// Pool is one of a bundle's pools.
type Pool struct {
	Name     string `json:"name"`
	Selector string `json:"selector"`
	// Nodes counts the nodes that are in it.
	Nodes int `json:"nodes"`
}

func poolsOf(rev *record.Revision, nodes []Node) []Pool {
	counts := map[string]int{}
	for i := range nodes {
		counts[nodes[i].Pool]++
	}
	var pools []Pool
	for _, pool := range rev.Settings.Pools {
		pools = append(pools, Pool{Name: pool.Name, Selector: pool.Selector, Nodes: counts[pool.Name]})
	}
	return pools
}

// inPool returns the pool that a node's labels put it in, and how it stands once that is taken into account.
func (j *judge) inPool(node *corev1.Node, rec *record.Node, found record.Outcome) (string, record.Outcome) {
	if j.pools == nil {
		return "", found
	}
	pool, overlap := j.pools.Of(&plan.Snapshot{Node: node, Record: *rec})
	switch {
	case !j.covers(node, rec) || node.Labels[record.SkipLabel] == "true":
	case overlap != nil && found.State != record.Failed:
		found = outcome(record.Unknown, ReasonTwoPools, "%v", overlap)
	case found.Reason == ReasonTwoPools:
		found = outcome(record.Pending, ReasonPoolChanged, "the last install left it out, because it was in two pools; %s", rerun)
	case found.State == record.Ready && pool != rec.Pool:
		found = outcome(record.Pending, ReasonPoolChanged, "its labels put it in %s, and it still has the settings of %s; %s",
			record.PoolWords(pool), record.PoolWords(rec.Pool), rerun)
	}
	return pool, found
}
