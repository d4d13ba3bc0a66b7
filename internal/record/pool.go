package record

import (
	corev1 "k8s.io/api/core/v1"
)

// Pool gives the nodes that it selects settings of their own, which are laid over the revision's.
type Pool struct {
	Name      string                                 `json:"name" since:"2"`
	Selector  string                                 `json:"selector" since:"2"`
	Values    map[string]string                      `json:"values,omitempty" since:"2"`
	Args      map[string][]string                    `json:"args,omitempty" since:"2"`
	Resources map[string]corev1.ResourceRequirements `json:"resources,omitempty" since:"2"`
}
