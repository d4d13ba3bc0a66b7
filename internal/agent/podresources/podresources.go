// Package podresources asks a kubelet for its healthy devices. The Node's status has the same count,
// but only after a delay that depends on the kubelet's settings.
package podresources

import (
	"context"
	"fmt"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/rpc"
)

// Socket is where the service listens, below the kubelet's root folder.
const Socket = "pod-resources/kubelet.sock"

// Allocatable counts the healthy devices of each resource, whether in use or not.
func Allocatable(ctx context.Context, socket string) (map[string]int64, error) {
	response, err := rpc.Call(ctx, socket, "v1.PodResourcesLister/GetAllocatableResources")
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet for its devices: %w", err)
	}
	return count(response)
}

// count reads an AllocatableResourcesResponse. A device is listed once for each NUMA node that it is close to.
func count(response rpc.Message) (map[string]int64, error) {
	const devicesField, nameField, idsField = 1, 1, 2
	type device struct{ resource, id string }
	seen, counts := map[device]bool{}, map[string]int64{}
	for _, encoded := range response.Bytes[devicesField] {
		group, err := rpc.Parse(encoded)
		if err != nil || len(group.Bytes[nameField]) != 1 {
			return nil, fmt.Errorf("reading the kubelet's devices: %w", rpc.ErrDamaged)
		}
		for _, id := range group.Bytes[idsField] {
			if d := (device{group.Text(nameField), string(id)}); !seen[d] {
				seen[d] = true
				counts[d.resource]++
			}
		}
	}
	return counts, nil
}
