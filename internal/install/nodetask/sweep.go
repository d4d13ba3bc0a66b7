package nodetask

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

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

// EndSurvey starts to remove the survey's pods, and returns. No survey may follow it. Close waits for the end.
func (r *Runner) EndSurvey(ctx context.Context) { r.startSweep(context.WithoutCancel(ctx), TaskSurvey) }

// Close removes the run's pods, and its Jobs that succeeded.
func (r *Runner) Close(ctx context.Context) error {
	for _, kind := range []string{TaskSurvey, TaskPull, TaskAsk, TaskHost} {
		r.startSweep(ctx, kind)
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

func (r *Runner) selector(kind string) string {
	return record.Selector(r.Bundle) + "," + record.TaskLabel + "=" + kind
}

func (r *Runner) startSweep(ctx context.Context, kind string) {
	var selectors []string
	switch made := r.made[kind]; {
	case made >= worthSharding:
		for shard := range shards {
			selectors = append(selectors, fmt.Sprintf("%s,%s=%d", r.selector(kind), shardLabel, shard))
		}
	case made > 0:
		selectors = []string{r.selector(kind)}
	}
	delete(r.made, kind)
	for _, selector := range selectors {
		r.sweeps.Go(func() error {
			if kind == TaskHost {
				return r.deleteJobs(ctx, selector, r.kept)
			}
			return sweep(ctx, func() error {
				return r.Cluster.Client.CoreV1().Pods(record.Namespace).DeleteCollection(ctx,
					metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: selector})
			})
		})
	}
}

// Forget lets Close remove the Jobs that failed so far too.
func (r *Runner) Forget() { r.kept = nil }

func (r *Runner) deleteJobs(ctx context.Context, selector string, except []string) error {
	jobs := r.Cluster.Client.BatchV1().Jobs(record.Namespace)
	const mostKept = 200 // More names would not fit in a selector, and more logs would tell nothing new.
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
