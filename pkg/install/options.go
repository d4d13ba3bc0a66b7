package install

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
)

// DefaultTimeout is the default of [RunOptions.Timeout].
const DefaultTimeout = 5 * time.Minute

// RunOptions say how a run treats the nodes. They are not remembered. The zero value works.
type RunOptions struct {
	// DryRun only plans, from the facts last recorded, and writes nothing.
	DryRun bool
	// After holds, for a dry run, the plans of the bundles that would be installed just before.
	// The run counts on the kinds that they define, and on their changes to objects that it shares with them.
	After []*Result
	// Timeout bounds each step on each node, and each wait for a workload. The default is [DefaultTimeout].
	Timeout time.Duration
	// MaxParallel is how many nodes are worked on at once, after the canaries.
	// The default is a tenth of them, and at least five.
	MaxParallel int
	// MaxFailures is how many nodes may fail before the rest are left alone. By
	// default the first failure of a serving node stops the run, while a node
	// that serves nothing yet does not hold up the others.
	MaxFailures *int
	// AllowRuntimeRestart lets the run change and restart container runtimes, one node at a time, where a recipe has such a step.
	// Without it, [Result.NeedRuntimeRestart] names the nodes, and a purge that would need it is refused.
	AllowRuntimeRestart bool
	// Confirm is shown the plan before a serving node is changed. By default the run goes ahead.
	// An install that must upgrade or move the store first shows it a plan with only that, and no nodes.
	Confirm func(context.Context, *Result) (bool, error)

	// named marks a run of [Client.Serve], which works only on the nodes that its caller names.
	named bool
}

func (o *RunOptions) timeout() time.Duration { return cmp.Or(o.Timeout, DefaultTimeout) }

// Options configures an install. The zero value repeats the choices of the last
// revision: all but RunOptions, Registry and the last four switches are remembered.
type Options struct {
	RunOptions

	// Registry is how the plugin reaches the bundle's registry and Repository.
	Registry bundle.RegistryOptions
	// Repository is where to mirror the bundle for the nodes to pull. The default
	// is the one last named, or else the bundle's own. HOST/PROJECT/, with a slash
	// at its end, stands for HOST/PROJECT/NAME, where NAME is the bundle's.
	Repository string
	// NodeAddress is the registry's host and port as nodes know it, where that differs.
	NodeAddress string
	// PullSecret is the namespace/name of a pull secret, which is copied to each
	// namespace that we use. An empty one drops the secret that is remembered.
	PullSecret *string
	// PullSecretFromLogin makes the pull secret from the local login, which may carry push rights.
	PullSecretFromLogin bool

	// Store configures the registry that is started inside the cluster if Repository has no default.
	Store StoreOptions

	// PublicKey is a PEM key that this bundle, and every later one, must be signed with.
	PublicKey []byte
	// DropKey forgets the remembered key.
	DropKey bool

	// Selector limits the run to the nodes with these labels.
	Selector *string
	// Inventory is an ascend-deployer inventory. It limits the run to its hosts, and gives their roles.
	Inventory *File
	// AllNodes forgets the remembered selector and inventory.
	AllNodes bool

	// Values sets the recipe's install values.
	Values map[string]string
	// BuildValues is not nil for a bundle that was built for this install, and holds what the user set for
	// that build. It is recorded, without the logins of URLs, and [Client.BuildValues] returns it for the next build.
	BuildValues map[string]string
	// ResetValues forgets the values that were set before.
	ResetValues bool

	// Args holds more flags for a workload's program, by workload.
	Args map[string][]string
	// Resources holds requests and limits for a workload's program, by workload.
	Resources map[string]corev1.ResourceRequirements
	// Tolerations are added to every pod of the bundle.
	Tolerations []corev1.Toleration
	// Patches are files of kustomize patches. They replace the remembered ones.
	Patches []File
	// ResetOverrides forgets the earlier Args, Resources, Tolerations and Patches.
	ResetOverrides bool

	// Pools replace the remembered ones, unless nil. ResetValues and ResetOverrides
	// also forget what the remembered pools set, so the two together drop them all.
	Pools []Pool

	// Objects are files of the site's own objects, which are applied, pruned and rolled back
	// with the bundle's. Their pods may use only its images. They replace the remembered ones, unless nil.
	Objects []File

	// Complete says that these options are all there is, as a Fleet file is: what they leave out is the default, not what
	// is remembered. Only the key stays, and a pull secret if PullSecret is nil.
	Complete bool

	// Adopt takes over from another installer's DaemonSets, which otherwise stop the install.
	Adopt bool
	// OverwriteLabels replaces node labels that someone set to another value.
	OverwriteLabels bool
	// Atomic undoes the install if a node or a workload fails.
	Atomic bool
}

// forgetIfComplete sets the switches that Complete stands for.
func (o *Options) forgetIfComplete() {
	if o.Complete {
		o.AllNodes, o.ResetValues, o.ResetOverrides = true, true, true
	}
}

// File is a text file of the user's.
type File struct {
	// Name is what messages call it.
	Name string
	Data []byte
}

// StoreOptions configures the store: the registry that an install starts inside
// a cluster when it knows of no other. The choices are remembered. The zero value works.
type StoreOptions struct {
	// Node keeps the store's data. The default is the worker with the largest disk.
	Node string
	// Port is taken on that node, and on every node's loopback. The default is [DefaultStorePort].
	Port int
	// Image is one that every node has, which the store's pods use as their root
	// file system. The default is each node's pause image.
	Image string
}

// DefaultStorePort is the default of [StoreOptions.Port].
const DefaultStorePort = clusterstore.DefaultPort
