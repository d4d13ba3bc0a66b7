// Package status says how each node and each object stands with each bundle: what the last run
// recorded, checked against what the cluster shows now. It never needs a registry.
package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-accel/kubectl-accel/internal/install/clusterstore"
	"github.com/kubectl-accel/kubectl-accel/internal/install/plan"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

// Degraded is the state of a node that still serves devices, but has lost something since it was Ready.
// It is worked out afresh each time, and never recorded.
const Degraded record.State = "Degraded"

// Report is the status of a cluster.
type Report struct {
	Bundles []Bundle `json:"bundles"`
	// Store is the registry inside the cluster, if there is one.
	Store *clusterstore.Status `json:"store,omitempty"`
	// Unchecked words what the user lacks the rights to look at.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Bundle is the status of one bundle. One that was only discovered has no revision.
type Bundle struct {
	Name          string               `json:"name"`
	Version       string               `json:"version,omitempty"`
	Digest        string               `json:"digest,omitempty"`
	Repository    string               `json:"repository,omitempty"`
	Revision      int                  `json:"revision,omitempty"`
	RevisionState record.RevisionState `json:"revisionState,omitempty"`
	// Scope is the nodes that a bare install reaches. It is nil if that is all of them.
	Scope *Scope `json:"scope,omitempty"`
	// Pools are those of the latest revision.
	Pools []Pool `json:"pools,omitempty"`
	// Healthy says that no node and no object needs attention.
	Healthy bool `json:"healthy"`
	// Advice words the ways out of an upgrade that failed.
	Advice string `json:"advice,omitempty"`
	// States counts the nodes in each state.
	States map[record.State]int `json:"states"`
	Nodes  []Node               `json:"nodes"`
	// ClusterOnly says that the bundle has nothing for single nodes.
	ClusterOnly bool `json:"clusterOnly,omitempty"`
	// Objects lists the workloads that are not placed on nodes, and any other object that is not as the bundle has it.
	Objects []Object `json:"objects,omitempty"`
}

// Scope is the part of the cluster that the last install was kept to.
type Scope struct {
	Selector  string `json:"selector,omitempty"`
	Inventory bool   `json:"inventory,omitempty"`

	words string
}

// String returns the scope as the user gave it.
func (s *Scope) String() string { return s.words }

// Serves reports whether any node is at work, as one is that an upgrade failed on and moved back.
// In a bundle with no nodes, any workload counts.
func (b *Bundle) Serves() bool {
	if b.ClusterOnly {
		return slices.ContainsFunc(b.Objects, func(o Object) bool { return o.ref.RunsPods() && (o.Sound() || o.State == Degraded) })
	}
	return slices.ContainsFunc(b.Nodes, func(n Node) bool {
		return n.State == record.Ready || n.State == Degraded || n.ready && Sum(n.Allocatable) > 0
	})
}

// UnsoundObjects counts the objects that need attention.
func (b *Bundle) UnsoundObjects() (count int) {
	for i := range b.Objects {
		if !b.Objects[i].Sound() {
			count++
		}
	}
	return count
}

// Attention words that so many things need attention.
func Attention(count int, thing string) string {
	if count == 1 {
		return "1 " + thing + " needs attention"
	}
	return fmt.Sprintf("%d %ss need attention", count, thing)
}

// Node is the status of one node with one bundle.
type Node struct {
	Name  string        `json:"name"`
	Cards []record.Card `json:"cards,omitempty"`
	// Pool names the pool that the node's labels put it in.
	Pool string `json:"pool,omitempty"`
	// Allocatable and InUse count devices by resource name.
	Allocatable map[string]int64 `json:"allocatable,omitempty"`
	InUse       map[string]int64 `json:"inUse,omitempty"`
	// Report holds the facts that the recipe shows, the driver's version among them.
	Report     map[string]string `json:"report,omitempty"`
	SurveyedAt time.Time         `json:"surveyedAt,omitzero"`
	Revision   int               `json:"revision,omitempty"`
	record.Outcome

	// ready says that the kubelet reports, so that the counts are not stale.
	ready bool
	// outside says that the remembered scope leaves it out.
	outside bool
}

// Sum adds up a node's counts of devices over all resource names.
func Sum(counts map[string]int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// Summary returns the state with its step and reason, such as "Failed at prepare (HostStep)".
func (n *Node) Summary() string { return summary(n.Outcome) }

func summary(o record.Outcome) string {
	words := string(o.State)
	if o.Step != "" {
		words += " at " + string(o.Step)
	}
	if o.Reason != "" && o.Reason != string(o.State) {
		words += " (" + o.Reason + ")"
	}
	return words
}

// OutOfScope reports whether a bare install leaves the node out.
func (n *Node) OutOfScope() bool { return n.outside }

// Unsound counts the nodes that need attention, each once however many bundles it fails.
func (r *Report) Unsound() int {
	names := map[string]bool{}
	for i := range r.Bundles {
		for j := range r.Bundles[i].Nodes {
			if node := &r.Bundles[i].Nodes[j]; !node.Sound() {
				names[node.Name] = true
			}
		}
	}
	return len(names)
}

// Sound reports whether the node is as the user asked, which includes being skipped for a stated reason.
func (n *Node) Sound() bool {
	return slices.Contains([]record.State{record.Ready, record.NoDevice, record.Skipped, record.Discovered}, n.State)
}

// Names lists the bundles that are installed, or that a survey has recorded on some node.
func (s *Snapshot) Names() []string {
	names := slices.Collect(maps.Keys(s.Histories))
	for _, node := range s.Nodes {
		for _, name := range record.BundlesOn(node) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// Report judges the named bundle, or with no name all of them.
func (s *Snapshot) Report(name string) (Report, error) {
	names := s.Names()
	if name != "" {
		if !slices.Contains(names, name) {
			return Report{}, fmt.Errorf("bundle %q is not installed; 'kubectl accel status' lists the installed bundles", name)
		}
		names = []string{name}
	}
	report := Report{Bundles: []Bundle{}, Store: s.Store}
	for _, name := range names {
		bundle, err := s.bundle(name)
		if err != nil {
			return Report{}, err
		}
		report.Bundles, report.Unchecked = append(report.Bundles, bundle), append(report.Unchecked, s.unchecked(&bundle)...)
	}
	return report, nil
}

func (s *Snapshot) bundle(name string) (Bundle, error) {
	bundle := Bundle{Name: name, States: map[record.State]int{}, Nodes: make([]Node, 0, len(s.Nodes))}
	j := judge{bundle: name, latest: s.Histories[name].Latest(), scope: labels.Everything()}
	if rev := j.latest; rev != nil {
		bundle.Version, bundle.Digest, bundle.Repository = rev.Content.Recipe.Version, rev.Content.Digest, rev.Settings.Source.Repository
		bundle.Revision, bundle.RevisionState = rev.Number, rev.State
		// An earlier revision may have left pods on a node.
		placed := func(node *corev1.Node) bool { return len(record.PlacementOf(name, node.Labels)) > 0 }
		bundle.ClusterOnly = rev.Content.ClusterOnly() && !slices.ContainsFunc(s.Nodes, placed)
		j.resources = rev.Content.Resources()
		if scope := rev.Settings.Scope; scope != (record.Scope{}) && !rev.Withdrawn() {
			bundle.Scope = &Scope{Selector: scope.Selector, Inventory: scope.Inventory != "", words: scope.String()}
		}
		var err error
		if j.scope, err = labels.Parse(rev.Settings.Scope.Selector); err != nil {
			return Bundle{}, fmt.Errorf("the node selector in revision %d of %s: %w", rev.Number, name, err)
		}
		if len(rev.Settings.Pools) > 0 && !rev.Withdrawn() {
			if j.pools, err = plan.RecordedPools(rev); err != nil {
				return Bundle{}, fmt.Errorf("revision %d of %s: %w", rev.Number, name, err)
			}
		}
	}
	j.failed = s.Histories[name].WaysOut() != ""
	bundle.Objects = s.Objects[name]
	bundle.Healthy = bundle.UnsoundObjects() == 0
	for _, node := range s.Nodes {
		if bundle.ClusterOnly {
			break
		}
		status := j.node(node, s.Pods[node.Name])
		bundle.Nodes = append(bundle.Nodes, status)
		bundle.States[status.State]++
		bundle.Healthy = bundle.Healthy && status.Sound()
	}
	if j.pools != nil {
		bundle.Pools = poolsOf(j.latest, bundle.Nodes)
	}
	if !bundle.Healthy {
		bundle.Advice = s.Histories[name].WaysOut()
	}
	return bundle, nil
}
