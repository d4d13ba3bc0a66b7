package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// Unchecked words what an examination cannot look at, for lack of rights.
func (d *Doctor) Unchecked(ctx context.Context) ([]string, error) {
	namespaces := map[string]bool{}
	for _, pods := range d.Snapshot.Pods {
		for _, pod := range pods {
			if pod.Labels[record.BundleLabel] != "" {
				namespaces[pod.Namespace] = true
			}
		}
	}
	var closed []string
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		err := d.Cluster.Require(ctx, []cluster.Right{{Verbs: []string{"get"}, Resource: "pods/log", Namespace: namespace}})
		if errors.Is(err, cluster.ErrRightsLacking) {
			closed = append(closed, namespace)
		} else if err != nil {
			return nil, err
		}
	}
	if len(closed) == 0 {
		return d.Report.Unchecked, nil
	}
	logs := "the logs of the pods in " + text.SomeOf(closed) + ", and the causes that only those logs show"
	return append(slices.Clone(d.Report.Unchecked), logs), nil
}
