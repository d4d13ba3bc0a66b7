package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/text"
)

// The reasons of an object that is not healthy, beside those of its pods.
const (
	// ReasonNotReady is an object that may yet become healthy by itself.
	ReasonNotReady = "NotReady"
	// ReasonFailed is a Job or a pod that has ended badly, or a definition that the cluster will not serve.
	ReasonFailed = "Failed"
	// ReasonObjectRefused is an object that the cluster has turned down.
	ReasonObjectRefused = "ObjectRefused"
)

// Verdict is how an object stands.
type Verdict struct {
	// Finished says that a healthy Job or Pod has run to its end.
	Healthy, Finished bool
	// Reason is a word for scripts, and Message the cause. Neither names the object.
	Reason, Message string
	// Note says how a healthy object does less than its manifest suggests. It does not name the object.
	Note string
	// Pod is the pod whose log or events may say more.
	Pod *corev1.Pod
}

func waiting(format string, args ...any) Verdict {
	return Verdict{Reason: ReasonNotReady, Message: text.Printable(fmt.Sprintf(format, args...))}
}

// shape is what is read of an object, whatever its kind.
type shape struct {
	Spec struct {
		Replicas *int32 `json:"replicas"`
		Paused   bool   `json:"paused"`
		Suspend  bool   `json:"suspend"`

		UpdateStrategy struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64              `json:"observedGeneration"`
		Replicas           int32              `json:"replicas"`
		ReadyReplicas      int32              `json:"readyReplicas"`
		UpdatedReplicas    int32              `json:"updatedReplicas"`
		UpdateRevision     string             `json:"updateRevision"`
		Conditions         []metav1.Condition `json:"conditions"`

		// A DaemonSet has these for its counts.
		DesiredNumberScheduled int32 `json:"desiredNumberScheduled"`
		CurrentNumberScheduled int32 `json:"currentNumberScheduled"`
		UpdatedNumberScheduled int32 `json:"updatedNumberScheduled"`
		NumberReady            int32 `json:"numberReady"`
	} `json:"status"`
	Webhooks []admissionv1.ValidatingWebhook `json:"webhooks"`
}

func shapeOf(obj *unstructured.Unstructured) *shape {
	s := new(shape)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, s) // Only kinds that the server has validated are read.
	return s
}

// condition returns the condition of a type if it has the status, and otherwise nil.
func (s *shape) condition(kind string, status metav1.ConditionStatus) *metav1.Condition {
	i := slices.IndexFunc(s.Status.Conditions, func(c metav1.Condition) bool { return c.Type == kind && c.Status == status })
	if i < 0 {
		return nil
	}
	return &s.Status.Conditions[i]
}

func refOf(obj *unstructured.Unstructured) record.ObjectRef {
	return record.ObjectRef{APIVersion: obj.GetAPIVersion(), Kind: obj.GetKind(), Shared: true}
}

// IsJudged reports whether [JudgeObject] can find fault with an object. Custom resources are not judged:
// one that its controller has yet to see looks just like one that is ready.
func IsJudged(ref record.ObjectRef) bool { return ref.RunsPods() || ref.IsDefinition() || ref.IsHook() }

// JudgeObject says whether an object does its work. pods may hold any pods, or none: its own give the cause of a fault.
func JudgeObject(live *unstructured.Unstructured, pods []*corev1.Pod) Verdict {
	ref := refOf(live)
	if !IsJudged(ref) {
		return Verdict{Healthy: true}
	}
	s, own := shapeOf(live), CurrentPods(live, pods)
	var verdict Verdict
	switch {
	case ref.IsWebhook():
		return s.judgeWebhooks()
	case ref.IsAPIService():
		return s.judgeCondition("Available")
	case ref.IsDefinition():
		if clash := s.condition("NamesAccepted", metav1.ConditionFalse); clash != nil {
			return Verdict{Reason: ReasonFailed, Message: text.Printable(clash.Message)}
		}
		return s.judgeCondition("Established")
	case ref.Kind == "Job":
		verdict = s.judgeJob(own)
	case ref.Kind == "Pod":
		verdict = judgePod(own[0])
	default:
		verdict = s.judgeReplicas(live)
	}
	if verdict.Reason != ReasonNotReady {
		return verdict
	}
	return blamePod(verdict, own)
}

