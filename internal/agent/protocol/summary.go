package protocol

// Summary is the agent's answer. It comes from a node, so it is untrusted input.
type Summary struct {
	Version int `json:"version"`
	// Error says why the task as a whole failed.
	Error string       `json:"error,omitempty"`
	Facts *Facts       `json:"facts,omitempty"`
	Steps []StepResult `json:"steps,omitempty"`
	// Sockets is part of the survey of a node that has a card.
	Sockets *Sockets `json:"sockets,omitempty"`
	// Kubelet is too, unless the kubelet cannot be asked.
	Kubelet *Kubelet `json:"kubelet,omitempty"`
	// RuntimeSteps is part of every survey. It names the bundle's runtime steps that a purge would have to undo.
	RuntimeSteps []string `json:"runtimeSteps,omitempty"`
	// Devices answers the action [Devices] with the first [MaxDevices] paths.
	Devices []string `json:"devices,omitempty"`
	// Allocatable answers the action [Allocatable].
	Allocatable *int64 `json:"allocatable,omitempty"`
}

// MaxDevices is the most devices that a summary lists.
const MaxDevices = 64

// Kubelet is the kubelet's own word on its devices, which the node's status lags behind.
type Kubelet struct {
	// Healthy counts the devices of each of at most [MaxResources] resources.
	Healthy map[string]int64 `json:"healthy,omitempty"`
}

// MaxResources is the most resources that a summary counts.
const MaxResources = 48

// Count adds up the devices of the resources that match the patterns.
func (k *Kubelet) Count(patterns []string) (total int64) {
	for resource, count := range k.Healthy {
		if count > 0 && MatchesAny(patterns, resource) {
			total += count
		}
	}
	return total
}

// Facts is what a survey found.
type Facts struct {
	Cards   []Cards `json:"cards,omitempty"`
	OS      OS      `json:"os"`
	Runtime Runtime `json:"runtime"`
	// KubeletRoot is the kubelet's --root-dir.
	KubeletRoot string `json:"kubeletRoot,omitempty"`
	// Vendor holds the probes' findings under the names that recipes use,
	// such as amd.rocmVersion. Commas separate the elements of a list.
	Vendor map[string]string `json:"vendor,omitempty"`
}

// Cards counts PCI functions that are alike, which keeps a large server's summary small.
type Cards struct {
	Vendor string `json:"vendor"`
	Device string `json:"device"`
	Class  string `json:"class"`
	// Subsystem is vendor:device.
	Subsystem string `json:"subsystem,omitempty"`
	// Driver is the kernel driver that is bound, if any.
	Driver string `json:"driver,omitempty"`
	Count  int    `json:"count"`
}

// OS is the node's operating system, as os-release has it.
type OS struct {
	ID      string `json:"id,omitempty"`
	Version string `json:"version,omitempty"`
	// System names the family that packages are built for: ubuntu-22.04, debian-12, el9.
	System string `json:"system,omitempty"`
	// Packages is deb or rpm, or empty on a system that has neither.
	Packages string `json:"packages,omitempty" since:"1"`
}

// Runtime is the container runtime that the kubelet really uses.
type Runtime struct {
	// Name is containerd, docker, cri-o or isulad.
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Distribution is k3s, rke2, k0s or microk8s, or empty.
	Distribution string `json:"distribution,omitempty"`
	// Socket is the CRI endpoint, with no symlink in its path.
	Socket string `json:"socket,omitempty"`
	// ContainerdSocket is containerd's own endpoint, which under Docker differs from Socket.
	ContainerdSocket string `json:"containerdSocket,omitempty"`
	// CDI is on, off or unsupported, or empty if unknown.
	CDI string `json:"cdi,omitempty"`
	// CDIAdvice is the exact edit that turns CDI on, where it is not.
	CDIAdvice string `json:"cdiAdvice,omitempty"`
	// CDIVersion is the newest cdiVersion that the runtime accepts, if known.
	CDIVersion string `json:"cdiVersion,omitempty"`
	// CDIDirs lists the folders that the runtime reads specs from, if its settings name them.
	CDIDirs []string `json:"cdiDirs,omitempty" since:"1"`
	// Config is the main configuration file of the containerd that the kubelet uses.
	Config string `json:"config,omitempty"`
	// DefaultProgram is the base name of the program that the running runtime starts containers with, such as runc.
	// It is known on a node that has a card, under containerd and Docker.
	DefaultProgram string `json:"defaultProgram,omitempty" since:"2"`
}

// The settings of [Runtime.CDI].
const (
	CDIOn          = "on"
	CDIOff         = "off"
	CDIUnsupported = "unsupported"
)

// StepState is how a step stands on a node.
type StepState string

// The step states.
const (
	// StepOK needs no work.
	StepOK StepState = "ok"
	// StepNeeded needs work; only a survey reports it, or a runtime step that lacks consent.
	StepNeeded StepState = "needed"
	// StepChanged was applied or undone.
	StepChanged StepState = "changed"
	// StepKept differs from the recipe but is someone else's, so it was left as it is. It is no failure.
	StepKept StepState = "kept"
	// StepFailed could not be checked or applied.
	StepFailed StepState = "failed"
)

// StepResult is the outcome of one step.
type StepResult struct {
	Name    string    `json:"name"`
	State   StepState `json:"state"`
	Message string    `json:"message,omitempty"`
	// Runtime is part of the result of a [RuntimeStep].
	Runtime *RuntimeStatus `json:"runtime,omitempty" since:"2"`
}
