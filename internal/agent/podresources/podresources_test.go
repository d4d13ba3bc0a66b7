package podresources

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	api "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/rpc"
)

// kubelet is the service as gRPC's own library serves it.
type kubelet struct {
	api.UnimplementedPodResourcesListerServer
	answer *api.AllocatableResourcesResponse
}

func (k kubelet) GetAllocatableResources(context.Context, *api.AllocatableResourcesRequest) (*api.AllocatableResourcesResponse, error) {
	if k.answer == nil {
		return nil, errors.New("the feature is disabled")
	}
	return k.answer, nil
}

func (k kubelet) listen(t *testing.T) string {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	api.RegisterPodResourcesListerServer(server, k)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket
}

func busyNode() *api.AllocatableResourcesResponse {
	near := func(id int64) *api.TopologyInfo { return &api.TopologyInfo{Nodes: []*api.NUMANode{{ID: id}}} }
	return &api.AllocatableResourcesResponse{
		CpuIds: []int64{0, 1, 300},
		Memory: []*api.ContainerMemory{{MemoryType: "memory", Size: 1 << 40}},
		Devices: []*api.ContainerDevices{
			{ResourceName: "a.example/gpu", DeviceIds: []string{"0"}, Topology: near(0)},
			{ResourceName: "a.example/gpu", DeviceIds: []string{"0"}, Topology: near(1)},
			{ResourceName: "a.example/gpu", DeviceIds: []string{"1", "2"}},
			{ResourceName: "b.example/nic", DeviceIds: []string{"0"}},
		},
	}
}

func TestAllocatable(t *testing.T) {
	got, err := Allocatable(t.Context(), kubelet{answer: busyNode()}.listen(t))
	if want := map[string]int64{"a.example/gpu": 3, "b.example/nic": 1}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if got, err := Allocatable(t.Context(), kubelet{answer: &api.AllocatableResourcesResponse{}}.listen(t)); err != nil || len(got) > 0 {
		t.Errorf("with no device: got %v, %v", got, err)
	}
}

func TestNoAnswerIsNotZero(t *testing.T) {
	if _, err := Allocatable(t.Context(), kubelet{}.listen(t)); err == nil || !strings.Contains(err.Error(), "the feature is disabled") {
		t.Errorf("a refusal gave %v", err)
	}
	if _, err := Allocatable(t.Context(), filepath.Join(t.TempDir(), "none")); err == nil {
		t.Error("a missing socket gave no error")
	}
}

func TestDamagedAnswersNeverCountMore(t *testing.T) {
	whole, err := proto.Marshal(busyNode())
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		damaged := append([]byte(nil), whole[:1+random.IntN(len(whole))]...)
		damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
		message, _ := rpc.Parse(damaged)
		counts, err := count(message)
		var total int64
		for _, n := range counts {
			total += n
		}
		if listed := int64(5); err == nil && total > listed+1 {
			t.Fatalf("%x counts %d devices", damaged, total)
		}
	}
}
