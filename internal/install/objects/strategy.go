package objects

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// stopsRolling reports whether a Deployment that rolls is to get the strategy Recreate. The server has filled in the limits
// of a rolling update, which an apply cannot remove, and refuses them beside that strategy.
func stopsRolling(wanted, live *unstructured.Unstructured) bool {
	if live == nil || wanted.GetKind() != "Deployment" {
		return false
	}
	strategy, _, _ := unstructured.NestedString(wanted.Object, "spec", "strategy", "type")
	_, rolls, _ := unstructured.NestedMap(live.Object, "spec", "strategy", "rollingUpdate")
	return rolls && strategy == string(appsv1.RecreateDeploymentStrategyType)
}

// preview is the dry run of an apply. For a Deployment that [stopsRolling], it asks about all but the strategy.
func (m Manager) preview(ctx context.Context, manager string, trial, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !stopsRolling(trial, live) {
		return m.Cluster.Preview(ctx, manager, trial)
	}
	rest := trial.DeepCopy()
	unstructured.RemoveNestedField(rest.Object, "spec", "strategy")
	merged, err := m.Cluster.Preview(ctx, manager, rest)
	if merged == nil {
		return nil, err
	}
	strategy := map[string]string{"type": string(appsv1.RecreateDeploymentStrategyType)}
	return merged, unstructured.SetNestedStringMap(merged.Object, strategy, "spec", "strategy")
}

// stopRolling makes way for the apply of a Deployment that [stopsRolling]. It restarts no pod.
func (m Manager) stopRolling(ctx context.Context, change Change) error {
	if change.Action == Recreate || !stopsRolling(change.apply, change.Before) {
		return nil
	}
	return m.Cluster.Patch(ctx, change.Ref, []byte(`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`), false)
}
