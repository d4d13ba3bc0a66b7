package recipe

// HostCDI is a Container Device Interface spec that a vendor's program
// generates on the node. The spec is checked against the node's devices before
// it is put in place, and made anew at boot and when those devices change.
type HostCDI struct {
	// Path is the spec file, such as /etc/cdi/amd.json.
	Path string `json:"path"`
	// Kind is the kind that the spec must have, such as amd.com/gpu.
	Kind string `json:"kind"`
	// Generate is the host command that writes a spec. The file's path is added as its last argument.
	Generate Strings `json:"generate"`
	// Validate is a host command that checks the generated file, whose path is added as its last argument.
	Validate Strings `json:"validate,omitempty"`
	// ValidOutput is text that Validate prints for a good spec, where its exit status does not tell.
	ValidOutput string `json:"validOutput,omitempty"`
	// Probe names the vendor probe that lists the devices which the spec must describe.
	// Without one, the spec's device nodes need only exist.
	Probe string `json:"probe,omitempty"`
	// Watch lists the paths whose change calls for a new spec, such as /dev/dri.
	Watch Strings `json:"watch,omitempty"`
}
