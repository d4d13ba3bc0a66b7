package recipe

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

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
	// ValidOutput is text that Validate prints for a good spec, for a command whose exit status does not show that.
	ValidOutput string `json:"validOutput,omitempty"`
	// Probe names the vendor probe that lists the devices which the spec must describe.
	// Without one, the spec's device nodes need only exist.
	Probe string `json:"probe,omitempty"`
	// Watch lists the paths whose change causes the spec to be written again, such as /dev/dri.
	Watch Strings `json:"watch,omitempty"`
}

// cdiProbes lists the probes that can list the devices of a spec.
func cdiProbes() []string { return []string{"amd"} }

func (c *HostCDI) validate() error {
	errs := []error{
		atKey("path", checkAbsolute(c.Path)),
		each("watch", c.Watch, func(watched *string) error { return checkAbsolute(*watched) }),
	}
	if ext := path.Ext(c.Path); ext != ".json" && ext != ".yaml" && !strings.HasSuffix(c.Path, "}") {
		errs = append(errs, atKey("path", fmt.Errorf("%q must end in .json or .yaml, or container runtimes ignore it", c.Path)))
	}
	if !strings.Contains(c.Kind, "/") && !strings.Contains(c.Kind, "${") {
		errs = append(errs, atKey("kind", fmt.Errorf("%q is not a CDI kind, such as example.com/x1", c.Kind)))
	}
	if len(c.Generate) == 0 || strings.Contains(c.Generate[0], " ") {
		errs = append(errs, atKey("generate", errors.New("write the command as a list of its program and arguments; no shell splits it")))
	}
	if c.ValidOutput != "" && len(c.Validate) == 0 {
		errs = append(errs, atKey("validOutput", errors.New("it needs a validate command that prints this text")))
	}
	if c.Probe != "" {
		errs = append(errs, atKey("probe", oneOf(c.Probe, cdiProbes()...)))
	}
	return errors.Join(errs...)
}
