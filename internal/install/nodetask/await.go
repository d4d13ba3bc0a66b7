package nodetask

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// twoReports outlasts two of a kubelet's status reports, which are 10 s apart.
const twoReports = 25 * time.Second

// awaitRuntime returns the node once it names its runtime's version, on which host steps and workloads
// depend. A kubelet that asked while the runtime was restarting says Unknown until its next report.
func (r *Runner) awaitRuntime(ctx context.Context, node *corev1.Node) *corev1.Node {
	known := func() bool { return !strings.HasSuffix(node.Status.NodeInfo.ContainerRuntimeVersion, "://Unknown") }
	if known() {
		return node
	}
	ctx, cancel := context.WithTimeout(ctx, min(r.Timeout, twoReports))
	defer cancel()
	// A kubelet that cannot parse the version says Unknown for good. Such a node is served all the same, so the wait may run out.
	_ = r.View.Await(ctx, node.Name, func(state cluster.NodeState) (bool, error) {
		if err := health.NodeTrouble(state.Node); err != nil {
			return false, err
		}
		node = state.Node
		return known(), nil
	})
	return node
}

// awaitEarlierJob lets the Job of an interrupted run finish, so that we see the host as it leaves it.
func (r *Runner) awaitEarlierJob(ctx context.Context, node string) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	// If it does not finish, the agent's lock on the node still keeps the two apart.
	_ = r.View.Await(ctx, node, func(state cluster.NodeState) (bool, error) {
		return !slices.ContainsFunc(state.Pods, isWorkingJob), health.NodeTrouble(state.Node)
	})
}

// patience is how a task's pod is waited for.
type patience struct {
	timeout time.Duration
	// restarts says that the node's container runtime may restart meanwhile, which makes the node NotReady for a while.
	restarts bool
}

// patienceFor gives a task that changes the runtime, or waits for such a change, the time for that change and for its way back.
func (r *Runner) patienceFor(task protocol.Task) patience {
	if task.AllowRestart || task.Action == protocol.Recover {
		return patience{timeout: r.Timeout + protocol.RuntimeChangeSeconds*time.Second, restarts: true}
	}
	return patience{timeout: r.Timeout}
}

// awaitEnd waits until the pod of a task has ended, well or badly. job is nil unless a Job is to make the pod.
func (r *Runner) awaitEnd(ctx context.Context, node, id string, job *cluster.Absence, p patience) (*corev1.Pod, error) {
	wait, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var pod *corev1.Pod
	began := time.Now()
	err := r.View.Await(wait, node, func(state cluster.NodeState) (bool, error) {
		i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.Labels[record.TaskIDLabel] == id })
		if i >= 0 {
			pod = state.Pods[i]
		}
		switch {
		case i >= 0 && health.HasEnded(pod) && (pod.DeletionTimestamp == nil || health.Succeeded(pod)):
			return true, nil
		case health.NodeTrouble(state.Node) != nil && (state.Node == nil || !p.restarts):
			return false, health.NodeTrouble(state.Node)
		case p.restarts && time.Since(began) > r.Timeout && (pod == nil || pod.Status.Phase == corev1.PodPending):
			p.timeout = r.Timeout // The longer time is for the change, and not for a pod that does not start.
			return false, context.DeadlineExceeded
		case pod == nil && job != nil:
			return false, job.Check(wait, r.Cluster)
		case pod == nil:
			return false, nil
		case i < 0 || pod.DeletionTimestamp != nil:
			return false, health.Failf(health.ReasonPodDeleted, "pod %s/%s was deleted before it finished; run again", pod.Namespace, pod.Name)
		}
		return false, health.StartTrouble(state.Node, pod)
	})
	switch {
	case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
		return pod, err
	case p.restarts && health.NodeTrouble(r.View.State(node).Node) != nil:
		return nil, health.Failf(health.ReasonNodeNotReady,
			"the node is not ready %s after its container runtime began to change; see 'journalctl -u kubectl-accel-runtime' on it", p.timeout)
	case pod == nil && job != nil:
		return nil, job.Explain(ctx, r.Cluster, p.timeout)
	}
	return nil, r.timedOut(ctx, id, pod, p.timeout)
}

func (r *Runner) timedOut(ctx context.Context, id string, pod *corev1.Pod, timeout time.Duration) error {
	name, state := id, "has no pod"
	if pod != nil {
		name, state = pod.Name, "is still "+string(pod.Status.Phase)
	}
	advice := "A longer --timeout may help"
	if warning := r.Cluster.LastWarning(ctx, record.Namespace, name); warning != "" {
		advice = "Its last warning: " + warning
	}
	return health.Failf(health.ReasonTimeout, "%s/%s %s after %s. %s", record.Namespace, name, state, timeout, advice)
}

func agentEnd(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	if len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	return pod.Status.ContainerStatuses[0].State.Terminated
}

// summaryOf reads the agent's answer, and turns a task that failed into an error.
func (r *Runner) summaryOf(ctx context.Context, pod *corev1.Pod) (*protocol.Summary, error) {
	end := agentEnd(pod)
	if end == nil || end.Message == "" || end.Reason != "Completed" && end.Reason != "Error" && end.Reason != "" {
		message := "the agent gave no answer: " + health.HowItEnded(pod)
		if end != nil {
			if log := r.Cluster.Log(ctx, pod, pod.Status.ContainerStatuses[0].Name); log != "" {
				message += "\n" + health.Excerpt(log, "")
			}
		}
		return nil, health.Failf(health.ReasonAgentFailed, "%s", message)
	}
	summary, err := protocol.DecodeSummary(end.Message)
	if err != nil {
		return nil, health.Failf(health.ReasonAgentFailed, "the agent's answer cannot be read: %v", err)
	}
	if end.ExitCode == 0 && summary.Error == "" {
		return &summary, nil
	}
	for _, step := range summary.Steps {
		if step.State == protocol.StepFailed {
			return &summary, health.Failf("HostStepFailed", "host step %s failed: %s", step.Name, step.Message)
		}
	}
	return &summary, health.Failf(health.ReasonAgentFailed, "the agent failed: %s", summary.Error)
}
