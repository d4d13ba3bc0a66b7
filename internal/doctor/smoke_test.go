package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

func TestSmokeWantsEachDeviceNodeOfTheRecipe(t *testing.T) {
	rev := &record.Revision{Content: record.Content{Recipe: recipe.Recipe{Devices: []recipe.Device{
		{Name: "x1", Resource: recipe.Strings{x1}, Nodes: recipe.Strings{"/dev/x[0-9]*", "/dev/xctl"}},
		{Name: "absent", Resource: recipe.Strings{x1}, Nodes: recipe.Strings{"/dev/other"}},
	}}}}
	node := &corev1.Node{}
	node.Annotations = map[string]string{record.NodeAnnotation("example"): record.Node{Cards: []record.Card{{Name: "x1"}}}.Encode()}
	for devices, want := range map[string]string{"/dev/x3 /dev/xctl": "", "/dev/xctl": "DeviceNodeMissing", "": "NoDeviceNodes"} {
		summary := protocol.EncodeSummary(protocol.Summary{Devices: strings.Fields(devices)})
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(summary)}}},
		}}}
		trial := &Trial{Bundle: "example", Resource: x1, rev: rev, node: node}
		if got := new(Doctor).judgeTrial(t.Context(), trial, pod); got.Problem != want {
			t.Errorf("with %q, got %+v, want the problem %q", devices, got, want)
		}
	}
}
