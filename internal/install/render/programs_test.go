package render

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestOverridesReachTheProgramOfAWorkload(t *testing.T) {
	const job = "\n---\n{apiVersion: batch/v1, kind: Job, metadata: {name: setup}, spec: {template: {spec: {containers: [{image: plugin}]}}}}"
	for _, tc := range []struct {
		scope           recipe.WorkloadScope
		manifests, want string
	}{
		{"", manifests + job, "web:0 setup:0"},
		{recipe.ScopeCluster, manifests + job, "plugin:2 web:2 setup:0"},
		{recipe.ScopeCluster, job, "setup:2"},
	} {
		rev := testRevision()
		workload := &rev.Content.Recipe.Workloads[0]
		workload.Scope, rev.Content.Manifests["w"] = tc.scope, tc.manifests
		rev.Settings.Overrides = record.Overrides{
			Args: map[string][]string{"w": {"-mine"}}, Tolerations: []corev1.Toleration{{Key: "mine"}},
			Resources: map[string]corev1.ResourceRequirements{"w": {Limits: corev1.ResourceList{"memory": resource.MustParse("1Gi")}}},
		}
		r, err := New(rev)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := r.Shared(workload, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, obj := range objects {
			pod := TrialPod(obj).Spec
			reached := len(pod.Containers[0].Resources.Limits) + strings.Count(fmt.Sprint(pod.Containers[0].Args), "-mine")
			got = append(got, fmt.Sprint(obj.GetName(), ":", reached))
			if len(pod.Tolerations) != 1 {
				t.Errorf("%s has the tolerations %v", obj.GetName(), pod.Tolerations)
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("with scope %q, got %v, want %s", tc.scope, got, tc.want)
		}
	}
}

func TestAResourceTakesItsScopeFromItsDefinition(t *testing.T) {
	rev := testRevision()
	rev.Content.Manifests["w"] = "{apiVersion: a.example/v1, kind: Queue, metadata: {name: default}}\n---\n" +
		"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: a.example, scope: Cluster, names: {kind: Queue}}}"
	r, err := New(rev)
	if err != nil {
		t.Fatal(err)
	}
	if namespace := r.Manifests("w")[0].GetNamespace(); namespace != "" {
		t.Errorf("a cluster-wide resource is in namespace %s", namespace)
	}
}

func TestAChartsValuesKeepTheirTypes(t *testing.T) {
	const (
		release = "{apiVersion: a.example/v1, kind: Release, metadata: {name: a}, spec: {args: [1], values: {debug: false, replicas: 3}}}"
		want    = `{"args":["1"],"values":{"debug":false,"replicas":3}}`
	)
	objects, err := ParseObjects("f", []byte(release))
	if err != nil {
		t.Fatal(err)
	}
	if object, err := objects[0].MarshalJSON(); err != nil || !strings.Contains(string(object), want) {
		t.Errorf("as an object: got %s, %v", object, err)
	}
	if patches, err := ParsePatches("f", []byte(release)); err != nil || !strings.Contains(string(patches[0].Body), want) {
		t.Errorf("as a patch: got %s, %v", patches, err)
	}
	patches, err := ParsePatches("f", []byte("{target: {kind: Release}, patch: [{op: add, path: /spec/args/0, value: 1}]}"))
	if err != nil || !strings.Contains(string(patches[0].Body), `"value":"1"`) {
		t.Errorf("an operation on a list of text: got %s, %v", patches, err)
	}
}
