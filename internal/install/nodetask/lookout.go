package nodetask

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// TaskLookout is the [record.TaskLabel] of a pod that outlasts its run, and ends when its node's facts change.
// The API server learns nothing of a new driver, so this is how one is seen with no request being sent meanwhile.
const TaskLookout = "lookout"

// PostLookout starts a lookout, and does not wait for it. The lookout ends when the node no longer has these facts.
func (r *Runner) PostLookout(ctx context.Context, node *corev1.Node, task protocol.Task, facts *protocol.Facts) error {
	task.Known = facts.Digest()
	spec, err := r.hostPod(node, task)
	if err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: r.meta(TaskLookout), Spec: spec}
	// A drain refuses a pod that has no controller, and an autoscaler would keep the node for it.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
	pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
	_, err = r.Cluster.Client.CoreV1().Pods(record.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the pod that waits for a change on node %s: %w", node.Name, err)
	}
	return nil
}

// IsLookout reports whether a pod is a lookout of the bundle.
func IsLookout(pod *corev1.Pod, bundle string) bool {
	return pod.Labels[record.TaskLabel] == TaskLookout && pod.Labels[record.BundleLabel] == bundle
}

// DismissLookouts removes the lookouts of a bundle.
func DismissLookouts(ctx context.Context, c *cluster.Cluster, bundle string) error {
	return deletePods(ctx, c, taskSelector(bundle, TaskLookout))
}
