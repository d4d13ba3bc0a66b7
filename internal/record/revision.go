package record

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-accel/kubectl-accel/internal/format"
	"github.com/kubectl-accel/kubectl-accel/pkg/bundle"
	"github.com/kubectl-accel/kubectl-accel/pkg/recipe"
)

// RevisionFormat is the newest version of a revision. Each is written in the lowest version that covers it.
const RevisionFormat = format.Newest

// Revision is one install of a bundle. It holds all that planning needs, so it
// can be planned again with the registry down, and nothing about single nodes.
type Revision struct {
	FormatVersion int `json:"formatVersion"`
	// Number counts from 1. Revision 0 is what --adopt found.
	Number int           `json:"number"`
	State  RevisionState `json:"state"`
	Time   time.Time     `json:"time"`
	// By says who made the revision. It is what the plugin was told, and no proof.
	By string `json:"by,omitempty" since:"1"`
	// RanThrough says of a partial revision that its rollout held no node back, and broke none that was serving.
	RanThrough bool `json:"ranThrough,omitempty" since:"1"`
	// Removing says that an uninstall has begun. An install that comes to its end clears it.
	Removing bool `json:"removing,omitempty" since:"1"`
	// RollbackTo is the revision that this one returned to, if it is a rollback.
	RollbackTo *int `json:"rollbackTo,omitempty"`

	Content  Content  `json:"content"`
	Settings Settings `json:"settings"`
	// Cluster holds the facts about the cluster that its defaults went by. A revision may lack them.
	Cluster recipe.Vars `json:"cluster,omitempty" since:"1"`
	// Objects lists what the revision applied, apart from the DaemonSets that are placed.
	Objects []ObjectRef `json:"objects,omitempty"`
	// Copies lists the copies among the objects. Pods read any other ConfigMap or Secret under its own name.
	Copies []Copy `json:"copies,omitempty" since:"2"`
	// Fenced says that the bundle has fenced DaemonSets, or keeps an empty one of another installer's to hold its name. Its only use is to
	// raise the format, so that a release which would remove the fences or delete that DaemonSet refuses the revision.
	Fenced bool `json:"fenced,omitempty" since:"2"`
	// Finished holds, by [ObjectRef.String], the hash of each Job or Pod that has run to a good end, and so need not exist.
	Finished map[string]string `json:"finished,omitempty" since:"1"`
	// Adopted holds, in revision 0, the other installer's DaemonSets as they were found.
	Adopted []appsv1.DaemonSet `json:"adopted,omitempty"`

	// Redacted is set in a revision that was read from its view. Such a one serves only for plans and reports.
	Redacted *Redaction `json:"-"`
}

// RevisionState is how far a revision got.
type RevisionState string

// The revision states.
const (
	// RevisionPending is being installed, or was interrupted.
	RevisionPending RevisionState = "pending"
	// RevisionDeployed reached every node in its scope.
	RevisionDeployed RevisionState = "deployed"
	// RevisionPartial reached some nodes and not others.
	RevisionPartial RevisionState = "partial"
	// RevisionFailed reached no node, or has a workload that failed.
	RevisionFailed RevisionState = "failed"
)

// Content is a bundle without its images.
type Content struct {
	Digest string        `json:"digest"`
	Lock   bundle.Lock   `json:"lock"`
	Recipe recipe.Recipe `json:"recipe"`
	// Manifests holds each workload's YAML.
	Manifests map[string]string `json:"manifests,omitempty"`
}

// Name is the bundle's name.
func (c *Content) Name() string { return c.Recipe.Name }

// Settings are the user's choices, which later runs reuse.
type Settings struct {
	Source Source `json:"source"`
	Scope  Scope  `json:"scope,omitzero"`
	// Key is the PEM public key that later bundles must be signed with.
	Key string `json:"key,omitempty"`
	// Unverified says that this bundle is from before Key, and was returned to by a rollback.
	Unverified bool `json:"unverified,omitempty"`
	// Values holds only what the user set.
	Values map[string]string `json:"values,omitempty"`
	// BuildValues holds what the user set for a bundle that the install itself built.
	BuildValues map[string]string `json:"buildValues,omitempty" since:"2"`
	Overrides   Overrides         `json:"overrides,omitzero"`
	// Pools are in the order of their names.
	Pools []Pool `json:"pools,omitempty" since:"2"`
}

