package render

import "testing"

func TestAnImageIsFoundByItsNameOrItsSource(t *testing.T) {
	rev := testRevision()
	if got := Image(rev, "", "linux/amd64"); got != "" {
		t.Errorf("a container with no image gets %q", got)
	}
	rev.Content.Lock.Images[0].Source = "vendor.example/p:1"
	const pinned = "r.example/x@sha256:index"
	for reference, want := range map[string]string{"plugin:2": pinned, "vendor.example/p:1": pinned, "vendor.example/p:2": ""} {
		if got := Image(rev, reference, "linux/amd64"); got != want {
			t.Errorf("%s: got %q, want %q", reference, got, want)
		}
	}
}

func TestAPodWithNoIndexGetsAPlatformThatItsAffinityAdmits(t *testing.T) {
	rev := testRevision()
	rev.Settings.Source.Unindexed = []string{"plugin"}
	rev.Content.Manifests["w"] = `---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: plugin}], affinity: {nodeAffinity: {
  requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [
    {key: kubernetes.io/arch, operator: In, values: [arm64]}]}]}}}}}`
	r, err := New(rev)
	if err != nil {
		t.Fatal(err)
	}
	objects, err := r.Shared(&rev.Content.Recipe.Workloads[0], nil)
	if err != nil {
		t.Fatal(err)
	}
	pod, _ := PodSpec(objects[0])
	if pod.Containers[0].Image != "r.example/x@sha256:arm" || pod.NodeSelector["kubernetes.io/arch"] != "arm64" {
		t.Errorf("got %+v", pod)
	}
}
