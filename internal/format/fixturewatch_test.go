package format_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestWhatAWatcherGoesByStaysReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-watch.json"))
	check(t, err)
	if rev.State != record.RevisionPartial || !rev.Stands() || !rev.Removing {
		t.Errorf("the revision opens as %+v", rev)
	}

	node := fixture[corev1.Node](t, "node-watch.json")
	rec, err := record.ReadNode(node, "example")
	check(t, err)
	// Another way of hashing the host would give every node of an upgraded cluster work.
	if !rec.Unattended || rec.Boot != node.Status.NodeInfo.BootID || rec.Host != record.HostOf(node) {
		t.Errorf("the node record opens as %+v, and the host is %s", rec, record.HostOf(node))
	}
}
