package nodetask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/steptime"
)

// The values of [record.TaskLabel].
const (
	TaskSurvey = "survey"
	TaskPull   = "pull"
	TaskHost   = "host"
	TaskAsk    = "ask"
)

// Runner runs one bundle's tasks. View must watch the bundle's pods.
type Runner struct {
	Cluster  *cluster.Cluster
	View     *cluster.View
	Bundle   string
	Launcher Launcher
	// Timeout bounds each task.
	Timeout time.Duration

	mu sync.Mutex
	// made counts, by kind of task, what there is to clean up.
	made map[string]int
	// sweeps holds the deletions that are under way.
	sweeps errgroup.Group
	// surveySwept is closed when the last [Runner.EndSurvey] has finished.
	surveySwept chan struct{}
	// inherited holds the Jobs of earlier runs that were still at work when this one began.
	inherited []string
	// kept holds the Jobs that failed or are still running. They stay, with their logs, until the next run.
	kept []string
}

// Open makes the agent's service account, and removes what earlier runs left, but for Jobs that are still at work.
func (r *Runner) Open(ctx context.Context) error {
	if err := r.Cluster.EnsureAccount(ctx, ServiceAccount(r.Bundle), map[string]string{record.BundleLabel: r.Bundle}); err != nil {
		return err
	}
	r.made = map[string]int{}
	pods := r.pods()
	for _, pod := range pods {
		// Pods that a killed run left are counted, so that Close sweeps them with this run's.
		if kind := pod.Labels[record.TaskLabel]; kind == TaskSurvey || kind == TaskPull || kind == TaskAsk || isWorkingJob(pod) {
			r.made[kind]++
		}
	}
	r.inherited = workingJobs(pods)
	return r.deleteJobs(ctx, taskSelector(r.Bundle, TaskHost), r.inherited)
}

// pods returns the watched pods of all nodes.
func (r *Runner) pods() (pods []*corev1.Pod) {
	for _, node := range r.View.Nodes() {
		pods = append(pods, r.View.State(node.Name).Pods...)
	}
	return pods
}

// workingJobs names the Jobs that are changing a host now.
func workingJobs(pods []*corev1.Pod) (names []string) {
	for _, pod := range pods {
		if isWorkingJob(pod) {
			names = append(names, pod.Labels[record.TaskIDLabel])
		}
	}
	return names
}

func isWorkingJob(pod *corev1.Pod) bool {
	return pod.Labels[record.TaskLabel] == TaskHost && pod.Status.Phase == corev1.PodRunning
}

// meta names a new task, and counts it.
func (r *Runner) meta(kind string) metav1.ObjectMeta {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.made[kind]++
	name := r.Bundle + "-" + kind + "-" + rand.String(10)
	return metav1.ObjectMeta{
		Name: name, Namespace: record.Namespace,
		Labels: map[string]string{
			record.BundleLabel: r.Bundle, record.TaskLabel: kind, record.TaskIDLabel: name,
			shardLabel: strconv.Itoa(r.made[kind] % shards),
		},
	}
}

// Survey runs a read-only task, and returns a summary that has facts.
func (r *Runner) Survey(ctx context.Context, node *corev1.Node, task protocol.Task) (*protocol.Summary, error) {
	r.awaitSweep(ctx)
	r.awaitEarlierJob(ctx, node.Name)
	node = r.awaitRuntime(ctx, node)
	task.TimeoutSeconds = r.agentTimeout()
	spec, err := r.hostPod(node, task)
	if err != nil {
		return nil, err
	}
	pod, err := r.runPod(ctx, TaskSurvey, spec)
	if err != nil {
		return nil, err
	}
	summary, err := r.summaryOf(ctx, pod)
	if err == nil && summary.Facts == nil {
		return nil, health.Failf(health.ReasonAgentFailed, "the agent's survey has no facts")
	}
	return summary, err
}

