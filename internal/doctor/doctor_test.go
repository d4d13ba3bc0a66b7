package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/internal/status"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

const x1 = "example.com/x1"

// fleet returns a doctor for nodes that each run one pod of one DaemonSet, in the given state.
func fleet(size int, state status.Node, container corev1.ContainerStatus) *Doctor {
	rev := &record.Revision{Number: 1, Content: record.Content{Recipe: recipe.Recipe{
		Diagnoses: []recipe.Diagnosis{
			{Name: "NoWatcher", Log: recipe.Strings{"fsnotify"}, Cause: "No watches are left.", Cure: "Raise the limit."},
			{Name: "NoDriver", Log: recipe.Strings{"no driver"}},
			{Name: "NoPodNames", Log: recipe.Strings{"no runtime"}, WhileReady: true},
		},
	}}}
	d := &Doctor{
		Snapshot: &status.Snapshot{Histories: map[string]record.History{"example": {rev}}, Pods: map[string][]*corev1.Pod{}},
		Report:   status.Report{Bundles: []status.Bundle{{Name: "example"}}},
	}
	for i := range size {
		state.Name = fmt.Sprintf("n%03d", i)
		d.Report.Bundles[0].Nodes = append(d.Report.Bundles[0].Nodes, state)
		d.Snapshot.Nodes = append(d.Snapshot.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: state.Name, Labels: map[string]string{record.RunLabel("example", "plugin"): "hash"}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		d.Snapshot.Pods[state.Name] = []*corev1.Pod{{
			ObjectMeta: metav1.ObjectMeta{
				Name: "plugin-x7k2p", Namespace: "ns", Labels: map[string]string{record.BundleLabel: "example", record.PlacementLabel: "hash"},
			},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{container}},
		}}
	}
	return d
}

// restart parts the log of a container's previous run from that of its present one.
const restart = "<restart>"

// connect gives the doctor a server that has the DaemonSet, and the same log for every pod. It returns the count of requests.
func connect(t *testing.T, d *Doctor, log string) *atomic.Int32 {
	t.Helper()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		if strings.HasSuffix(r.URL.Path, "/log") {
			previous, current, restarted := strings.Cut(log, restart)
			if restarted && !r.URL.Query().Has("previous") {
				fmt.Fprint(w, current)
			} else {
				fmt.Fprint(w, previous)
			}
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		if strings.HasSuffix(r.URL.Path, "/pods") {
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList"}`)
			return
		}
		fmt.Fprint(w, runtime.EncodeOrDie(scheme.Codecs.LegacyCodec(appsv1.SchemeGroupVersion), &appsv1.DaemonSetList{
			Items: []appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{record.PlacementLabel: "hash"}}}},
		}))
	}))
	t.Cleanup(server.Close)
	var err error
	if d.Cluster, err = cluster.New(&rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	return &count
}

func examine(t *testing.T, d *Doctor, log string) (findings []Finding, requests int32) {
	t.Helper()
	count := connect(t, d, log)
	findings, err := d.Examine(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return findings, count.Load()
}

func crashed(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, Message: message}},
	}
}

func TestCrashes(t *testing.T) {
	down := status.Node{Outcome: record.Outcome{State: record.Failed, Reason: status.ReasonPodNotReady}}
	for _, tc := range []struct {
		container           corev1.ContainerStatus
		log, want, evidence string
	}{
		{crashed("Error", ""), "starting\npanic in fsnotify.Add\ngoroutine 1\n", "NoWatcher", "panic in fsnotify.Add"},
		{crashed("Error", ""), "exec /plugin: exec format error\n", "WrongArchitecture", "exec /plugin: exec format error"},
		{crashed("StartError", "exec format error"), "", "WrongArchitecture", "StartError: exec format error"},
		{crashed("StartError", "exec: no such file"), "", "CannotStart", "exec: no such file"},
		{crashed("OOMKilled", ""), "fsnotify\nrecovered\n", "OutOfMemory", "OOMKilled"},
		{crashed("Completed", ""), "bad \x1b[2Jflag\n", "ProgramFails", "bad [2Jflag"},
		{crashed("Error", ""), "", "PodNotReady", "CrashLoopBackOff\nError"},
	} {
		got, _ := examine(t, fleet(2, down, tc.container), tc.log)
		if len(got) != 1 || got[0].Problem != tc.want || got[0].Evidence != tc.evidence || len(got[0].Nodes) != 2 {
			t.Errorf("got %+v, want %s on both nodes, seen as %q", got, tc.want, tc.evidence)
		}
	}
}

func TestRequestsDoNotGrowWithTheCluster(t *testing.T) {
	down := status.Node{Outcome: record.Outcome{State: record.Failed, Reason: status.ReasonPodNotReady}}
	got, requests := examine(t, fleet(500, down, crashed("Error", "")), "fsnotify")
	if requests != 1+sampleSize || len(got) != 2 || got[1].Problem != "NotExamined" || len(got[0].Nodes)+len(got[1].Nodes) != 500 {
		t.Errorf("made %d requests for %d findings, want %d that account for every node", requests, len(got), 1+sampleSize)
	}
}

