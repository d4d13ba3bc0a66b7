// Package fleet reads and writes the Fleet file, which says all that a cluster should have.
package fleet

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/text/strictyaml"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// Limits on a Fleet file, and on the files that it names. The flags that name the same files have the same limits.
const (
	MaxSize    = 8 << 20
	MaxBundles = 16
	MaxKeySize = 64 << 10
	// MaxPatchSize is far above any real patch, and keeps a revision inside its Secret.
	MaxPatchSize   = 512 << 10
	maxObjectsSize = 4 << 20
	// maxEntries bounds a bundle's patches and its objects.
	maxEntries = 1000
)

// Kind is what the header of a Fleet file says.
const Kind = "Fleet"

func fileFormat() *strictyaml.Format {
	return &strictyaml.Format{
		Noun: "Fleet file", Start: "'kubectl accel export' writes one for what is installed",
		APIVersion: recipe.APIVersion, Kind: Kind, MaxSize: MaxSize,
		Shorthand: map[reflect.Type]string{reflect.TypeFor[Bundle](): "source"},
		Singles:   []reflect.Type{reflect.TypeFor[[]strictyaml.Raw](), reflect.TypeFor[[]Toleration]()},
	}
}

// Fleet is a whole file.
type Fleet struct {
	// APIVersion is kubectl-accel.dev/v1.
	APIVersion string `json:"apiVersion"`
	// Kind is Fleet.
	Kind string `json:"kind"`
	// Registry is a prefix: each bundle is copied to <registry>/<its name>, and the nodes pull it from there.
	Registry string `json:"registry,omitempty"`
	Pull
	// StoreNode is the node that runs the store, which holds the images of bundles that have no registry.
	StoreNode string `json:"storeNode,omitempty"`
	// StorePort is the port on which the store listens.
	StorePort int `json:"storePort,omitempty"`
	// StoreImage is an image that every node has, from which the store's pods start.
	StoreImage string `json:"storeImage,omitempty"`
	// Bundles are installed in this order.
	Bundles []Bundle `json:"bundles"`
}

// Pull says how nodes pull from a registry. A bundle's keys take the place of the file's.
type Pull struct {
	// NodeAddress is the HOST:PORT at which nodes reach the registry, if it differs from the address that you use.
	NodeAddress string `json:"registryNodeAddress,omitempty"`
	// PullSecret is the NAMESPACE/NAME of the pull secret to copy to each namespace that a bundle uses.
	PullSecret string `json:"registryPullSecret,omitempty"`
	// FromLogin creates the pull secret from the login of the user who first installs the bundle.
	FromLogin bool `json:"registryPullSecretFromLogin,omitempty"`
}

// Bundle is one bundle, with all of its settings.
type Bundle struct {
	// Source is a registry reference, a file, a folder, the name of a built-in recipe, or NAME@DIGEST for the installed bundle.
	Source string `json:"source"`
	// Inputs is the folder that holds the inputs of a built-in recipe.
	Inputs string `json:"inputs,omitempty"`
	// Repository is where this bundle is copied to, instead of <registry>/<its name>.
	Repository string `json:"repository,omitempty"`
	Pull
	// Key is the public key that must have signed the bundle: a file, or the PEM text itself.
	Key string `json:"key,omitempty"`
	// Selector limits the bundle to the nodes with these labels.
	Selector strictyaml.Setting `json:"selector,omitempty"`
	// Inventory limits the bundle to some nodes, and gives their roles. It is an ascend-deployer inventory file, or the lists master and
	// worker.
	Inventory *Inventory `json:"inventory,omitempty"`
	Settings
	// Tolerations are added to every pod of the bundle.
	Tolerations []Toleration `json:"tolerations,omitempty"`
	// Patches are kustomize patches. Each entry is a file, or one patch written inline.
	Patches []strictyaml.Raw `json:"patches,omitempty"`
	// Objects are your own Kubernetes objects, which are applied and pruned with the bundle. Each entry is a file, or one object.
	Objects []strictyaml.Raw `json:"objects,omitempty"`
	// Pools give groups of nodes their own settings.
	Pools []Pool `json:"pools,omitempty"`
}

// Settings are what a bundle and a pool can both set.
type Settings struct {
	// Values sets the recipe's values.
	Values map[string]strictyaml.Setting `json:"values,omitempty"`
	// Args holds more flags for a workload's program, by workload.
	Args map[string][]string `json:"args,omitempty"`
	// Resources holds requests and limits for a workload's program, by workload.
	Resources map[string]Resources `json:"resources,omitempty"`
}

// Pool is some of a bundle's nodes. Its settings are laid over the bundle's.
type Pool struct {
	// Name is what status and messages call the pool.
	Name string `json:"name"`
	// Selector picks the nodes by their labels. A node is in one pool at most.
	Selector strictyaml.Setting `json:"selector"`
	Settings
}

// Resources are those of a container.
type Resources struct {
	// Requests holds quantities, such as cpu: 500m.
	Requests map[corev1.ResourceName]string `json:"requests,omitempty"`
	// Limits holds quantities, such as memory: 2Gi.
	Limits map[corev1.ResourceName]string `json:"limits,omitempty"`
}

// Inventory lists hosts by their roles.
type Inventory struct {
	// Master lists nodes by name or address.
	Master []string `json:"master,omitempty"`
	// Worker lists nodes by name or address.
	Worker []string `json:"worker,omitempty"`

	path string
}

// UnmarshalText takes the path of an inventory file.
func (inv *Inventory) UnmarshalText(path []byte) error {
	inv.path = string(path)
	return nil
}
