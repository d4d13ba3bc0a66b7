package recipe

// HostCDI is a Container Device Interface spec that a vendor's program generates on the node.
type HostCDI struct {
	// Path is the spec file.
	Path string `json:"path"`
}
