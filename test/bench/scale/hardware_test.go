package scale

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
)

const cardsPerNode = 8

// hardware is what a simulated node has.
type hardware struct {
	arch string
	// bundle serves the cards. It is empty on a node that has none.
	bundle, resource string
	cards            protocol.Cards
	probed           map[string]string
}

// mix is repeated over the fleet: of ten nodes, four have Ascend cards, four have AMD's and two have none.
func mix() []hardware {
	ascend := func(arch, device, resource, board string) hardware {
		return hardware{
			arch: arch, bundle: "ascend", resource: resource,
			cards: protocol.Cards{Vendor: "19e5", Device: device, Class: "120000", Subsystem: "0200:0100", Driver: "devdrv_device_driver",
				Count: cardsPerNode},
			probed: map[string]string{
				"ascend.root": "/usr/local/Ascend", "ascend.driverVersion": "25.5.1", "ascend.driverLoaded": "true", "ascend.smi": "ok",
				"ascend.boardID": board, "ascend.chips": "8", "ascend.runtimeActive": "true", "ascend.runtimeVersion": "26.1.0",
			},
		}
	}
	amd := hardware{
		arch: "amd64", bundle: "amd", resource: "amd.com/gpu",
		cards: protocol.Cards{Vendor: "1002", Device: "74a1", Class: "120000", Subsystem: "1002:74a1", Driver: "amdgpu", Count: cardsPerNode},
		probed: map[string]string{
			"amd.state": "ready", "amd.type": "discrete", "amd.gfx": "gfx942", "amd.units": "8",
			"amd.driverVersion": "6.14.14", "amd.rocmVersion": "7.1.1", "amd.partitionsDiffer": "false",
		},
	}
	return []hardware{
		ascend("arm64", "d802", "huawei.com/Ascend910", "0x30"), amd,
		ascend("arm64", "d802", "huawei.com/Ascend910", "0x30"), amd, {arch: "amd64"},
		ascend("amd64", "d802", "huawei.com/Ascend910", "0x30"), amd,
		ascend("amd64", "d500", "huawei.com/Ascend310P", "0x64"), amd, {arch: "arm64"},
	}
}

func (h hardware) node(name string) *corev1.Node {
	capacity := corev1.ResourceList{"cpu": resource.MustParse("128"), "memory": resource.MustParse("1Ti"), "pods": resource.MustParse("110")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: h.arch,
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: h.arch, KubeletVersion: "v1.34.0", ContainerRuntimeVersion: "containerd://2.1.0",
			},
		},
	}
}

// answer is what the agent would say. prepared says that the node has had its host Job.
func (h hardware) answer(task protocol.Task, prepared bool) protocol.Summary {
	if task.Action == protocol.Allocatable {
		return protocol.Summary{Allocatable: new(int64(cardsPerNode))}
	}
	const socket = "/run/containerd/containerd.sock"
	summary := protocol.Summary{Facts: &protocol.Facts{
		OS:          protocol.OS{ID: "ubuntu", Version: "24.04", System: "ubuntu-24.04"},
		Runtime:     protocol.Runtime{Name: "containerd", Version: "2.1.0", Socket: socket, ContainerdSocket: socket, CDI: "on"},
		KubeletRoot: "/var/lib/kubelet",
	}}
	if !slices.ContainsFunc(task.Cards, func(f protocol.CardFilter) bool { return f.Vendor == h.cards.Vendor }) {
		return summary
	}
	summary.Facts.Cards, summary.Facts.Vendor = []protocol.Cards{h.cards}, h.probed
	// A plan takes the lower of this count and the status's, so a node with no plugin yet still has none.
	summary.Sockets, summary.Kubelet = new(protocol.Sockets), &protocol.Kubelet{Healthy: map[string]int64{h.resource: cardsPerNode}}
	state := protocol.StepNeeded
	switch {
	case task.Action == protocol.Apply:
		state = protocol.StepChanged
	case prepared:
		state = protocol.StepOK
	}
	for _, step := range task.Steps {
		summary.Steps = append(summary.Steps, protocol.StepResult{Name: step.Name, State: state})
	}
	return summary
}

// devicePatch is the kubelet's report of a plugin that has registered, which takes a real one a second.
func (h hardware) devicePatch() []byte {
	return fmt.Appendf(nil, `{"status": {"capacity": {%[1]q: "%[2]d"}, "allocatable": {%[1]q: "%[2]d"},
  "conditions": [{"type": "Ready", "lastHeartbeatTime": %[3]q}]}}`,
		h.resource, cardsPerNode, time.Now().Add(time.Second).UTC().Format(time.RFC3339))
}
