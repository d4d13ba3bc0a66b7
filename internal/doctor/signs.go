package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
)

// checkSigns finds the workloads that look healthy, and have not made what they make once they work.
func (e *exam) checkSigns(ctx context.Context) {
	nodesReport := slices.ContainsFunc(e.bundle.Nodes, func(n status.Node) bool { return len(n.Allocatable) > 0 })
	for _, workload := range e.latest.Content.Recipe.Workloads {
		i := slices.IndexFunc(e.bundle.Objects, func(o status.Object) bool { return o.Workload == workload.Name && o.Ref().RunsPods() })
		if i < 0 || !e.bundle.Objects[i].Sound() {
			continue
		}
		for _, sign := range workload.Creates {
			if sign.FromNodes && !nodesReport {
				continue
			}
			ref := objects.SignRef(workload.Name, sign)
			switch live, err := e.Cluster.Get(ctx, ref); {
			case err != nil:
				e.add(Finding{
					Severity: Warning, Problem: status.ReasonObjectUnreadable, Evidence: err.Error(),
					Cause: fmt.Sprintf("%s, which shows that workload %s works, cannot be read.", ref, workload.Name),
					Cure:  "Run doctor as a user who may read it.",
				})
			case live == nil:
				e.add(e.whyIdle(ctx, e.bundle.Objects[i].Ref(), ref))
			}
		}
	}
}

// whyIdle looks in the log of a program for the reason that it has not made an object.
func (e *exam) whyIdle(ctx context.Context, program, absent record.ObjectRef) Finding {
	log := ""
	// Without a log the finding still stands, so an error is passed over.
	if live, _ := e.Cluster.Get(ctx, program); live != nil {
		if selector, ok := health.PodsOf(live); ok {
			var last *corev1.Pod
			query := cluster.PodQuery{Namespace: program.Namespace, LabelSelector: selector.String()}
			_, _ = e.Cluster.EachPod(ctx, query, func(pod *corev1.Pod) { last = pod })
			if last != nil {
				log = e.podLog(ctx, last)
			}
		}
	}
	if f, ok := e.knownFault(absent.Workload, nil, log); ok {
		return f
	}
	return Finding{
		Severity: Error, Problem: "NotWorking", Evidence: health.Excerpt(log, ""),
		Cause: fmt.Sprintf("The pods of workload %s are ready, but there is no %s, which the workload creates when it works.",
			absent.Workload, absent),
		Cure: "Read the workload's log. If the object was deleted by hand, restart the pods.",
	}
}
