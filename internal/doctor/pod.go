package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// examinePod explains a pod's symptom. For a healthy pod whose log shows nothing known, it returns the zero finding.
func (e *exam) examinePod(ctx context.Context, node *corev1.Node, pod *corev1.Pod, symptom string) Finding {
	log := e.podLog(ctx, pod)
	if symptom == healthy {
		f, _ := e.diagnose(true, log)
		return f
	}
	workload, current := pod.Labels[record.WorkloadLabel], health.Current(pod, log)
	reasons := e.kubeletReasons(ctx, pod)
	if f, ok := e.knownFault(workload, reasons, current); ok {
		return f
	}
	if symptom == idle && !slices.ContainsFunc(pod.Status.ContainerStatuses, health.BetweenCrashes) {
		return Finding{
			Severity: Error, Problem: "NotRegistered", Evidence: health.Excerpt(log, ""),
			Cause: "The device plugin runs, but it has not reported a healthy device to the kubelet. " +
				"Some device plugins do not register again after the kubelet restarts.",
			Cure: "Run 'kubectl accel install' again, which restarts it. If that does not help, check the cards with the vendor's tool.",
		}
	}
	if f, ok := cannotPull(node, pod, reasons); ok {
		return f
	}
	if err := cmp.Or(health.NeverRan(pod), health.StartTrouble(node, pod)); err != nil {
		return fromMessage(Error, health.AsFailure(err).Reason, err.Error())
	}
	if log != "" {
		return Finding{
			Severity: Error, Problem: "ProgramFails", Evidence: health.Excerpt(log, ""),
			Cause: fmt.Sprintf("The program of workload %s does not stay ready. Some programs exit with status 0 even when they cannot "+
				"start.", workload),
			Cure: "Read its log. If an upgrade or a flag caused this, undo it with 'kubectl accel rollback'.",
		}
	}
	return Finding{
		Severity: Error, Problem: "PodNotReady", Evidence: strings.Join(reasons[:min(len(reasons), 3)], "\n"),
		Cause: fmt.Sprintf("The pod of workload %s is %s.", workload, symptom),
		Cure:  "Run 'kubectl describe pod' for that pod.",
	}
}

// knownFault looks for a failure that any bundle can have, or that the recipe lists, in what Kubernetes says and in a log.
func (e *exam) knownFault(workload string, reasons []string, log string) (Finding, bool) {
	if f, ok := findCommon(workload, reasons, false); ok {
		return f, true
	}
	if f, ok := e.diagnose(false, log); ok {
		return f, true
	}
	return findCommon(workload, strings.Split(log, "\n"), true)
}

// commonFault is a failure that any bundle can have. Its cause takes the workload's name.
type commonFault struct {
	// said and logged are the words that show it: in what Kubernetes or the runtime said, and in the program's log.
	said, logged         []string
	problem, cause, cure string
}

func commonFaults() []commonFault {
	return []commonFault{{
		said:    []string{"hostPath type check failed"},
		problem: "HostPathMissing",
		cause:   "A file or folder that workload %s mounts is missing from the node.",
		cure: "Run 'kubectl accel install' again: it creates the files and folders of the recipe's host steps. " +
			"Other files come with the driver.",
	}, {
		said:    []string{"exec format error", "no match for platform"},
		logged:  []string{"exec format error"},
		problem: "WrongArchitecture",
		cause:   "The image of workload %s was not built for the node's architecture.",
		cure:    "Build the bundle with that --platform, from inputs for that architecture.",
	}, {
		said:    []string{"Insufficient ", "OutOfcpu", "OutOfmemory", "Too many pods"},
		problem: "NoRoom",
		cause:   "The node has no room for the pod of workload %s.",
		cure:    "Free resources on the node, or lower the requests with 'kubectl accel install --resources'.",
	}, {
		said:    []string{"OOMKilled"},
		problem: "OutOfMemory",
		cause:   "The program of workload %s was killed because it exceeded its memory limit.",
		cure:    "Raise the limit with 'kubectl accel install --resources'.",
	}, {
		logged:  []string{`is forbidden: User "system:serviceaccount:`, `is forbidden: User \"system:serviceaccount:`},
		problem: "RightsMissing",
		cause:   "The API server refuses the requests of workload %s.",
		cure: "Run 'kubectl accel install' again, which restores its role and binding. If the requests are still refused, " +
			"the role lacks that right.",
	}}
}

// findCommon returns the first common fault that one of the lines shows. They are from a log, or else from Kubernetes.
func findCommon(workload string, lines []string, fromLog bool) (Finding, bool) {
	for _, fault := range commonFaults() {
		signs := fault.said
		if fromLog {
			signs = fault.logged
		}
		for _, line := range lines {
			if slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(line, sign) }) {
				cause := fmt.Sprintf(fault.cause, workload)
				return Finding{Severity: Error, Problem: fault.problem, Cause: cause, Cure: fault.cure, Evidence: line}, true
			}
		}
	}
	return Finding{}, false
}

// cannotPull explains a pod that waits for its image. On older kubelets only the events say why.
func cannotPull(node *corev1.Node, pod *corev1.Pod, reasons []string) (Finding, bool) {
	for _, container := range health.Containers(pod) {
		if waiting := container.State.Waiting; waiting == nil || !strings.Contains(waiting.Reason, "Image") {
			continue
		}
		registry, _, _ := strings.Cut(text.Printable(container.Image), "/")
		fullest := slices.MaxFunc(reasons, func(a, b string) int { return pullDetail(a) - pullDetail(b) })
		return Finding{
			Severity: Error, Problem: health.ReasonCannotPull, Evidence: fullest,
			Cause: fmt.Sprintf("The node cannot pull from %s.", registry),
			Cure:  health.PullAdvice(node, registry, fullest),
		}, true
	}
	return Finding{}, false
}

func pullDetail(reason string) int {
	if !strings.Contains(reason, "Pull") && !strings.Contains(reason, "pull") {
		return 0
	}
	return len(reason)
}

// kubeletReasons lists what Kubernetes says is wrong with a pod. It reads only the last warning, and only for a pod
// that has never run, since other events may be about troubles long past.
func (d *Doctor) kubeletReasons(ctx context.Context, pod *corev1.Pod) []string {
	var reasons []string
	add := func(reason, message string) {
		if reason != "" {
			reasons = append(reasons, text.Printable(strings.TrimSuffix(reason+": "+message, ": ")))
		}
	}
	if pod.Status.Phase == corev1.PodPending {
		reason, message, _ := strings.Cut(d.Cluster.LastWarning(ctx, pod.Namespace, pod.Name), ": ")
		add(reason, message)
	}
	add(pod.Status.Reason, pod.Status.Message)
	for _, container := range health.Containers(pod) {
		if waiting := container.State.Waiting; waiting != nil {
			add(waiting.Reason, waiting.Message)
		}
		// How a container ended before says nothing once it stays up.
		ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		if ended != nil && (container.State.Running == nil || health.BetweenCrashes(container)) {
			add(ended.Reason, ended.Message)
		}
	}
	return reasons
}

// podLog joins the logs of a pod's containers.
func (d *Doctor) podLog(ctx context.Context, pod *corev1.Pod) string {
	var logs []string
	for _, container := range health.Containers(pod) {
		if log := d.Cluster.Log(ctx, pod, container.Name); log != "" {
			logs = append(logs, log)
		}
	}
	return strings.Join(logs, "\n")
}
