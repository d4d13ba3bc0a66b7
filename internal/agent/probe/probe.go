// Package probe finds out what PCI ids cannot tell about a vendor's cards. Each vendor has one file.
package probe

import (
	"context"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// Func reads a node that has at least one of the task's cards, and changes
// nothing. It returns facts under the names that recipes use, such as
// amd.rocmVersion; commas separate the elements of a list.
//
// An error fails the survey and leaves the node unknown. A missing driver or
// tool is therefore a fact, not an error.
type Func func(ctx context.Context, h *host.Host, cards []host.PCIFunction) (map[string]string, error)

// Lookup returns the probe that a recipe names.
func Lookup(name string) (Func, error) {
	probes := map[string]Func{"amd": amd, "ascend": ascend, "nvidia": nvidia}
	if probe, ok := probes[name]; ok {
		return probe, nil
	}
	return nil, fmt.Errorf("the bundle's agent has no probe %q: correct the recipe, or build it with a newer release", name)
}

// Devices returns, by the named probe, the device nodes that a container needs for each usable device.
func Devices(name string, h *host.Host) ([][]string, error) {
	if name == "amd" {
		return amdDevices(h)
	}
	return nil, fmt.Errorf("the probe %q cannot list device nodes: leave probe out of the recipe's cdi step", name)
}