// Pull puts images on a node.
func (r *Runner) Pull(ctx context.Context, node *corev1.Node, images []string) error {
	defer steptime.Begin(ctx, node.Name+": pull")()
	spec, err := r.pullPod(node, images)
	if err != nil {
		return err
	}
	pod, err := r.runPod(ctx, TaskPull, spec)
	if err != nil || health.Succeeded(pod) {
		return err
	}
	return health.Failf(health.ReasonCannotStart, "the new images cannot run on the node: %s", health.HowItEnded(pod))
}

func (r *Runner) runPod(ctx context.Context, kind string, spec corev1.PodSpec) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: r.meta(kind), Spec: spec}
	err := r.Cluster.Write(ctx, func() error {
		_, err := r.Cluster.Client.CoreV1().Pods(record.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
	switch {
	case isRefusal(err):
		return nil, health.Refused(record.Namespace, errors.New(strings.ReplaceAll(err.Error(), pod.Name, kind)))
	case err != nil && !apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("creating the %s pod: %w", kind, err)
	}
	return r.awaitEnd(ctx, spec.NodeName, pod.Name, nil, patience{timeout: r.Timeout})
}

// Job runs a task that changes the host. It returns the summary even when a step failed.
func (r *Runner) Job(ctx context.Context, node *corev1.Node, task protocol.Task) (*protocol.Summary, error) {
	defer steptime.Begin(ctx, node.Name+": host Job")()
	r.awaitEarlierJob(ctx, node.Name)
	node = r.awaitRuntime(ctx, node)
	// A host is not changed while we could not see how that ends.
	if err := r.View.Err(); err != nil {
		return nil, err
	}
	p := r.patienceFor(task)
	task.TimeoutSeconds = r.agentTimeout() + int((p.timeout-r.Timeout)/time.Second)
	meta := r.meta(TaskHost)
	r.mu.Lock()
	r.kept = append(r.kept, meta.Name)
	r.mu.Unlock()
	// The Job is built only when its turn comes, so that thousands do not wait in memory.
	err := r.Cluster.Write(ctx, func() error { return r.createJob(ctx, meta, node, task) })
	if isRefusal(err) {
		return nil, health.Refused(record.Namespace, err)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("creating the host Job: %w", err)
	}
	pod, err := r.awaitEnd(ctx, node.Name, meta.Name, &cluster.Absence{
		Owner:   record.ObjectRef{APIVersion: "batch/v1", Kind: "Job", Namespace: record.Namespace, Name: meta.Name},
		Account: ServiceAccount(r.Bundle),
	}, p)
	if err != nil {
		// A refused Job has no log to keep, and must not change the host later, when nobody is watching.
		// Nor may one that we have given up on restart a runtime later, when no taint stands.
		if health.HasReason(err, health.ReasonRefused) || p.restarts && ctx.Err() == nil {
			r.release(meta.Name)
		}
		return nil, err
	}
	summary, err := r.summaryOf(ctx, pod)
	if err != nil {
		failure := health.AsFailure(err)
		return summary, health.Failf(failure.Reason, "%s\nIts log: kubectl logs -n %s job/%s", failure.Message, record.Namespace, meta.Name)
	}
	r.release(meta.Name)
	return summary, nil
}

// release lets Close remove a Job.
func (r *Runner) release(job string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kept = slices.DeleteFunc(r.kept, func(name string) bool { return name == job })
}

// isRefusal reports whether admission turned an object down. A webhook chooses its own status code.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (r *Runner) createJob(ctx context.Context, meta metav1.ObjectMeta, node *corev1.Node, task protocol.Task) error {
	spec, err := r.hostPod(node, task)
	if err != nil {
		return err
	}
	_, err = r.Cluster.Client.BatchV1().Jobs(record.Namespace).Create(ctx, &batchv1.Job{
		ObjectMeta: meta,
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			// The agent stops itself in time. This ends a pod that never started, long after we have left.
			ActiveDeadlineSeconds: new(int64((2*r.patienceFor(task).timeout + time.Minute) / time.Second)),
			Template:              corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	return err
}

// agentTimeout ends the agent's work a little before our wait, so that it can say what hung.
func (r *Runner) agentTimeout() int { return max(1, int(r.Timeout.Seconds()*0.75)) }