func TestRecordsBecomeFindings(t *testing.T) {
	d := fleet(4, status.Node{}, corev1.ContainerStatus{Ready: true})
	for i, outcome := range []record.Outcome{
		{State: record.Ready, Notes: []string{"CDI is off; set enable_cdi"}},
		{State: record.Skipped, Reason: status.ReasonOutOfScope, Message: "left out"},
		{State: record.Failed, Reason: "CrashLoop", Message: "it keeps exiting. The log ends:\nfsnotify"},
		{State: record.Failed, Reason: "HostStep", Message: "dpkg failed\nE: no space; sorry"},
	} {
		d.Report.Bundles[0].Nodes[i].Outcome = outcome
	}
	want := []Finding{
		{"example", Error, "NoWatcher", []string{"n002"}, "No watches are left.", "Raise the limit.", "fsnotify"},
		{"example", Error, "HostStep", []string{"n003"}, "dpkg failed", rerun, "E: no space; sorry"},
		{"example", Warning, "Note", []string{"n000"}, "CDI is off; set enable_cdi", "", ""},
	}
	if got, _ := examine(t, d, "all is well"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestSmokeTakesOneFreeNodeOfEachKind(t *testing.T) {
	d := fleet(6, status.Node{Allocatable: map[string]int64{x1: 2}, Outcome: record.Outcome{State: record.Ready}}, corev1.ContainerStatus{})
	nodes := d.Report.Bundles[0].Nodes
	nodes[0].InUse = map[string]int64{x1: 2}
	d.Snapshot.Nodes[1].Spec.Unschedulable = true
	nodes[4].Report = map[string]string{"driver": "newer"}
	nodes[5].Report, nodes[5].InUse = map[string]string{"driver": "older"}, nodes[0].InUse
	trials, untried := d.chooseTrials()
	var tried []string
	for _, trial := range trials {
		tried = append(tried, trial.Node)
	}
	if !slices.Equal(tried, []string{"n002", "n004"}) || len(untried) != 1 || !slices.Equal(untried[0].Nodes, []string{"n005"}) {
		t.Errorf("tries %v and leaves %+v", tried, untried)
	}
}

func TestOldLinesOfALogAreNoDiagnosis(t *testing.T) {
	running := func(ready bool) corev1.ContainerStatus {
		return corev1.ContainerStatus{Ready: ready, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	}
	restarted := func(ago time.Duration) corev1.ContainerStatus {
		status := running(false)
		status.RestartCount, status.State.Running.StartedAt = 2, metav1.NewTime(time.Now().Add(-ago))
		status.LastTerminationState = crashed("Error", "").LastTerminationState
		return status
	}
	const forbidden = `nodes is forbidden: User "system:serviceaccount:ns:plugin" cannot get`
	chatter := strings.Repeat("working\n", 50)
	for _, tc := range []struct {
		container corev1.ContainerStatus
		log, want string
	}{
		{running(true), "no driver\nno driver\nserving", ""},
		{running(true), "no runtime\n" + chatter, "warning NoPodNames"},
		{running(false), "no runtime\nno driver", "error NoDriver"},
		{running(false), "fsnotify\nno driver", "error NoDriver"},
		{running(false), "no driver\nfsnotify", "error NoWatcher"},
		{running(false), "no driver\n" + chatter, "error ProgramFails"},
		{running(false), "no driver\n" + chatter + forbidden, "error RightsMissing"},
		{restarted(5 * time.Second), forbidden + "\n" + chatter + restart + "starting", "error RightsMissing"},
		{restarted(time.Hour), forbidden + restart + "starting", "error ProgramFails"},
		{crashed("Error", ""), "no driver\n" + chatter, "error NoDriver"},
	} {
		findings, _ := examine(t, fleet(1, status.Node{Outcome: record.Outcome{State: record.Ready}}, tc.container), tc.log)
		got := ""
		for _, f := range findings {
			got += fmt.Sprint(f.Severity, " ", f.Problem)
		}
		if got != tc.want {
			t.Errorf("%.40q: got %q, want %q", tc.log, got, tc.want)
		}
	}
}

func TestARecordedRefusalKeepsItsCure(t *testing.T) {
	message := health.RefusedAccount("ns", "plugin", "denied; by a policy").Error()
	failed := status.Node{Outcome: record.Outcome{State: record.Failed, Reason: health.ReasonRefused, Message: message}}
	d := fleet(2, failed, corev1.ContainerStatus{Ready: true})
	d.Snapshot.Nodes[0].Labels, d.Snapshot.Nodes[1].Labels = nil, nil
	got, _ := examine(t, d, "")
	if len(got) != 1 || got[0].Evidence != "denied; by a policy" || !strings.HasPrefix(got[0].Cure, "Ask for an exception") {
		t.Errorf("got %+v", got)
	}
}

func TestSmokeSaysWhyItSkipsANode(t *testing.T) {
	d := fleet(1, status.Node{Allocatable: map[string]int64{x1: 2}, Outcome: record.Outcome{State: record.Ready}}, corev1.ContainerStatus{})
	rec := record.Node{NoSmoke: "another scheduler chooses the chips; try one of its jobs"}
	d.Snapshot.Nodes[0].Annotations = map[string]string{record.NodeAnnotation("example"): rec.Encode()}
	trials, untried := d.chooseTrials()
	if len(trials) != 0 || len(untried) != 1 || untried[0].Severity != Warning || untried[0].Cure != "try one of its jobs" {
		t.Errorf("tries %v and leaves %+v", trials, untried)
	}
}
