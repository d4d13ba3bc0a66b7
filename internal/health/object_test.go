package health

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// liveObject is called a, is at generation 2 and selects app=a, unless spec says otherwise.
func liveObject(t *testing.T, kind, spec, status string) *unstructured.Unstructured {
	version := map[string]string{
		"Job": "batch/v1", "CronJob": "batch/v1", "Pod": "v1", "ReplicationController": "v1", "Widget": "a.example/v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1", "APIService": "apiregistration.k8s.io/v1",
	}[kind]
	if version == "" {
		version = "apps/v1"
	}
	return decoded[unstructured.Unstructured](t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, uid: a, generation: 2}, "+
		"spec: {selector: {matchLabels: {app: a}}, %s}, status: {%s}}", version, kind, spec, status))
}

const (
	crashing = "phase: Running, containerStatuses: [{restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}}]"
	serving  = "phase: Running, containerStatuses: [{ready: true, state: {running: {}}}]"
)

// madePod is a pod of liveObject, made from the template with that hash. Later hashes are newer.
func madePod(t *testing.T, hash int, status string) *corev1.Pod {
	return decoded[corev1.Pod](t, fmt.Sprintf(`{metadata: {name: a-%d, creationTimestamp: "2026-01-0%[1]dT00:00:00Z",
  labels: {app: a, pod-template-hash: "%[1]d", controller-revision-hash: "%[1]d"}, ownerReferences: [{uid: a, controller: true}]},
  status: {%s}}`, hash, status))
}

func TestEachKindIsJudgedByWhatItHasDone(t *testing.T) {
	is := func(condition string) string {
		return "conditions: [{type: " + condition + ", status: 'True', message: why}]"
	}
	const one = "observedGeneration: 2, replicas: 1, updatedReplicas: 1, currentReplicas: 1, "
	ready := one + "readyReplicas: 1, availableReplicas: 1, " + is("Available")
	for _, tc := range []struct{ kind, spec, status, want string }{
		{"Deployment", "", ready, "healthy"},
		{"Deployment", "", strings.Replace(ready, "observedGeneration: 2", "observedGeneration: 1", 1), "NotReady its controller has not seen"},
		{"Deployment", "", strings.Replace(ready, " replicas: 1", " replicas: 2", 1), "NotReady it is not ready"},
		{"Deployment", "", one + is("ReplicaFailure"), "NotReady the cluster refuses the bundle's pods"},
		{"Deployment", "paused: true", "observedGeneration: 2, readyReplicas: 1", "healthy"},
		{"StatefulSet", "", ready, "healthy"},
		{"StatefulSet", "updateStrategy: {type: OnDelete}", one, "NotReady 0 of its 1 pods"},
		{"ReplicationController", "replicas: 2", ready, "NotReady 1 of its 2 pods"},
		{"ReplicaSet", "", one, "NotReady it is not ready"},
		{"DaemonSet", "", "observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2", "NotReady it is not ready"},
		{"Job", "", "active: 1, startTime: '2026-01-01T00:00:00Z'", "NotReady it has not finished"},
		{"Job", "", is("Complete"), "finished"},
		{"Job", "", is("Failed"), "Failed it failed: why"},
		{"Job", "suspend: true", "", "healthy"},
		{"Pod", "", serving, "healthy"},
		{"Pod", "", crashing, "CrashLoop"},
		{"Pod", "restartPolicy: Never", serving, "NotReady it has not finished"},
		{"Pod", "restartPolicy: Never, containers: [{readinessProbe: {}}]", serving, "healthy"},
		{"Pod", "restartPolicy: Never", "phase: Failed", "Failed"},
		{"Pod", "restartPolicy: Never", "phase: Succeeded", "finished"},
		{"CronJob", "", "", "healthy"},
		{"CustomResourceDefinition", "", "", "NotReady it is not established"},
		{"CustomResourceDefinition", "", is("Established"), "healthy"},
		{"CustomResourceDefinition", "", "conditions: [{type: NamesAccepted, status: 'False', message: taken}]", "Failed taken"},
		{"APIService", "", "conditions: [{type: Available, status: 'False', message: why}]", "NotReady it is not available: why"},
		{"Widget", "", "conditions: 5", "healthy"},
	} {
		verdict := JudgeObject(liveObject(t, tc.kind, tc.spec, tc.status), nil)
		got := verdict.Reason + " " + verdict.Message
		if verdict.Healthy {
			got = map[bool]string{false: "healthy", true: "finished"}[verdict.Finished]
		}
		if !strings.HasPrefix(got, tc.want) {
			t.Errorf("%s {%s} {%s}: got %q, want %q", tc.kind, tc.spec, tc.status, got, tc.want)
		}
	}
}

