// Package nodelabel names the node labels that steer the plugin, and says which ones a bundle must never own.
package nodelabel

import "strings"

// Prefix begins every label and annotation of ours.
const Prefix = "kubectl-accel.dev/"

// The labels that decide which of our pods a node runs.
const (
	// Skip set to true clears a node of our pods and leaves it alone.
	Skip = Prefix + "skip"
	// StoreBase places a forwarder of the cluster's store.
	StoreBase = Prefix + "store-base"
	// RunPrefix begins those that place a bundle's DaemonSets, and EvictPrefix those that keep an adopted one off.
	RunPrefix   = Prefix + "run."
	EvictPrefix = Prefix + "evict."
)

// Reserved reports whether a label steers placement, or is one by which a cluster
// decides to trust a node. A recipe cannot set it, and a node's record cannot claim it.
func Reserved(key string) bool {
	const restricted = "node-restriction.kubernetes.io"
	domain, _, qualified := strings.Cut(key, "/")
	switch key {
	case Skip, StoreBase, "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master":
		return true
	}
	return strings.HasPrefix(key, RunPrefix) || strings.HasPrefix(key, EvictPrefix) ||
		qualified && (domain == restricted || strings.HasSuffix(domain, "."+restricted))
}
