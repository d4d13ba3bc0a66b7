package nodetask

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// Allocatable asks a node's kubelet how many healthy devices it has now. An error means that
// there is no answer to be had this way, as with an agent that does not know the question.
func (r *Runner) Allocatable(ctx context.Context, node *corev1.Node, await protocol.Await) (int64, error) {
	defer steptime.Begin(ctx, node.Name+": ask the kubelet")()
	// An older kubelet does not answer by default, and if made to, it counts the devices of a plugin that is gone.
	kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	if err != nil || kubelet.LessThan(version.MajorMinor(1, 23)) {
		return 0, health.Failf(health.ReasonAgentFailed, "kubelet %s cannot be asked for its devices", node.Status.NodeInfo.KubeletVersion)
	}
	spec, err := r.hostPod(node, protocol.Task{Action: protocol.Allocatable, Await: &await, TimeoutSeconds: await.Seconds + r.agentTimeout()})
	if err != nil {
		return 0, err
	}
	pod, err := r.runPod(ctx, TaskAsk, spec)
	if err != nil {
		return 0, err
	}
	summary, err := r.summaryOf(ctx, pod)
	if err != nil {
		return 0, err
	}
	if summary.Allocatable == nil {
		return 0, health.Failf(health.ReasonAgentFailed, "the agent's answer has no device count")
	}
	return *summary.Allocatable, nil
}
