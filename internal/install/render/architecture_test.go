package render

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

func TestAPodWithNoIndexGetsTheArchitectureThatSuitsIt(t *testing.T) {
	node := func(arch, taint, role string) *corev1.Node {
		n := new(corev1.Node)
		n.Labels, n.Status.NodeInfo = map[string]string{"role": role}, corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: arch}
		if taint != "" {
			n.Spec.Taints = []corev1.Taint{{Key: taint, Effect: corev1.TaintEffectNoSchedule}}
		}
		return n
	}
	type nodes = []*corev1.Node
	amd, arm, master := node(amd64, "", ""), node(arm64, "", ""), node(amd64, "control-plane", "")
	for name, tc := range map[string]struct {
		nodes     nodes
		pod, want string
		wasARM64  bool
	}{
		"only arm64":                 {nodes: nodes{arm}, want: arm64},
		"both":                       {nodes: nodes{arm, amd}, want: amd64},
		"both, after arm64":          {nodes: nodes{arm, amd}, wasARM64: true, want: arm64},
		"arm64 is gone":              {nodes: nodes{amd}, wasARM64: true, want: amd64},
		"amd64 is tainted":           {nodes: nodes{arm, master}, want: arm64},
		"the taint is tolerated":     {nodes: nodes{arm, master}, pod: `{"tolerations":[{"operator":"Exists"}]}`, want: amd64},
		"amd64 is cordoned":          {nodes: nodes{arm, node(amd64, corev1.TaintNodeUnschedulable, "")}, want: amd64},
		"only arm64 is selected":     {nodes: nodes{node(arm64, "", "web"), amd}, pod: `{"nodeSelector":{"role":"web"}}`, want: arm64},
		"the label is still to come": {nodes: nodes{arm}, pod: `{"nodeSelector":{"role":"web"}}`, want: arm64},
		"the user has chosen":        {nodes: nodes{arm}, pod: `{"nodeSelector":{"kubernetes.io/arch":"amd64"}}`, want: amd64},
	} {
		t.Run(name, func(t *testing.T) {
			rev := testRevision()
			source := &rev.Settings.Source
			source.Unindexed = []string{"plugin"}
			rev.Settings.Overrides.Patches = []record.Patch{{
				Target: record.PatchTarget{Kind: "Deployment"}, Body: []byte(`{"spec":{"template":{"spec":` + cmp.Or(tc.pod, "{}") + `}}}`),
			}}
			choose := func(among nodes) {
				var err error
				if source.OnARM64, err = OnARM64(rev, nil, among, source.OnARM64); err != nil {
					t.Fatal(err)
				}
			}
			if tc.wasARM64 {
				choose(nodes{arm})
			}
			choose(tc.nodes)
			r, _ := New(rev)
			objects, err := r.Shared(&rev.Content.Recipe.Workloads[0], nil)
			if err != nil {
				t.Fatal(err)
			}
			pod, _ := PodSpec(objects[0])
			if pod.NodeSelector[corev1.LabelArchStable] != tc.want || pod.Containers[0].Image != Image(rev, "plugin", "linux/"+tc.want) {
				t.Errorf("got %v with %s, want %s", pod.NodeSelector, pod.Containers[0].Image, tc.want)
			}
		})
	}
}
