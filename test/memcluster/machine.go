package memcluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Machine is a node's hardware, host and kubelet. Only its name is required.
type Machine struct {
	Name string
	// Arch, Kubelet and Labels are what it joins with. The defaults are amd64 and [Version].
	Arch, Kubelet string
	Labels        map[string]string
	Cards         []Card
	// Taints are what it joins with, and Boot is its present boot id.
	Taints []corev1.Taint
	Boot   string
	// ReportPeriod is how often the kubelet looks whether its status has changed. The default is 10 s.
	ReportPeriod time.Duration
	// OldAgent makes the agent one that cannot list sockets, or ask the kubelet for its devices.
	OldAgent bool
	// NoPauseImage leaves the pause image out of the images that the node lists when it joins.
	NoPauseImage bool
	// Down stops the kubelet. Its pods stay as they are.
	Down bool
	// Fate says what becomes of a pod on the machine. By default all run well. It must not call the cluster.
	Fate func(*corev1.Pod) Fate
	// Steps holds the host steps that are in place, as bundle/step.
	Steps map[string]bool
	// Runtime is what the runtime steps work on.
	Runtime Runtime

	plugins map[types.UID]*plugin
}

// Card is a number of like cards, and the resource that a plugin advertises for them.
type Card struct {
	Vendor, Resource string
	Count            int
	// Driver is the kernel driver that is bound to them.
	Driver string
}

// The PCI ids that all cards share.
const (
	CardDevice = "00a1"
	CardClass  = "1200"
)

// Fate is what becomes of a pod.
type Fate int

// The fates.
const (
	RunsWell Fate = iota
	Unschedulable
	CannotPull
	NeverStarts
	// Crashes has a container exit again and again, and the agent end with no answer.
	Crashes
	NeverReady
	// NeverRegisters is settled when a plugin starts. All other fates can be mended while the pod exists.
	NeverRegisters
	NeverStops
	// Hangs keeps the agent from ending, and StepFails fails the first host step that it applies.
	Hangs
	StepFails
)

func (m *Machine) fateOf(pod *corev1.Pod) Fate {
	if m.Fate == nil {
		return RunsWell
	}
	return m.Fate(pod)
}

// Join adds a machine and its node. It takes the place of a machine of its name, whose node must have been deleted.
func (c *Cluster) Join(m Machine) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m.Steps, m.plugins = map[string]bool{}, map[types.UID]*plugin{}
	m.ReportPeriod = cmp.Or(m.ReportPeriod, 10*time.Second)
	c.machines = append(slices.DeleteFunc(c.machines, func(old *Machine) bool { return old.Name == m.Name }), &m)
	var images []corev1.ContainerImage
	if !m.NoPauseImage {
		images = []corev1.ContainerImage{{Names: []string{"registry.test/pause:3.10"}}}
	}
	c.put(c.kind("Node"), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: labels.Merge(labels.Set{corev1.LabelHostname: m.Name}, m.Labels)},
		Spec:       corev1.NodeSpec{Taints: m.Taints},
		Status: corev1.NodeStatus{Images: images, NodeInfo: corev1.NodeSystemInfo{
			OperatingSystem: "linux", Architecture: cmp.Or(m.Arch, "amd64"),
			KubeletVersion: cmp.Or(m.Kubelet, Version), ContainerRuntimeVersion: "containerd://2.1.0",
		}},
	})
	c.keepReporting(&m)
}

// Change alters a machine. If it goes down or comes back, its node says so at once.
func (c *Cluster) Change(name string, change func(*Machine)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.machine(name)
	wasDown := m.Down
	change(m)
	if m.Down != wasDown {
		c.report(m)
	}
	c.wakeControllers()
}

// Machine returns a copy of a machine.
func (c *Cluster) Machine(name string) Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := *c.machine(name)
	m.Steps, m.plugins = maps.Clone(m.Steps), nil
	return m
}

func (c *Cluster) machine(name string) *Machine {
	return c.machines[slices.IndexFunc(c.machines, func(m *Machine) bool { return m.Name == name })]
}

func (c *Cluster) keepReporting(m *Machine) {
	c.report(m)
	c.after(m.ReportPeriod, func() { c.keepReporting(m) })
}

// report writes the node's status as a kubelet does: if it differs, and else every five minutes.
func (c *Cluster) report(m *Machine) {
	node, exists := c.kind("Node").get("", m.Name).(*corev1.Node)
	if !exists || c.machine(m.Name) != m {
		return
	}
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Message: "kubelet is posting ready status"}
	capacity, allocatable := corev1.ResourceList{}, corev1.ResourceList{}
	for _, card := range m.Cards {
		name, count := corev1.ResourceName(card.Resource), m.devices(card.Resource)
		if _, known := node.Status.Capacity[name]; known || count > 0 {
			capacity[name] = *resource.NewQuantity(int64(card.Count), resource.DecimalSI)
			allocatable[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	if m.Down {
		ready.Status, ready.Message = corev1.ConditionUnknown, "Kubelet stopped posting node status."
		capacity, allocatable = node.Status.Capacity, node.Status.Allocatable
	}
	if last := node.Status.Conditions; len(last) > 0 && last[0].Message == ready.Message && node.Status.NodeInfo.BootID == m.Boot &&
		time.Since(last[0].LastHeartbeatTime.Time) < 5*time.Minute &&
		maps.EqualFunc(allocatable, node.Status.Allocatable, resource.Quantity.Equal) {
		return
	}
	ready.LastHeartbeatTime = now()
	edit(c, node, func(node *corev1.Node) {
		node.Status.NodeInfo.BootID = m.Boot
		node.Status.Conditions, node.Status.Capacity, node.Status.Allocatable = []corev1.NodeCondition{ready}, capacity, allocatable
	})
}
