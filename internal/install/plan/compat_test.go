package plan_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// The files in testdata/format-1 are as the first release stored them. They are never regenerated.

func fixture[T corev1.Secret | corev1.Node](t *testing.T, file string) *T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "format-1", file))
	object := new(T)
	if err == nil {
		err = yaml.Unmarshal(data, object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func sameJSON(t *testing.T, what string, stored, rewritten []byte) {
	t.Helper()
	var before, after any
	if json.Unmarshal(stored, &before) != nil || json.Unmarshal(rewritten, &after) != nil || !reflect.DeepEqual(before, after) {
		t.Errorf("%s does not open whole:\nstored    %s\nrewritten %s", what, stored, rewritten)
	}
}

func storedRevision(t *testing.T, file string) *record.Revision {
	t.Helper()
	secret := fixture[corev1.Secret](t, file)
	rev, err := record.FromSecret(secret)
	if err != nil {
		t.Fatal(err)
	}
	zip, err := gzip.NewReader(bytes.NewReader(secret.Data["revision.json.gz"]))
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := io.ReadAll(zip)
	rewritten, _ := json.Marshal(rev)
	sameJSON(t, file, stored, rewritten)
	return rev
}

// A newer plugin must also render the same DaemonSets, or merely running it would restart every device plugin.
func TestStoredRecordsOpenWholeAndNeedNoWork(t *testing.T) {
	node := fixture[corev1.Node](t, "node.yaml")
	rec, err := record.ReadNode(node, name)
	if err != nil {
		t.Fatal(err)
	}
	sameJSON(t, "the node record", []byte(node.Annotations[record.NodeAnnotation(name)]), []byte(rec.Encode()))

	m := &machine{node: node, facts: *rec.Facts, prepared: true}
	m.follow(&plan.Node{Done: rec, From: m.placement(), To: m.placement()})
	in := input(t, storedRevision(t, "revision-1.yaml"), m)
	in.Saved = storedRevision(t, "revision-0.yaml").Adopted
	p := mustPlan(t, in)
	checkSettled(t, p)
	if len(p.DaemonSets) != 2 {
		t.Errorf("got %d DaemonSets, want 2", len(p.DaemonSets))
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	node := fixture[corev1.Node](t, "node.yaml")
	node.Annotations[record.NodeAnnotation(name)] = `{"formatVersion": 99}`
	if _, err := record.ReadNode(node, name); err == nil || !strings.Contains(err.Error(), "upgrade kubectl accel") {
		t.Errorf("got %v", err)
	}
}
