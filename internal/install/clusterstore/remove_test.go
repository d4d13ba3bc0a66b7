package clusterstore

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/test/memcluster"
)

func TestTheStoreStaysUntilAMoveToARegistryHasSucceeded(t *testing.T) {
	s := &Store{cluster: &cluster.Cluster{Client: fake.NewClientset()}, state: newState()}
	inStore := &record.Revision{Number: 1, State: record.RevisionDeployed, Settings: record.Settings{Source: record.Source{InCluster: true}}}
	for state, want := range map[record.RevisionState]bool{
		record.RevisionPending: true, record.RevisionFailed: true, record.RevisionPartial: false, record.RevisionDeployed: false,
	} {
		history := record.History{inStore, {Number: 2, State: state}, {Number: 3, State: record.RevisionFailed}}
		if got, err := s.needed(t.Context(), map[string]record.History{"x": history}); got != want || err != nil {
			t.Errorf("after a move that is %s, the store is needed: %v, %v", state, got, err)
		}
	}
}

func TestANodeThatRejectsTheRemoverDoesNotCountAsCleared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := memcluster.New(t, memcluster.Machine{Name: "a", Fate: func(*corev1.Pod) memcluster.Fate { return memcluster.NeverStarts }})
		c.Create(`{apiVersion: v1, kind: Namespace, metadata: {name: accel-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: accel-store, namespace: accel-system}}`)
		client, err := cluster.New(c.Connect().Config())
		if err != nil {
			t.Fatal(err)
		}
		s := &Store{cluster: client, state: state{Node: "a", Base: base{Arch: "amd64"}, Agents: map[string]agent{"amd64": {}}}}
		view, err := s.watch(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(5*time.Second, func() {
			for _, pod := range memcluster.All[*corev1.Pod](c) {
				c.Patch("Pod", pod.Namespace, pod.Name, `{"status": {"phase": "Failed", "reason": "Evicted", "message": "DiskPressure",
				"initContainerStatuses": null, "containerStatuses": null}}`)
			}
		})
		if err := s.clearNode(t.Context(), view, view.State("a").Node); err == nil || !strings.Contains(err.Error(), "DiskPressure") {
			t.Errorf("got %v, want the kubelet's reason", err)
		}
	})
}
