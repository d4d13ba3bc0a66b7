package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// restart deletes the plugins' pods. Some plugins look for devices, or for the kubelet, only as they start.
func (v *verifier) restart(ctx context.Context) error {
	v.restarted = true
	for _, pod := range v.View.State(v.node.Name).Pods {
		if slices.Contains(v.plugins, record.PodKey(v.Bundle, pod)) {
			if err := v.delete(ctx, pod, "had not registered its devices"); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOldFault reports whether err is the failure of a pod that is older than the move. The cause may have been
// cured since, by this run or by the user, while the kubelet backs off for up to five minutes. Only a new pod can tell.
func (v *verifier) isOldFault(err error) bool {
	backsOff := []string{health.ReasonCrashLoop, health.ReasonCannotPull, health.ReasonCannotStart}
	return v.culprit != nil && slices.Contains(backsOff, health.AsFailure(err).Reason) &&
		slices.ContainsFunc(v.inherited, func(pod *corev1.Pod) bool { return pod.UID == v.culprit.UID })
}

// delete has a pod made anew. why completes "which ..." in the run's report.
func (v *verifier) delete(ctx context.Context, pod *corev1.Pod, why string) error {
	if err := v.Cluster.DeletePod(ctx, pod); err != nil {
		return err
	}
	v.deleted = append(v.deleted, pod.UID)
	v.changes = append(v.changes, fmt.Sprintf("restarted pod %s/%s, which %s", pod.Namespace, pod.Name, why))
	return nil
}
