package nodetask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The values of [record.TaskLabel].
const (
	TaskSurvey = "survey"
	TaskPull   = "pull"
	TaskHost   = "host"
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
	// madePods and madeJobs say what there is to clean up.
	madePods, madeJobs bool
	// kept holds the Jobs that failed or are still running. They stay, with their logs, until the next run.
	kept []string
}

// Open makes the agent's service account, and removes what earlier runs left, but for Jobs that are still at work.
func (r *Runner) Open(ctx context.Context) error {
	accounts := r.Cluster.Client.CoreV1().ServiceAccounts(record.Namespace)
	_, err := accounts.Get(ctx, ServiceAccount(r.Bundle), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = accounts.Create(ctx, &corev1.ServiceAccount{
			ObjectMeta:                   metav1.ObjectMeta{Name: ServiceAccount(r.Bundle), Labels: map[string]string{record.BundleLabel: r.Bundle}},
			AutomountServiceAccountToken: new(false),
		}, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("making the agent's service account: %w", err)
	}
	var working []string
	for _, node := range r.View.Nodes() {
		for _, pod := range r.View.State(node.Name).Pods {
			if isWorkingJob(pod) {
				working = append(working, pod.Labels[record.TaskIDLabel])
			}
		}
	}
	r.madeJobs = len(working) > 0
	return r.deleteJobs(ctx, working)
}

func isWorkingJob(pod *corev1.Pod) bool {
	return pod.Labels[record.TaskLabel] == TaskHost && pod.Status.Phase == corev1.PodRunning
}

// Close removes the run's pods, and its Jobs that succeeded. One request does for all nodes.
func (r *Runner) Close(ctx context.Context) error {
	var errs []error
	if r.madePods {
		selector := fmt.Sprintf("%s,%s in (%s,%s)", record.Selector(r.Bundle), record.TaskLabel, TaskSurvey, TaskPull)
		errs = append(errs, sweep(ctx, func() error {
			return r.Cluster.Client.CoreV1().Pods(record.Namespace).DeleteCollection(ctx,
				metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: selector})
		}))
	}
	if r.madeJobs {
		errs = append(errs, r.deleteJobs(ctx, r.kept))
	}
	r.madePods, r.madeJobs = false, false
	return errors.Join(errs...)
}

// Forget lets Close remove the Jobs that failed so far too.
func (r *Runner) Forget() { r.kept = nil }

func (r *Runner) deleteJobs(ctx context.Context, except []string) error {
	jobs := r.Cluster.Client.BatchV1().Jobs(record.Namespace)
	selector := record.Selector(r.Bundle) + "," + record.TaskLabel + "=" + TaskHost
	const mostKept = 200 // more would not fit in a selector, and tell nothing new
	if len(except) > 0 {
		selector += fmt.Sprintf(",%s notin (%s)", record.TaskIDLabel, strings.Join(except[:min(len(except), mostKept)], ","))
	}
	return sweep(ctx, func() error {
		if some, err := jobs.List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1}); err != nil || len(some.Items) == 0 {
			return err
		}
		return jobs.DeleteCollection(ctx,
			metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{LabelSelector: selector})
	})
}

// sweep repeats a deletion that the server cut short for taking too long.
func sweep(ctx context.Context, remove func() error) error {
	for {
		err := remove()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err) {
			return fmt.Errorf("removing the agent's pods: %w", err)
		}
	}
}

func (r *Runner) meta(kind string) metav1.ObjectMeta {
	name := r.Bundle + "-" + kind + "-" + rand.String(10)
	return metav1.ObjectMeta{
		Name: name, Namespace: record.Namespace,
		Labels: map[string]string{record.BundleLabel: r.Bundle, record.TaskLabel: kind, record.TaskIDLabel: name},
	}
}

// Survey runs a read-only task, and returns a summary that has facts.
func (r *Runner) Survey(ctx context.Context, node *corev1.Node, task protocol.Task) (*protocol.Summary, error) {
	r.awaitEarlierJob(ctx, node.Name)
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
		return nil, Failf("AgentFailed", "the agent's survey has no facts")
	}
	return summary, err
}

// Pull puts images on a node.
func (r *Runner) Pull(ctx context.Context, node *corev1.Node, images []string) error {
	spec, err := r.pullPod(node, images)
	if err != nil {
		return err
	}
	pod, err := r.runPod(ctx, TaskPull, spec)
	if err != nil || succeeded(pod) {
		return err
	}
	return Failf("CannotStart", "the new images cannot run on the node: %s", HowItEnded(pod))
}

func (r *Runner) runPod(ctx context.Context, kind string, spec corev1.PodSpec) (*corev1.Pod, error) {
	r.mu.Lock()
	r.madePods = true
	r.mu.Unlock()
	pod := &corev1.Pod{ObjectMeta: r.meta(kind), Spec: spec}
	_, err := r.Cluster.Client.CoreV1().Pods(record.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return nil, Refused(record.Namespace, errors.New(strings.ReplaceAll(err.Error(), pod.Name, kind)))
	case err != nil && !apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("making the %s pod: %w", kind, err)
	}
	return r.awaitEnd(ctx, spec.NodeName, pod.Name)
}

// Job runs a task that changes the host. It returns the summary even when a step failed.
func (r *Runner) Job(ctx context.Context, node *corev1.Node, task protocol.Task) (*protocol.Summary, error) {
	r.awaitEarlierJob(ctx, node.Name)
	task.TimeoutSeconds = r.agentTimeout()
	spec, err := r.hostPod(node, task)
	if err != nil {
		return nil, err
	}
	meta := r.meta(TaskHost)
	r.mu.Lock()
	r.madeJobs, r.kept = true, append(r.kept, meta.Name)
	r.mu.Unlock()
	_, err = r.Cluster.Client.BatchV1().Jobs(record.Namespace).Create(ctx, &batchv1.Job{
		ObjectMeta: meta,
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			// The agent stops itself in time. This ends a pod that never started, long after we have left.
			ActiveDeadlineSeconds: new(int64((2*r.Timeout + time.Minute) / time.Second)),
			Template:              corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("making the host Job: %w", err)
	}
	pod, err := r.awaitEnd(ctx, node.Name, meta.Name)
	if err != nil {
		return nil, err
	}
	summary, err := r.summaryOf(ctx, pod)
	if err != nil {
		failure := AsFailure(err)
		return summary, Failf(failure.Reason, "%s\nIts log: kubectl logs -n %s job/%s", failure.Message, record.Namespace, meta.Name)
	}
	r.mu.Lock()
	r.kept = slices.DeleteFunc(r.kept, func(name string) bool { return name == meta.Name })
	r.mu.Unlock()
	return summary, nil
}

// agentTimeout ends the agent's work a little before our wait, so that it can say what hung.
func (r *Runner) agentTimeout() int { return max(1, int(r.Timeout.Seconds()*0.75)) }
