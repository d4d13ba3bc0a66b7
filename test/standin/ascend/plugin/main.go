//go:build linux

// Command plugin stands in for Huawei's ascend-device-plugin.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-accel/kubectl-accel/test/standin/ascend/program"
	"github.com/kubectl-accel/kubectl-accel/test/standin/deviceplugin"
)

// scanTime stands for the driver's scan of the chips. It is long enough for a lab's kubelet to report the gap between two plugins.
const scanTime = 1500 * time.Millisecond

func main() {
	program.Main("device-plugin", "/var/log/mindx-dl/devicePlugin/devicePlugin.log", run)
}

func run(ctx context.Context, p *program.Program) error {
	mode := addFlags(p)
	if err := p.Start(); err != nil {
		return err
	}
	driver, err := p.AwaitDriver(ctx)
	if err != nil {
		return err
	}
	if p.Release.From(7, 2) || driver.Chip == "A3" {
		log.Print("[WARN] the optional switch library liblingqu-dcmi.so is absent: cannot found valid driver lib")
	}
	resource, err := mode.resource(driver.Chip, p.Release)
	if err != nil {
		return err
	}
	if err := checkPod(); err != nil {
		return err
	}
	allocate := func(ids []string) (deviceplugin.Grant, error) {
		return mode.allocate(ctx, "huawei.com/"+resource, ids, len(program.ChipIDs()))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return publish(ctx, driver.Chip) })
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(scanTime):
		}
		return deviceplugin.Plugin{Resource: "huawei.com/" + resource, Devices: devices, Allocate: allocate}.Serve(ctx)
	})
	return group.Wait()
}

// mode holds the flags that decide what is advertised.
type mode struct {
	volcano, preset, mixed bool
	shares                 *int
}

func addFlags(p *program.Program) *mode {
	m := &mode{shares: p.Int("shareDevCount", 1, 1, 100)}
	p.Flags.BoolVar(&m.volcano, "volcanoType", false, "")
	p.Flags.BoolVar(&m.preset, "presetVirtualDevice", true, "")
	p.Flags.BoolVar(&m.mixed, "use310PMixedInsert", false, "")
	p.Int("listWatchPeriod", 5, 3, 1800)
	p.Int("hotReset", -1, -1, 2)
	p.Int("linkdownTimeout", 30, 1, 30)
	for _, name := range []string{"autoStowing", "enableSlowNode", "dealWatchHandler", "checkCachedPods", "fdFlag"} {
		p.Flags.Bool(name, false, "")
	}
	p.Flags.String("edgeLogFile", "", "")
	if p.Release.From(7, 0) {
		p.Flags.Int("thirdPartyScanDelay", 300, "")
	}
	if p.Release.From(26, 0) {
		p.Flags.String("softShareDevConfigDir", "", "")
		p.Flags.Bool("useSingleDieMode", false, "")
	}
	if !p.Release.From(26, 1) {
		p.Flags.Bool("useAscendDocker", true, "")
	}
	return m
}

func (m *mode) resource(chip string, release program.Release) (string, error) {
	switch {
	case !m.preset && (!m.volcano || *m.shares > 1 || !slices.Contains([]string{"310P", "910B", "A3"}, chip)):
		return "", errors.New("presetVirtualDevice=false needs volcanoType, no sharing, and a 310P, 910B or A3")
	case m.mixed && (m.volcano || *m.shares > 1):
		return "", errors.New("use310PMixedInsert excludes volcanoType and sharing")
	case !m.preset:
		return "npu-core", nil
	case chip == "310P" && m.mixed:
		return "Ascend310P-IPro", nil
	case chip == "910B", chip == "A3":
		return "Ascend910", nil
	case chip == "A5" && !release.From(26, 0):
		return "", errors.New("unsupported chip type")
	case chip == "A5":
		return "npu", nil
	}
	return "Ascend" + chip, nil
}

// checkPod looks for what the image and the manifest must provide.
func checkPod() error {
	for _, name := range []string{"NODE_NAME", "HOST_IP"} {
		if os.Getenv(name) == "" {
			return fmt.Errorf("%s is not set", name)
		}
	}
	for _, path := range []string{
		"/usr/local/faultCode.json",
		"/var/run/secrets/kubernetes.io/serviceaccount/token",
		"/var/lib/kubelet/device-plugins/kubelet.sock",
		"/var/lib/kubelet/pod-resources/kubelet.sock",
	} {
		if err := program.RootOwned(path, 0); err != nil {
			return err
		}
	}
	return program.NoSymlink("/var/lib/kubelet/device-plugins/kubelet.sock")
}

const idPrefix = "Ascend-"

func devices() []deviceplugin.Device {
	var list []deviceplugin.Device
	for _, id := range program.ChipIDs() {
		list = append(list, deviceplugin.Device{ID: idPrefix + id})
	}
	return list
}

// allocate leaves the devices to ascend-docker-runtime if that started the plugin's own container.
//
// In Volcano mode it goes by Volcano's choice of chips and not by the kubelet's, unless the pod takes them all.
func (m *mode) allocate(ctx context.Context, resource string, ids []string, chips int) (_ deviceplugin.Grant, err error) {
	if m.volcano && len(ids) < chips {
		if ids, err = chosenByVolcano(ctx, resource, len(ids)); err != nil {
			return deviceplugin.Grant{}, err
		}
	}
	nodes := []string{"/dev/davinci_manager"}
	var numbers []string
	for _, id := range ids {
		number := strings.TrimPrefix(id, idPrefix)
		numbers, nodes = append(numbers, number), append(nodes, "/dev/davinci"+number)
	}
	if os.Getenv("ASCEND_DOCKER_RUNTIME") == "True" {
		return deviceplugin.Grant{Env: map[string]string{"ASCEND_VISIBLE_DEVICES": strings.Join(numbers, ",")}}, nil
	}
	return deviceplugin.Grant{DeviceNodes: nodes}, nil
}