// judgeCondition is for the kinds that kstatus calls current before they have a status.
func (s *shape) judgeCondition(kind string) Verdict {
	if s.condition(kind, metav1.ConditionTrue) != nil {
		return Verdict{Healthy: true}
	}
	if c := s.condition(kind, metav1.ConditionFalse); c != nil {
		return waiting("it is not %s: %s", strings.ToLower(kind), c.Message)
	}
	return waiting("it is not %s yet", strings.ToLower(kind))
}

// judgeWebhooks finds a webhook that would fail every write, since the API server cannot trust its Service.
func (s *shape) judgeWebhooks() Verdict {
	for _, hook := range s.Webhooks {
		optional := hook.FailurePolicy != nil && *hook.FailurePolicy == admissionv1.Ignore
		if hook.ClientConfig.Service != nil && isBlank(hook.ClientConfig.CABundle) && !optional {
			return waiting("webhook %s has no caBundle; see the log of the program that injects it, or set it in the manifest", hook.Name)
		}
	}
	return Verdict{Healthy: true}
}

// LacksCA reports whether a webhook configuration leaves the CA of one of its webhooks for a program to inject.
func LacksCA(config *unstructured.Unstructured) bool {
	for _, hook := range shapeOf(config).Webhooks {
		if isBlank(hook.ClientConfig.CABundle) {
			return true
		}
	}
	return false
}

// isBlank also holds for the line break that many manifests give as a CA to be.
func isBlank(ca []byte) bool { return strings.TrimSpace(string(ca)) == "" }

// judgeJob waits for the end, where kstatus calls a Job current once it runs.
func (s *shape) judgeJob(pods []*corev1.Pod) Verdict {
	complete := s.condition(string(batchv1.JobComplete), metav1.ConditionTrue) != nil
	if complete || s.Spec.Suspend {
		return Verdict{Healthy: true, Finished: complete}
	}
	verdict := waiting("it has not finished")
	// The pods of a Job that restarts them in place are deleted once it has failed, and their logs with them.
	failed := cmp.Or(s.condition(string(batchv1.JobFailed), metav1.ConditionTrue),
		s.condition(string(batchv1.JobFailureTarget), metav1.ConditionTrue))
	if failed != nil {
		verdict = Verdict{Reason: ReasonFailed, Message: text.Printable("it failed: " + failed.Message)}
	}
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed }); i >= 0 {
		verdict.Message += text.Printable(fmt.Sprintf("; in pod %s, %s", pods[i].Name, HowItEnded(pods[i])))
		verdict.Pod = pods[i]
	}
	return verdict
}

// judgePod does not leave a pod to kstatus, which calls one that has failed current.
// A pod that may end is awaited to its end, unless a probe shows that it is meant to serve.
func judgePod(pod *corev1.Pod) Verdict {
	serves := cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways || IsProbed(pod)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Verdict{Healthy: true, Finished: true}
	case serves && IsUp(pod):
		return Verdict{Healthy: true}
	case pod.Status.Phase == corev1.PodFailed:
		return Verdict{Reason: ReasonFailed, Message: text.Printable("it failed: " + HowItEnded(pod)), Pod: pod}
	case serves:
		return waiting("it is not ready")
	}
	return waiting("it has not finished")
}

