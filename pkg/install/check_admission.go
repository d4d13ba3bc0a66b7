package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/nodetask"
	"github.com/kubectl-accel/kubectl-accel/internal/install/objects"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/install/render"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// checkAdmission offers the cluster, in a dry run, a pod of each DaemonSet that a node is to start and of each
// other object that changes. Admission may accept a DaemonSet or a Deployment, and then refuse its pods.
func checkAdmission(ctx context.Context, e *env, p *checked) error {
	if e.readsOnly() {
		return nil
	}
	for _, set := range p.plan.DaemonSets {
		if slices.ContainsFunc(p.plan.Nodes, func(n *plan.Node) bool { return n.Work && n.To[set.Label] == set.Hash }) {
			if err := admit(ctx, e, p, plan.DaemonSetRef(set.Object), podOfDaemonSet(set.Object)); err != nil {
				return err
			}
		}
	}
	for _, obj := range p.plan.Objects {
		if pod := render.TrialPod(obj); pod != nil && changes(p.changes, record.RefTo(obj)) {
			if err := admit(ctx, e, p, record.RefTo(obj), pod); err != nil {
				return err
			}
		}
	}
	return nil
}

func podOfDaemonSet(ds *appsv1.DaemonSet) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *ds.Spec.Template.ObjectMeta.DeepCopy(), Spec: *ds.Spec.Template.Spec.DeepCopy()}
	pod.GenerateName = ds.Name + "-"
	return pod
}

// admit tries an object's pod in a dry run. It leaves out references to what the run has yet to create, and then marks the object unjudged.
func admit(ctx context.Context, e *env, p *checked, owner record.ObjectRef, pod *corev1.Pod) error {
	creates := func(kind, name string) bool {
		return slices.ContainsFunc(p.changes, func(change objects.Change) bool {
			return change.Action == objects.Create && change.Ref.Kind == kind && change.Ref.Name == name
		})
	}
	if creates("Namespace", owner.Namespace) {
		p.doubt(owner, namespaceRef(owner.Namespace).String())
		return nil
	}
	if e.run.DryRun && owner.Namespace == record.Namespace {
		p.doubt(owner, "the accounts that a run creates in namespace "+record.Namespace)
		return nil
	}
	if needs := podNeeds(&pod.Spec, owner.Namespace, p.changes); needs != "" {
		p.doubt(owner, needs)
	}
	if account := accountOf(&pod.Spec); creates("ServiceAccount", account) || account == "" && owner.Namespace == record.Namespace {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		if owner.Namespace == record.Namespace {
			pod.Spec.ServiceAccountName = nodetask.ServiceAccount(e.name)
		}
	}
	if creates("PriorityClass", pod.Spec.PriorityClassName) {
		pod.Spec.PriorityClassName = ""
	}
	if pod.Spec.RuntimeClassName != nil && creates("RuntimeClass", *pod.Spec.RuntimeClassName) {
		pod.Spec.RuntimeClassName = nil
	}
	err := tryPod(ctx, e, owner, pod)
	switch {
	case objects.WebhookIsDown(err) && p.ownsWebhookIn(err):
		p.doubt(owner, needsWebhook)
	case objects.IsRefusal(err):
		return fmt.Errorf("workload %s cannot run, so nothing was changed: %w", owner.Workload, err)
	case err != nil:
		return fmt.Errorf("trying a pod of workload %s: %w", owner.Workload, err)
	}
	return nil
}

func tryPod(ctx context.Context, e *env, owner record.ObjectRef, pod *corev1.Pod) error {
	_, err := e.cluster.Client.CoreV1().Pods(owner.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err):
		return err
	case !owner.IsPlaced() && strings.Contains(err.Error(), "exceeded quota"):
		return nil // The pod that it replaces may make room.
	}
	return health.Refused(owner.Namespace, err)
}

// admitLater tries again, just before its object is applied, a pod that the check could not judge.
// The object's controller would meet the same refusal, but the user would learn of it only at the timeout.
func admitLater(ctx context.Context, e *env, p *checked, change objects.Change) error {
	if change.Action == "" || !change.Ref.RunsPods() || !p.doubts(change.Ref) {
		return nil
	}
	i := slices.IndexFunc(p.plan.Objects, func(obj *unstructured.Unstructured) bool { return record.RefTo(obj).Same(change.Ref) })
	pod := render.TrialPod(p.plan.Objects[i])
	if pod == nil {
		return nil
	}
	// A new namespace gets its default account a moment later, and a webhook that is down may be mended by this very object.
	err := tryPod(ctx, e, change.Ref, pod)
	if err == nil || objects.WebhookIsDown(err) || strings.Contains(err.Error(), "error looking up service account") {
		return nil
	}
	return err
}

// doubt notes that the cluster could not judge an object, or its pods, without something that the run brings.
func (p *checked) doubt(ref record.ObjectRef, needs string) {
	if !p.doubts(ref) {
		p.unjudged = append(p.unjudged, Unjudged{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Needs: needs})
	}
}

func (p *checked) doubts(ref record.ObjectRef) bool {
	return slices.ContainsFunc(p.unjudged, func(u Unjudged) bool {
		return u.Kind == ref.Kind && u.Namespace == ref.Namespace && u.Name == ref.Name
	})
}
