package format_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// The files in testdata/format-2 are never made again: every later release must read them.
// Those of version 1 are in pkg/bundle and internal/install/plan.

func fixture[T corev1.Secret | corev1.Node](t *testing.T, file string) *T {
	t.Helper()
	data, err := os.ReadFile("testdata/format-2/" + file)
	check(t, err)
	object := new(T)
	check(t, json.Unmarshal(data, object))
	return object
}

func TestVersion2StaysReadable(t *testing.T) {
	const release = `{"spec":{"enabled":false}}`
	b, err := bundle.Open(t.Context(), bundle.Location{Path: "testdata/format-2/bundle.tar"}, bundle.OpenOptions{})
	check(t, err)
	defer b.Close()
	if b.Lock.FormatVersion != 2 || string(b.Recipe.Workloads[0].Operators[0].Release) != release {
		t.Errorf("the bundle opens as %+v", b)
	}

	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision.json"))
	check(t, err)
	operator := rev.Content.Recipe.Workloads[0].Operators[0]
	if rev.FormatVersion != 2 || rev.Settings.BuildValues["version"] != "1.0" || string(operator.Release) != release {
		t.Errorf("the revision opens as %+v", rev)
	}

	node := fixture[corev1.Node](t, "node.json")
	rec, err := record.ReadNode(node, "example")
	check(t, err)
	if stored := node.Annotations[record.NodeAnnotation("example")]; rec.FormatVersion != 2 || rec.Encode() != stored {
		t.Errorf("the node record\n%s\nopens as\n%s", stored, rec.Encode())
	}
}

func TestPoolsOfVersion2StayReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-pools.json"))
	check(t, err)
	pool := rev.Settings.Pool("infer")
	if limits := pool.Resources["plugin"].Limits; pool.Selector != "pool=infer" || pool.Values["mode"] != "slow" ||
		pool.Args["plugin"][0] != "-v" || limits.Memory().String() != "2Gi" {
		t.Errorf("the pool opens as %+v", pool)
	}
	rec, err := record.ReadNode(fixture[corev1.Node](t, "node-pools.json"), "example")
	if err != nil || rec.Pool != "infer" {
		t.Errorf("the node record opens as %+v, %v", rec, err)
	}
}

func TestSiteObjectsOfVersion2StayReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-objects.json"))
	check(t, err)
	site := rev.Content.Site()
	if rev.FormatVersion != 2 || !strings.Contains(site.Objects, "ConfigMap") || !strings.Contains(site.Resources, "Widget") ||
		!rev.Content.ServesCluster(record.SiteResources) {
		t.Errorf("the revision opens as %+v", rev)
	}
}

func TestAChosenArchitectureOfVersion2StaysReadable(t *testing.T) {
	rev, err := record.FromSecret(fixture[corev1.Secret](t, "revision-arm64.json"))
	check(t, err)
	if got := rev.Settings.Source.OnARM64; len(got) != 1 || got[0] != "Deployment/example-system/controller" {
		t.Errorf("the revision holds %v to arm64", got)
	}
}

func TestANewerRecordIsToldFromADamagedOne(t *testing.T) {
	for text, newer := range map[string]bool{`{"formatVersion":99}`: true, `{"formatVersion":`: false} {
		node := &corev1.Node{}
		node.Annotations = map[string]string{record.NodeAnnotation("example"): text}
		if _, err := record.ReadNode(node, "example"); err == nil || errors.Is(err, record.ErrNewerFormat) != newer {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
