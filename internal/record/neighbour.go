package record

// Neighbour is what a survey learned of someone else's device plugin on a node. Only Rival raises the record's format: a release that
// ignored it would start a second plugin, while the next survey finds the rest again.
type Neighbour struct {
	// Name is its kind and name, such as: DaemonSet kube-system/rdma.
	Name string `json:"name" since:"1"`
	// Rival says that it serves one of the bundle's resources. Otherwise it was seen not to.
	Rival bool `json:"rival,omitempty" since:"2"`
	// Unsure says that it is taken for a rival only because there is nothing else for it to serve.
	Unsure bool `json:"unsure,omitempty" since:"1"`
	// Hidden says that only a survey can tell whether it still runs.
	Hidden bool `json:"hidden,omitempty" since:"1"`
}