// judgeReplicas judges the kinds that keep pods running.
func (s *shape) judgeReplicas(live *unstructured.Unstructured) Verdict {
	// kstatus knows no ReplicationController, and has no end to wait for in a rollout that is paused or left to the admin.
	byCount := live.GetKind() == "ReplicationController" || s.Spec.Paused || s.Spec.UpdateStrategy.Type == "OnDelete"
	wanted, ready := *cmp.Or(s.Spec.Replicas, new(int32(1))), s.Status.ReadyReplicas
	if live.GetKind() == "DaemonSet" {
		wanted, ready = s.Status.DesiredNumberScheduled, s.Status.NumberReady
	}
	note := s.shortfall(live.GetKind())
	result, err := kstatus.Compute(live)
	switch refusal := s.condition("ReplicaFailure", metav1.ConditionTrue); {
	case err != nil:
		return waiting("its status cannot be read: %v", err)
	case s.Status.ObservedGeneration < live.GetGeneration():
		return waiting("its controller has not seen the change; check that kube-controller-manager runs")
	case byCount && ready >= wanted, !byCount && result.Status == kstatus.CurrentStatus:
		return Verdict{Healthy: true, Note: note}
	case refusal != nil:
		return waiting("%v", RefusedAccount(live.GetNamespace(), "", refusal.Message))
	case byCount && note != "":
		return waiting("%d of its %d pods are ready, and %s", ready, wanted, note)
	case byCount:
		return waiting("%d of its %d pods are ready", ready, wanted)
	}
	return waiting("it is not ready (%s)", result.Message)
}

// shortfall says why an object whose rollout has ended does not run its template in every pod. It is empty if it does.
func (s *shape) shortfall(kind string) string {
	earlier := s.Status.Replicas - s.Status.UpdatedReplicas + s.Status.CurrentNumberScheduled - s.Status.UpdatedNumberScheduled
	const behind = "an earlier template still runs in %d of its pods, "
	switch {
	case s.Spec.Replicas != nil && *s.Spec.Replicas == 0:
		return "it is scaled to 0, so it runs no pod"
	case earlier <= 0:
	case s.Spec.Paused:
		return fmt.Sprintf(behind+"since it is paused", earlier)
	case s.Spec.UpdateStrategy.Type == "OnDelete":
		return fmt.Sprintf(behind+"until you delete them (its strategy is OnDelete)", earlier)
	case kind == "StatefulSet":
		return fmt.Sprintf(behind+"until its partition is lowered", earlier)
	}
	return ""
}

// blamePod replaces a verdict that only says "not yet" by the fault of a pod, if one has any.
func blamePod(verdict Verdict, pods []*corev1.Pod) Verdict {
	for _, pod := range pods {
		if err := cmp.Or(StartTrouble(new(corev1.Node), pod), CrashLoop(pod)); err != nil && pod.Status.Phase != corev1.PodFailed {
			failure := AsFailure(err)
			return Verdict{Reason: failure.Reason, Message: failure.Message, Pod: pod}
		}
	}
	if verdict.Pod != nil || len(pods) == 0 {
		return verdict
	}
	verdict.Pod = pods[max(0, slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return !IsUp(pod) }))]
	if IsUnschedulable(verdict.Pod) {
		verdict.Message = whyUnscheduled(verdict.Pod)
	}
	return verdict
}

// whyUnscheduled quotes the scheduler, which gives its reasons only in words, and adds the advice that fits them.
func whyUnscheduled(pod *corev1.Pod) string {
	message, cause := "no node accepts pod "+pod.Name, ""
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Message != "" {
			cause, _, _ = strings.Cut(c.Message, " preemption: ")
			message += " (" + text.Printable(strings.TrimRight(cause, ". ")) + ")"
		}
	}
	switch cause = strings.ToLower(cause); {
	case strings.Contains(cause, "volume"):
		return message + "; see 'kubectl describe pvc -n " + pod.Namespace + "'"
	case strings.Contains(cause, "insufficient"):
		return message + "; --resources changes what it asks for"
	case strings.Contains(cause, "taint"):
		return message + "; --toleration lets it onto a tainted node"
	}
	return message
}
