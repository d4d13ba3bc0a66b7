package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
)

// checkObjects reports the objects that are not as the bundle has them, and the cluster's workloads that do not work.
func (e *exam) checkObjects(ctx context.Context) {
	for i := range e.bundle.Objects {
		object := &e.bundle.Objects[i]
		ref := object.Ref()
		for _, note := range object.Notes {
			e.add(Finding{Severity: Warning, Problem: "ObjectDiffers", Cause: fmt.Sprintf("%s: %s.", ref, note),
				Cure: "If you do not want this change, undo it with kubectl. To make it part of the bundle, give it with --patch."})
		}
		// checkWorkloads reports a deleted DaemonSet, with its nodes.
		if object.Sound() || ref.IsPlaced() && object.Reason == status.ReasonObjectMissing {
			continue
		}
		f := fromMessage(Error, object.Reason, object.Message)
		if object.Pod != "" {
			f = e.explainByPod(ctx, object, f)
		}
		f.Cause = fmt.Sprintf("%s: %s", ref, f.Cause)
		f.Cure = cmp.Or(f.Cure, e.bundle.Advice, describeAdvice(object))
		e.add(f)
	}
}

// explainByPod looks for the cause of a workload's fault in the pod that shows it. general is the finding without that.
func (e *exam) explainByPod(ctx context.Context, object *status.Object, general Finding) Finding {
	var pod *corev1.Pod
	query := cluster.PodQuery{Namespace: object.Namespace, FieldSelector: "metadata.name=" + object.Pod}
	if _, err := e.Cluster.EachPod(ctx, query, func(found *corev1.Pod) { pod = found }); err != nil || pod == nil {
		return general
	}
	log := health.Current(pod, e.podLog(ctx, pod))
	reasons := e.kubeletReasons(ctx, pod)
	if f, ok := e.knownFault(object.Workload, reasons, log); ok {
		return f
	}
	general.Evidence = cmp.Or(general.Evidence, health.Excerpt(log, ""), strings.Join(reasons, "\n"))
	return general
}

func describeAdvice(object *status.Object) string {
	command := fmt.Sprintf("kubectl describe %s %s", strings.ToLower(object.Kind), object.Name)
	if object.Namespace != "" {
		command += " -n " + object.Namespace
	}
	return fmt.Sprintf("See '%s'.", command)
}
