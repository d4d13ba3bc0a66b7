package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// recreateIfRefused settles the change for an object that exists, and that the cluster will not patch.
// If it would take the object as a new one, then a field that cannot change is what stands in the way.
func (m Manager) recreateIfRefused(ctx context.Context, change *Change, refusal error) error {
	if change.Before == nil || !faultsAField(refusal) || change.Ref.IsPlaced() {
		return refusal
	}
	if m.Cluster.TryAnew(ctx, change.wanted) != nil {
		return refusal
	}
	obstacle := dataAtStake(change.Live)
	if m.ownerOf(change.Live) != m.Bundle || change.Live.GetAnnotations()[record.ReplacedAnnotation] != "" {
		obstacle = "kubectl accel did not create it and must not delete it"
	}
	wanted, _ := keepSizes(change.wanted, change.Live)
	if names := changedClaimTemplates(wanted, change.Live); len(names) > 0 {
		return fmt.Errorf("%w\nIts volumeClaimTemplates differ (%s). The existing claims would not change, "+
			"and a claim with a new name starts empty, so nothing was changed. Keep the templates as they are, "+
			"or resize or copy the claims yourself, run 'kubectl delete statefulset %s -n %s --cascade=orphan', and run again",
			refusal, text.SomeOf(names), change.Ref.Name, change.Ref.Namespace)
	}
	if obstacle != "" {
		return fmt.Errorf("%w\nFor that change, the object must be deleted and created again, but %s, so nothing was changed. "+
			"Keep the field as it is (install has --patch for that), or save what you need and delete it yourself", refusal, obstacle)
	}
	change.recreate()
	return nil
}

func (change *Change) recreate() {
	wanted, _ := keepSizes(change.wanted, change.Live)
	change.Action, change.apply, change.After, change.Kept = Recreate, wanted, essence(wanted), nil
}

// faultsAField tells the server's own validation from an admission policy, which has
// the same status but names no field. Deleting an object must be no way round a policy.
func faultsAField(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return false
	}
	return slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}

// BreaksSchema reports whether the server has turned an object down for what its kind allows, and not for a policy.
func BreaksSchema(err error) bool { return faultsAField(err) || isUntyped(err) && !WebhookIsDown(err) }

// dataAtStake says what deleting an object would lose, or is empty if its manifest can bring all of it back.
func dataAtStake(live *unstructured.Unstructured) string {
	ref := record.ObjectRef{APIVersion: live.GetAPIVersion(), Kind: live.GetKind()}
	claims, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	switch added := slices.Concat(under(additions(live), "data"), under(additions(live), "binaryData")); {
	case ref.IsStorage():
		return "its data would be lost"
	case ref.IsDefinition():
		return "every resource of its kind would be lost"
	case plan.IsCustom(ref):
		return "its controller may then delete what it stands for"
	case claims == "Delete":
		return "its claims would be deleted with it"
	case len(added) > 0:
		return fmt.Sprintf("what %s has put in it would be lost (%s)", added[0].By, strings.Join(added[0].Fields(), ", "))
	}
	return ""
}

// outlivesPatch reports whether an object of ours must be made again, although the cluster would patch it. A patch does
// not run a failed Job again, give a ReplicaSet's pods or an ended Pod the new program, or give a headless Service an address.
func (change *Change) outlivesPatch() bool {
	differs := func(path ...string) bool {
		before, _, _ := unstructured.NestedFieldNoCopy(change.Before.Object, path...)
		after, _, _ := unstructured.NestedFieldNoCopy(change.After.Object, path...)
		return !equality.Semantic.DeepEqual(before, after)
	}
	switch kind := change.Ref.Kind; {
	case change.Live.GetAnnotations()[record.ReplacedAnnotation] != "":
		return false
	case kind == "Service" && change.Ref.APIVersion == "v1":
		return isHeadless(change.After) && !isHeadless(change.wanted)
	case !change.Ref.RunsPods():
		return false
	case change.Ref.RunsOnce() && health.JudgeObject(change.Live, nil).Reason == health.ReasonFailed:
		return true
	case kind == "Pod":
		return differs("spec", "containers") || differs("spec", "initContainers")
	default:
		return (kind == "ReplicaSet" || kind == "ReplicationController") && differs("spec", "template")
	}
}

func isHeadless(service *unstructured.Unstructured) bool {
	address, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
	addresses, _, _ := unstructured.NestedStringSlice(service.Object, "spec", "clusterIPs")
	return address == corev1.ClusterIPNone || slices.Contains(addresses, corev1.ClusterIPNone)
}

// makeWay waits until the name of an object is free, and first deletes the object if it is to be made again.
func (m Manager) makeWay(ctx context.Context, change Change) error {
	if change.Live == nil || change.Action != Recreate && change.Live.GetDeletionTimestamp() == nil {
		return nil
	}
	var err error
	switch {
	case change.Action != Recreate:
	case change.Ref.Kind == "Job":
		// Two runs of one Job must not overlap.
		err = m.Cluster.DeleteWithPods(ctx, change.Ref)
	case adoptsPods(change.wanted, change.Live):
		err = m.Cluster.DeleteLeavingPods(ctx, change.Ref)
	default:
		if err = m.releaseClaims(ctx, change.Live); err == nil {
			err = m.Cluster.Delete(ctx, change.Ref)
		}
	}
	if err != nil {
		return err
	}
	left, err := m.AwaitGone(ctx, []Change{change})
	if err == nil && len(left) > 0 {
		err = m.Lingers(left[0])
	}
	return err
}
