package nodetask

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Tasks are deleted as collections, so that the requests do not grow with the
// nodes. The API server works through a collection one object at a time, so a
// large one is deleted in shards, side by side.
const (
	shardLabel = record.Prefix + "shard"
	shards     = 4
	// worthSharding is the number of objects from which that pays.
	worthSharding = 4 * shards
)

// EndSurvey starts to remove the survey's pods, and returns. Close and any later survey wait for the end.
func (r *Runner) EndSurvey(ctx context.Context) {
	if r.made[TaskSurvey] == 0 {
		return
	}
	var deletions errgroup.Group
	r.startSweep(context.WithoutCancel(ctx), &deletions, TaskSurvey)
	swept := make(chan struct{})
	r.surveySwept = swept
	r.sweeps.Go(func() error {
		defer close(swept)
		return deletions.Wait()
	})
}

// awaitSweep waits for what [Runner.EndSurvey] began. That deletes by label, and so would take the pods of a new survey too.
func (r *Runner) awaitSweep(ctx context.Context) {
	if r.surveySwept != nil {
		select {
		case <-r.surveySwept:
		case <-ctx.Done():
		}
	}
}

// Close removes the run's pods, its Jobs that succeeded, and the Jobs of earlier runs that have ended.
func (r *Runner) Close(ctx context.Context) error {
	for _, job := range workingJobs(r.pods()) {
		if slices.Contains(r.inherited, job) {
			r.kept = append(r.kept, job)
		}
	}
	for _, kind := range []string{TaskSurvey, TaskPull, TaskAsk, TaskHost} {
		r.startSweep(ctx, &r.sweeps, kind)
	}
	swept := make(chan error, 1)
	go func() { swept <- r.sweeps.Wait() }()
	select {
	case err := <-swept:
		return err
	case <-ctx.Done():
		return fmt.Errorf("removing the agent's pods, which the next run finishes: %w", ctx.Err())
	}
}

func taskSelector(bundle, kind string) string {
	return record.Selector(bundle) + "," + record.TaskLabel + "=" + kind
}

func (r *Runner) startSweep(ctx context.Context, group *errgroup.Group, kind string) {
	var selectors []string
	switch made := r.made[kind]; {
	case made >= worthSharding:
		for shard := range shards {
			selectors = append(selectors, fmt.Sprintf("%s,%s=%d", taskSelector(r.Bundle, kind), shardLabel, shard))
		}
	case made > 0:
		selectors = []string{taskSelector(r.Bundle, kind)}
	}
	delete(r.made, kind)
	for _, selector := range selectors {
		group.Go(func() error {
			if kind == TaskHost {
				return r.deleteJobs(ctx, selector, r.kept)
			}
			return deletePods(ctx, r.Cluster, selector)
		})
	}
}

// Forget lets Close remove all the Jobs that exist by now, even those that failed or are still at work.
func (r *Runner) Forget() { r.kept, r.inherited = nil, nil }

func deletePods(ctx context.Context, c *cluster.Cluster, selector string) error {
	return sweep(ctx, func() error {
		return c.Client.CoreV1().Pods(record.Namespace).DeleteCollection(ctx,
			metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: selector})
	})
}

// mostKept is how many names fit in a selector.
const mostKept = 200

func (r *Runner) deleteJobs(ctx context.Context, selector string, except []string) error {
	jobs := r.Cluster.Client.BatchV1().Jobs(record.Namespace)
	if len(except) > mostKept {
		return nil // Some of them may be changing their hosts, so all Jobs stay for a later run.
	}
	if len(except) > 0 {
		selector += fmt.Sprintf(",%s notin (%s)", record.TaskIDLabel, strings.Join(except, ","))
	}
	return sweep(ctx, func() error {
		if some, err := jobs.List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1}); err != nil || len(some.Items) == 0 {
			return err
		}
		return jobs.DeleteCollection(ctx,
			metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, metav1.ListOptions{LabelSelector: selector})
	})
}

// sweep repeats a deletion that the server cut short for taking too long. It
// says so with a status, or else just resets the stream.
func sweep(ctx context.Context, remove func() error) error {
	const mostTries = 20 // each may take a minute, and keeps what it has done
	for try := 1; ; try++ {
		err := remove()
		if err == nil {
			return nil
		}
		var status apierrors.APIStatus
		refused := errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError
		// Each of these comes after the request's own patience has run out.
		hopeless := errors.Is(err, cluster.ErrUnreachable) || errors.Is(err, cluster.ErrLeaseUnrenewed)
		if refused || hopeless || ctx.Err() != nil || try == mostTries {
			return fmt.Errorf("removing the agent's pods: %w", err)
		}
	}
}
