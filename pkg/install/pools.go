package install

import (
	corev1 "k8s.io/api/core/v1"
)

// Pool gives some nodes settings of their own, which are laid over those of the [Options]. A node is in one pool at most.
type Pool struct {
	// Name is what status and messages call the pool. It has the form of a DNS label.
	Name string
	// Selector picks the nodes by their labels. It does not widen the scope of the install.
	Selector string
	// Values sets install values. One that shapes an object which all nodes share is refused.
	Values map[string]string
	// Args and Resources are as in [Options], for workloads that run on each node.
	Args      map[string][]string
	Resources map[string]corev1.ResourceRequirements
}
