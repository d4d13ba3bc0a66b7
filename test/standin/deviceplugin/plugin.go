// Package deviceplugin is the part that every stand-in device plugin shares:
// the kubelet's gRPC API. What a vendor's plugin finds and hands out is left to [Plugin].
package deviceplugin

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// pollInterval is how often the devices and the socket are looked at.
const pollInterval = 250 * time.Millisecond

// Device is one allocatable unit.
type Device struct {
	ID        string
	Unhealthy bool
}

// Grant is what a container gets for its devices.
type Grant struct {
	// DeviceNodes are host paths, which the container sees under the same names.
	DeviceNodes []string
	Env         map[string]string
	// CDIDevices are qualified names, such as vendor.com/class=0.
	CDIDevices []string
}

// Plugin advertises one resource.
type Plugin struct {
	// Resource is the name to advertise, such as example.com/x1.
	Resource string
	// Devices lists the devices. It is called repeatedly, and each change reaches the kubelet.
	Devices func() []Device
	// Allocate says what a container gets. If nil, it gets nothing.
	Allocate func(ids []string) (Grant, error)
	// Dir holds the kubelet's socket. The default is /var/lib/kubelet/device-plugins.
	Dir string
	// Socket is the plugin's own socket in Dir. The default is made from Resource.
	Socket string
}

// Serve registers with the kubelet and answers it until ctx ends. A kubelet
// that restarts deletes every plugin's socket; Serve then registers again.
func (p Plugin) Serve(ctx context.Context) error {
	if p.Dir == "" {
		p.Dir = api.DevicePluginPath
	}
	if p.Socket == "" {
		p.Socket = strings.ReplaceAll(p.Resource, "/", "_") + ".sock"
	}
	for ctx.Err() == nil {
		if err := p.session(ctx); err != nil {
			return fmt.Errorf("serving %s: %w", p.Resource, err)
		}
	}
	return nil
}

// session serves one socket, until it is deleted or ctx ends.
func (p Plugin) session(ctx context.Context) error {
	socket := filepath.Join(p.Dir, p.Socket)
	if err := os.Remove(socket); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	defer server.Stop()
	api.RegisterDevicePluginServer(server, &service{plugin: p})
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	for registered := false; ; {
		if !registered {
			if err := p.register(ctx); err != nil {
				log.Printf("registering %s: %v", p.Resource, err)
			} else {
				registered = true
				log.Printf("registered %s", p.Resource)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-time.After(pollInterval):
		}
		if _, err := os.Stat(socket); errors.Is(err, os.ErrNotExist) {
			return nil
		}
	}
}

func (p Plugin) register(ctx context.Context) error {
	kubelet := "unix://" + filepath.Join(p.Dir, filepath.Base(api.KubeletSocket))
	conn, err := grpc.NewClient(kubelet, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = api.NewRegistrationClient(conn).Register(ctx, &api.RegisterRequest{
		Version: api.Version, Endpoint: p.Socket, ResourceName: p.Resource,
	})
	return err
}

type service struct {
	api.UnimplementedDevicePluginServer
	plugin Plugin
}

func (*service) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (s *service) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	var sent []Device
	for first := true; ; first = false {
		if devices := s.plugin.Devices(); first || !slices.Equal(devices, sent) {
			if err := stream.Send(listing(devices)); err != nil {
				return err
			}
			sent = devices
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-time.After(pollInterval):
		}
	}
}

func listing(devices []Device) *api.ListAndWatchResponse {
	response := &api.ListAndWatchResponse{}
	for _, device := range devices {
		health := api.Healthy
		if device.Unhealthy {
			health = api.Unhealthy
		}
		response.Devices = append(response.Devices, &api.Device{ID: device.ID, Health: health})
	}
	return response
}

func (s *service) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	response := &api.AllocateResponse{}
	for _, container := range request.GetContainerRequests() {
		var grant Grant
		if s.plugin.Allocate != nil {
			var err error
			if grant, err = s.plugin.Allocate(container.GetDevicesIds()); err != nil {
				return nil, err
			}
		}
		answer := &api.ContainerAllocateResponse{Envs: grant.Env}
		for _, path := range grant.DeviceNodes {
			answer.Devices = append(answer.Devices, &api.DeviceSpec{HostPath: path, ContainerPath: path, Permissions: "rw"})
		}
		for _, name := range grant.CDIDevices {
			answer.CdiDevices = append(answer.CdiDevices, &api.CDIDevice{Name: name})
		}
		response.ContainerResponses = append(response.ContainerResponses, answer)
	}
	return response, nil
}