func TestAWorkloadThatDoesNotRunItsTemplateEverywhereSaysSo(t *testing.T) {
	const (
		onDelete = "updateStrategy: {type: OnDelete}"
		old      = "observedGeneration: 2, replicas: 1, readyReplicas: 1"
		onNodes  = "observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, numberReady: 2, numberAvailable: 2"
	)
	for _, tc := range []struct{ kind, spec, status, want string }{
		{"Deployment", "paused: true", old, "1 of its pods, since it is paused"},
		{"Deployment", "paused: true", old + ", updatedReplicas: 1", ""},
		{"Deployment", "replicas: 0", "observedGeneration: 2, conditions: [{type: Available, status: 'True'}]", "scaled to 0"},
		{"StatefulSet", onDelete, old, "1 of its pods, until you delete"},
		{"StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}", old, "partition"},
		{"DaemonSet", onDelete, onNodes, "2 of its pods, until you delete"},
		{"DaemonSet", onDelete, onNodes + ", updatedNumberScheduled: 2", ""},
		{"ReplicationController", "", old, ""},
	} {
		got := JudgeObject(liveObject(t, tc.kind, tc.spec, tc.status), nil)
		if !got.Healthy || !strings.Contains(got.Note, tc.want) || tc.want == "" && got.Note != "" {
			t.Errorf("%s {%s} {%s}: got %+v, want %q", tc.kind, tc.spec, tc.status, got, tc.want)
		}
	}
}

func TestAdviceOnAPodThatNoNodeTakesFitsTheCause(t *testing.T) {
	live := liveObject(t, "StatefulSet", "", "observedGeneration: 2")
	for cause, advice := range map[string]string{
		"pod has unbound immediate PersistentVolumeClaims": "; see 'kubectl describe pvc -n '",
		"1 Insufficient cpu":              "; --resources changes what it asks for",
		"1 node(s) had untolerated taint": "; --toleration lets it onto a tainted node",
		"1 node(s) were unschedulable":    "",
	} {
		pod := madePod(t, 1, "conditions: [{type: PodScheduled, status: 'False', message: '"+cause+". preemption: no victims'}]")
		if got, want := JudgeObject(live, []*corev1.Pod{pod}).Message, "no node accepts pod a-1 ("+cause+")"+advice; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAWebhookThatCanFailAWriteNeedsItsCA(t *testing.T) {
	for hook, healthy := range map[string]bool{
		"clientConfig: {service: {}}":                        false,
		"clientConfig: {service: {}, caBundle: Cg==}":        false,
		"clientConfig: {service: {}, caBundle: Q0E=}":        true,
		"clientConfig: {service: {}}, failurePolicy: Ignore": true,
		"clientConfig: {url: 'https://a.example'}":           true,
	} {
		config := decoded[unstructured.Unstructured](t,
			"{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [{"+hook+"}]}")
		if got := JudgeObject(config, nil); got.Healthy != healthy {
			t.Errorf("%s: got %+v", hook, got)
		}
	}
}

func TestOnlyAPodOfThePresentTemplateIsBlamed(t *testing.T) {
	const rolling = "observedGeneration: 2, replicas: 2, updatedReplicas: 1, updateRevision: '2'"
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		live := liveObject(t, kind, "", rolling)
		if got := JudgeObject(live, []*corev1.Pod{madePod(t, 1, crashing), madePod(t, 2, "phase: Pending")}); got.Reason != ReasonNotReady {
			t.Errorf("a %s that is being cured: %+v", kind, got)
		}
		if got := JudgeObject(live, []*corev1.Pod{madePod(t, 1, serving), madePod(t, 2, crashing)}); got.Reason != ReasonCrashLoop {
			t.Errorf("a %s whose new pod crashes: %+v", kind, got)
		}
		stranger := madePod(t, 2, crashing)
		stranger.OwnerReferences[0].UID = "b"
		if got := JudgeObject(live, []*corev1.Pod{stranger}); got.Pod != nil {
			t.Errorf("a %s is blamed for another's pod: %+v", kind, got)
		}
	}
}

func TestTheNewestPodOfADeploymentMayBeOfAnEarlierTemplate(t *testing.T) {
	live := liveObject(t, "Deployment", "", `observedGeneration: 2, replicas: 2, updatedReplicas: 1,
  conditions: [{type: Progressing, status: "True", reason: ReplicaSetUpdated, message: 'ReplicaSet "a-1" is progressing.'}]`)
	if got := JudgeObject(live, []*corev1.Pod{madePod(t, 1, "phase: Pending"), madePod(t, 2, crashing)}); got.Reason != ReasonNotReady {
		t.Errorf("an earlier template's pod is blamed: %+v", got)
	}
	if got := JudgeObject(live, []*corev1.Pod{madePod(t, 1, crashing), madePod(t, 2, serving)}); got.Reason != ReasonCrashLoop {
		t.Errorf("the present template's pod is not blamed: %+v", got)
	}
}

func TestOnlyABrokenPodOfAnEarlierTemplateIsInTheWay(t *testing.T) {
	pods := []*corev1.Pod{madePod(t, 1, "phase: Pending"), madePod(t, 2, serving), madePod(t, 3, crashing), madePod(t, 4, crashing)}
	const status = "observedGeneration: 2, currentRevision: '1', updateRevision: '4'"
	if got := InTheWay(liveObject(t, "StatefulSet", "", status), pods); len(got) != 1 || got[0] != pods[2] {
		t.Errorf("got %v", got)
	}
	if got := InTheWay(liveObject(t, "StatefulSet", "updateStrategy: {type: OnDelete}", status), pods); len(got) > 0 {
		t.Errorf("with OnDelete, got %v", got)
	}
}