// Source says where nodes get the images.
type Source struct {
	// Repository is what nodes pull from.
	Repository string `json:"repository,omitempty"`
	// PushRepository is the same repository as the plugin reaches it.
	PushRepository string `json:"pushRepository,omitempty"`
	// Mirrored says that the user named the repository, so that later bundles are copied there too.
	Mirrored bool `json:"mirrored,omitempty"`
	// InCluster says that the repository is the one that the plugin runs in the cluster.
	InCluster bool `json:"embedded,omitempty"`
	// Unindexed lists the images whose index a third-party copy left out, or the registry refused. Pods name their platform's digest.
	Unindexed []string `json:"unindexed,omitempty"`
	// Substitutes holds the digest that pods name in place of a platform's, where the registry refused Docker's image format.
	Substitutes map[string]string `json:"substitutes,omitempty" since:"2"`
	// OnARM64 lists, by [ObjectRef.String], the objects whose pods are held to arm64 for want of an index, although amd64 has their images.
	OnARM64 []string `json:"onARM64,omitempty" since:"2"`
	// PullSecret is the namespace/name of the Secret to copy.
	PullSecret string `json:"pullSecret,omitempty"`
	// FromLogin says that the pull secret was made from the local login.
	FromLogin bool `json:"fromLogin,omitempty"`
}

// NeedsLogin reports whether pods need a pull secret.
func (s Source) NeedsLogin() bool { return s.PullSecret != "" || s.FromLogin }

// Scope limits a revision to some nodes.
type Scope struct {
	Selector string `json:"selector,omitempty"`
	// Inventory limits it to the nodes whose record has this hash. The list
	// itself is kept on the nodes, so that a revision does not grow with them.
	Inventory string `json:"inventory,omitempty"`
}

// String words the scope as the user gave it.
func (s Scope) String() string {
	var parts []string
	if s.Selector != "" {
		parts = append(parts, "-l "+s.Selector)
	}
	if s.Inventory != "" {
		parts = append(parts, "an inventory")
	}
	if len(parts) == 0 {
		return "all nodes"
	}
	return strings.Join(parts, " and ")
}

// Overrides are the user's changes to the workloads.
type Overrides struct {
	// Args and Resources are for the first container of a workload's program, by workload.
	Args        map[string][]string                    `json:"args,omitempty"`
	Resources   map[string]corev1.ResourceRequirements `json:"resources,omitempty"`
	Tolerations []corev1.Toleration                    `json:"tolerations,omitempty"`
	Patches     []Patch                                `json:"patches,omitempty"`
}

// Patch is a kustomize patch: a strategic merge patch, or a list of JSON patch operations.
type Patch struct {
	// Origin names the patch in messages.
	Origin string          `json:"origin"`
	Target PatchTarget     `json:"target"`
	Body   json.RawMessage `json:"body"`
}

// PatchTarget selects objects as a kustomize target does: all but the selectors are anchored patterns.
type PatchTarget struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
}

// ObjectRef names an object that a revision applied.
type ObjectRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Workload   string `json:"workload,omitempty"`
	// Shared marks a DaemonSet that is applied once like any other object, and that no node label places.
	Shared bool `json:"shared,omitempty" since:"2"`
}

func (r ObjectRef) String() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}

// Same reports whether two references name one object.
func (r ObjectRef) Same(other ObjectRef) bool {
	return r.groupKind() == other.groupKind() && r.Namespace == other.Namespace && r.Name == other.Name
}

func (r ObjectRef) groupKind() string {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind().String()
}

// IsNamespace reports whether the object is a Namespace.
func (r ObjectRef) IsNamespace() bool { return r.groupKind() == "Namespace" }

// IsDaemonSet reports whether the object is a DaemonSet.
func (r ObjectRef) IsDaemonSet() bool { return r.groupKind() == "DaemonSet.apps" }

// IsSecret reports whether the object is a Secret.
func (r ObjectRef) IsSecret() bool { return r.groupKind() == "Secret" }

// IsDefinition reports whether the object is a CustomResourceDefinition.
func (r ObjectRef) IsDefinition() bool {
	return r.groupKind() == "CustomResourceDefinition.apiextensions.k8s.io"
}

// Withdrawn reports whether the revision hands the nodes back to the other installer's DaemonSets.
func (r *Revision) Withdrawn() bool { return r.RollbackTo != nil && *r.RollbackTo == 0 }

// Repeats reports whether r asks for just what other did.
func (r *Revision) Repeats(other *Revision) bool {
	return r.Content.Digest == other.Content.Digest && r.Withdrawn() == other.Withdrawn() && r.Content.Site() == other.Content.Site() &&
		bytes.Equal(r.effect(), other.effect())
}

// effect encodes the settings without what changes nothing in the cluster:
// the spelling of values, the names of the patches' files, and the order of their keys.
func (r *Revision) effect() []byte {
	s, normalize := r.Settings, r.Content.Recipe.Normalize
	s.Values, s.BuildValues, s.Pools = normalize(s.Values), normalize(s.BuildValues), slices.Clone(s.Pools)
	for i := range s.Pools {
		s.Pools[i].Values = normalize(s.Pools[i].Values)
	}
	s.Overrides.Patches = slices.Clone(s.Overrides.Patches)
	for i := range s.Overrides.Patches {
		patch := &s.Overrides.Patches[i]
		patch.Origin = ""
		if sorted, err := yaml.YAMLToJSON(patch.Body); err == nil {
			patch.Body = sorted
		}
	}
	data, _ := json.Marshal(s) // no field can fail to encode
	return data
}
