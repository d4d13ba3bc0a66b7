package recipe

// Device is a kind of card.
type Device struct {
	// Name appears in reports and as the fact device.name.
	Name string `json:"name" scope:"fixed"`
	// PCI identifies the card.
	PCI PCI `json:"pci" scope:"fixed"`
	// Fallback makes the device count only on a node that has no other device.
	Fallback bool `json:"fallback,omitempty"`
	// Labels are set on each node that has the card.
	Labels map[string]string `json:"labels,omitempty" scope:"node"`
	// Resource is what the device plugin advertises: a name, a list or a
	// prefix*. An install waits until some of it is allocatable.
	Resource Strings `json:"resource,omitempty" scope:"fixed"`
	// Units is how many units a whole node advertises, such as ${amd.units}.
	// A node with fewer is reported as short. The default is the number of cards.
	Units string `json:"units,omitempty" scope:"node"`
	// Replicas is how many times the device plugin advertises each unit, such as ${timeSlicing}. Less than 1 counts as 1.
	Replicas string `json:"replicas,omitempty" scope:"node" since:"2"`
	// Nodes lists patterns of device nodes, such as /dev/x1-[0-9]*. The pod of doctor --smoke must get one for each.
	Nodes Strings `json:"nodes,omitempty" scope:"fixed" since:"1"`
}

// PCI matches PCI functions. Parsing turns every id into lower-case hex digits with no 0x.
type PCI struct {
	// Vendor is the vendor id.
	Vendor string `json:"vendor"`
	// Device lists device ids; empty matches any.
	Device Strings `json:"device,omitempty"`
	// Except lists device ids that never match.
	Except Strings `json:"except,omitempty"`
	// Class lists class prefixes; empty matches any.
	Class Strings `json:"class,omitempty"`
	// Subsystem lists vendor:device pairs; empty matches any.
	Subsystem Strings `json:"subsystem,omitempty"`
	// Physical leaves out the virtual functions that a card has on the node. One that was passed to a virtual machine counts there.
	Physical bool `json:"physical,omitempty" since:"2"`
}

// LabelRule sets node labels from facts. Where rules set one key, the last wins.
type LabelRule struct {
	// When selects the nodes.
	When Condition `json:"when,omitempty"`
	// Set holds the labels. One whose value comes out empty is left out.
	Set map[string]string `json:"set"`
	// AllNodes extends the rule to nodes that have none of the bundle's devices.
	AllNodes bool `json:"allNodes,omitempty"`
	// Shared marks labels that the vendor's own programs also write: they are set when absent, and another value is accepted without a
	// warning.
	Shared bool `json:"shared,omitempty"`
}

// Check is a judgement on a node's facts.
type Check struct {
	// Scope is node, the default, or cluster. A check of the cluster is made once, before anything else, and sees no node facts.
	Scope WorkloadScope `json:"scope,omitempty" scope:"literal" since:"2"`
	// When selects the nodes.
	When Condition `json:"when" scope:"node"`
	// Action is note, skip or stop.
	Action Action `json:"action" scope:"node"`
	// Reason is a CamelCase word for scripts, such as NoDriver.
	Reason string `json:"reason" scope:"node"`
	// Message gives the cause and the next step.
	Message string `json:"message" scope:"node"`
	// CuredBy names runtime steps that fix what the check finds. Where one of them applies, the check lets that step run. At worst, the
	// check skips the node until the step has run.
	CuredBy Strings `json:"curedBy,omitempty" scope:"literal" since:"2"`
}

// Action is what follows when a [Check] holds.
type Action string

// The actions.
const (
	// ActionNote reports the message and goes on.
	ActionNote Action = "note"
	// ActionSkip labels the node, but neither prepares it nor places workloads on it.
	ActionSkip Action = "skip"
	// ActionStop ends the install before anything changes.
	ActionStop Action = "stop"
)

// Skip leaves a host step or a workload off the nodes where it holds, and says why.
type Skip struct {
	// When selects the nodes.
	When Condition `json:"when"`
	// Message gives the cause and the next step.
	Message string `json:"message"`
}

// ClusterFact sets cluster.<name> to true or false. It has either API or Deployment.
type ClusterFact struct {
	// Name is the last part of the variable's name.
	Name string `json:"name" scope:"fixed"`
	// When says for which values the fact is needed. Otherwise the cluster is not asked, and the fact is not known.
	When Condition `json:"when,omitempty" scope:"install" since:"2"`
	// API is true when the cluster's API has this kind.
	API *APIKind `json:"api,omitempty" scope:"fixed"`
	// Deployment is true when such a Deployment exists.
	Deployment *DeploymentMatch `json:"deployment,omitempty" scope:"fixed"`
}

// APIKind names a kind of Kubernetes object.
type APIKind struct {
	// APIVersion is the group and version.
	APIVersion string `json:"apiVersion"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
}

// DeploymentMatch finds a Deployment that the bundle has not made. With no name it looks at all of the cluster's.
type DeploymentMatch struct {
	// Namespace holds the Deployment.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name,omitempty"`
	// Contains, if given, lists texts of which one must occur in an image, command or argument.
	Contains Strings `json:"contains,omitempty"`
	// Lacks lists texts of which none may occur there.
	Lacks Strings `json:"lacks,omitempty" since:"2"`
}

// Diagnosis explains a known failure.
type Diagnosis struct {
	// Name is a CamelCase word for scripts.
	Name string `json:"name" scope:"fixed"`
	// Log lists texts of which one must occur in the log of one of the bundle's pods.
	Log Strings `json:"log" scope:"literal"`
	// Cause says what went wrong.
	Cause string `json:"cause" scope:"fixed"`
	// Cure says what to do.
	Cure string `json:"cure" scope:"fixed"`
	// WhileReady says that the program continues to work after this failure, so doctor looks for it in ready pods too, and warns.
	WhileReady bool `json:"whileReady,omitempty" since:"1"`
}
