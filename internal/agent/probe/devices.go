package probe

import (
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

// Devices returns, by the named probe, the device nodes that a container needs for each usable device.
func Devices(name string, h *host.Host) ([][]string, error) {
	if name == "amd" {
		return amdDevices(h)
	}
	return nil, fmt.Errorf("the probe %q cannot list device nodes: leave probe out of the recipe's cdi step", name)
}
