package recipe

// HostPackages installs system packages on a node.
type HostPackages struct {
	// Names lists the packages that the node must end up with.
	Names Strings `json:"names"`
}
