package watch

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/install"
)

// nodes is a view that has no pods.
type nodes []*corev1.Node

func (n nodes) Nodes() []*corev1.Node        { return n }
func (nodes) State(string) cluster.NodeState { return cluster.NodeState{} }

// nodeIn is a ready node with the start-up taint. With a state, it has a record from the boot "first".
func nodeIn(name, boot string, state record.State) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "new"}}}}
	node.Name, node.Status.NodeInfo.BootID = name, boot
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if state != "" {
		rec := record.Node{Boot: "first", Outcome: record.Outcome{State: state}}
		node.Annotations = map[string]string{record.NodeAnnotation("example"): rec.Encode()}
	}
	return node
}

// due shows the roster the nodes, and names those of the next run.
func due(r *roster, now time.Time, view ...*corev1.Node) string {
	rev := &record.Revision{Number: 1, State: record.RevisionDeployed}
	rev.Content.Recipe.Name = "example"
	r.update(map[string]record.History{"example": {rev}}, 1, nodes(view), now)
	var names []string
	for _, d := range r.nextRun(now) {
		names = append(names, d.member.node.Name)
	}
	return strings.Join(names, " ")
}

func TestOnlyFreshEvidenceSettlesANode(t *testing.T) {
	r := newRoster("new")
	got := due(&r, time.Now(), nodeIn("failed", "first", record.Failed), nodeIn("joined", "first", ""),
		nodeIn("plain", "first", record.NoDevice), nodeIn("rebooted", "second", record.NoDevice), nodeIn("unknown", "first", record.Unknown))
	if want := "failed joined rebooted unknown"; got != want {
		t.Errorf("due are %q, want %q", got, want)
	}
	for _, m := range r.members {
		if m.isVerified() != (m.node.Name == "plain") {
			t.Errorf("%s is verified: %t", m.node.Name, m.isVerified())
		}
	}
}

func TestABadNodeWaitsEverLongerAndGoesLastUntilItReboots(t *testing.T) {
	r, now, bad := newRoster("new"), time.Now(), nodeIn("bad", "first", "")
	due(&r, now, bad)
	d := r.members[0].duties[0]
	d.suspect = true
	var pauses []int
	for range 8 {
		pauses = append(pauses, int(d.pause(now).Seconds()))
	}
	if want := []int{10, 20, 40, 80, 160, 320, 600, 600}; !slices.Equal(pauses, want) {
		t.Errorf("the pauses are %v s, want %v", pauses, want)
	}
	later := now.Add(longestPause)
	got := []string{
		due(&r, later.Add(-time.Second), bad), due(&r, later, bad, nodeIn("good", "first", "")), due(&r, later, bad),
		due(&r, now, nodeIn("bad", "second", "")),
	}
	if want := []string{"", "good", "bad", "bad"}; !slices.Equal(got, want) {
		t.Errorf("the runs are %q, want %q", got, want)
	}
}

func TestARunIsCutShortOnlyWhileOthersWaitAndNoRuntimeRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p progress
		p.reset()
		want := func(cut bool, waiting ...string) {
			t.Helper()
			if p.holdsUp(time.Now(), waiting) != cut {
				t.Errorf("with %v busy and %v waiting, want the run cut: %t", p.busy, waiting, cut)
			}
		}
		p.add(install.Event{Node: "slow", Step: install.StepVerify})
		want(false, "other")
		time.Sleep(patience + time.Second)
		want(false)
		want(false, "slow")
		want(true, "other")
		p.add(install.Event{Node: "slow", Step: install.StepRestart})
		time.Sleep(time.Hour)
		want(false, "other")
	})
}
