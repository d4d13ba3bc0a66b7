// Package recipe defines the file that describes a bundle: its images, the
// devices it serves, how their hosts are prepared and the workloads that run
// on them.
//
// A recipe is declarative. Values and node facts act on it in two ways only:
// through a [Condition], and through ${name} substitution into parsed strings.
package recipe

// The header that every recipe carries.
const (
	APIVersion = "kubectl-accel.dev/v1"
	Kind       = "Bundle"
)

// Recipe is a parsed bundle.yaml.
type Recipe struct {
	// APIVersion is kubectl-accel.dev/v1.
	APIVersion string `json:"apiVersion" scope:"literal"`
	// Kind is Bundle.
	Kind string `json:"kind" scope:"literal"`
	// Name identifies the bundle in a cluster. It is a DNS label of at most 24 characters.
	Name string `json:"name" scope:"literal"`
	// Version is free text; it need not be a semantic version. A build value
	// called version replaces it, when that is set or detected.
	Version string `json:"version" scope:"literal"`
	// Description says in one line what the bundle installs.
	Description string `json:"description,omitempty" scope:"literal"`
	// Platforms lists the os/arch pairs to build for.
	Platforms []string `json:"platforms,omitempty" scope:"literal"`
	// Values are the settings that --set accepts.
	Values []Value `json:"values,omitempty" scope:"install"`
	// Downloads say where to download the inputs that the build does not find.
	Downloads []Download `json:"downloads,omitempty" scope:"platform"`
	// Images are assembled or copied into the bundle.
	Images []Image `json:"images,omitempty" scope:"platform"`
	// Devices are the cards that the bundle supports. A PCI function belongs to the first entry that matches.
	Devices []Device `json:"devices,omitempty" scope:"node"`
	// Probes names the vendor probes that the survey runs on nodes with a device: amd, ascend, nvidia.
	Probes []string `json:"probes,omitempty" scope:"literal"`
	// Cluster lists things to look for in the cluster before planning.
	Cluster []ClusterFact `json:"cluster,omitempty" scope:"fixed"`
	// Report names the facts to show for each node. The one called driver appears in status.
	Report map[string]string `json:"report,omitempty" scope:"node"`
	// Labels are node labels that depend on facts.
	Labels []LabelRule `json:"labels,omitempty" scope:"node"`
	// Checks are made on each node that has a card, in order.
	Checks []Check `json:"checks,omitempty" scope:"node"`
	// Host lists the steps that prepare a node, in order.
	Host []HostStep `json:"host,omitempty" scope:"node"`
	// Workloads are the Kubernetes objects to apply.
	Workloads []Workload `json:"workloads,omitempty" scope:"node"`
	// Diagnoses teach doctor to recognise known failures in the workloads' logs.
	Diagnoses []Diagnosis `json:"diagnoses,omitempty" scope:"fixed"`
	// SkipSmoke names the nodes on which an ordinary pod cannot get a device. There, doctor --smoke says why and runs no pod.
	SkipSmoke []Skip `json:"skipSmoke,omitempty" scope:"node" since:"1"`
	// Smoke says how doctor --smoke gets a device where an ordinary pod cannot. The first rule that holds is used.
	Smoke []SmokeRule `json:"smoke,omitempty" scope:"node" since:"1"`
	// Leftovers lists what the vendor's programs write into the cluster, so that uninstall can name it.
	Leftovers Leftovers `json:"leftovers,omitzero" scope:"fixed" since:"1"`
}

// Strings is a list that a recipe may also write as a single scalar.
type Strings []string
