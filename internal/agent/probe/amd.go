package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

const (
	amdVendor    = "1002"
	amdBoundDir  = "/sys/module/amdgpu/drivers/pci:amdgpu"
	amdKFDDevice = "/dev/kfd"
)

// amd counts the GPUs in each state: without a driver, passed through, bound to the driver, or ready to compute.
// It reads sysfs only, so it needs no ROCm. docs/amd.md lists its facts.
func amd(_ context.Context, h *host.Host, cards []host.PCIFunction) (map[string]string, error) {
	topology, err := amdTopology(h)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	modes, kinds := map[string]bool{}, map[string]bool{}
	targets := map[string][]string{}
	for _, card := range cards {
		if card.Vendor != amdVendor {
			continue
		}
		dir := path.Join(amdBoundDir, card.Address)
		unit := topology.unit(h, dir)
		kind := amdKind(h, card, unit.target)
		kinds[kind] = true
		switch {
		case card.Driver == "vfio-pci":
			counts["passedThrough"]++
			continue
		case card.Driver != "amdgpu":
			counts["unbound"]++
			continue
		case !unit.computes:
			counts["withoutCompute"]++
		default:
			counts["ready"]++
			targets[kind] = append(targets[kind], gfxName(unit.target))
		}
		// The device plugin advertises a bound GPU whether or not it can compute.
		counts["units"]++
		compute, memory := h.Text(dir+"/current_compute_partition"), h.Text(dir+"/current_memory_partition")
		if compute != "" && memory != "" {
			modes[strings.ToLower(compute+"_"+memory)] = true
		}
	}
	counts["units"] += len(topology.ready(h, amdPartitions(h)))

	facts := map[string]string{
		"amd.state": amdState(counts),
		"amd.type":  sole(slices.Collect(maps.Keys(kinds))),
		// On a node with both kinds, workloads are built for the discrete GPU.
		"amd.gfx":              cmp.Or(sole(targets["discrete"]), sole(targets["integrated"])),
		"amd.partitionModes":   strings.Join(slices.Sorted(maps.Keys(modes)), ","),
		"amd.partitionsDiffer": strconv.FormatBool(len(modes) > 1),
		"amd.rocmVersion":      rocmVersion(h.Text("/opt/rocm/.info/version")),
	}
	if counts["units"] > 0 {
		facts["amd.driverVersion"] = cmp.Or(h.Text("/sys/module/amdgpu/version"), "in-tree")
	}
	for name, n := range counts {
		facts["amd."+name] = strconv.Itoa(n)
	}
	maps.DeleteFunc(facts, func(_, value string) bool { return value == "" || value == "0" })
	return facts, nil
}

// amdDevices lists the device nodes of each GPU and partition that can compute.
func amdDevices(h *host.Host) ([][]string, error) {
	topology, err := amdTopology(h)
	if err != nil {
		return nil, err
	}
	var devices [][]string
	for _, unit := range topology.ready(h, append(h.Glob(amdBoundDir+"/*:*"), amdPartitions(h)...)) {
		devices = append(devices, append(unit.nodes, amdKFDDevice))
	}
	return devices, nil
}

// amdState returns the state of the GPU that is closest to being usable.
func amdState(counts map[string]int) string {
	switch {
	case counts["ready"] > 0:
		return "ready"
	case counts["withoutCompute"] > 0:
		return "no-compute"
	case counts["passedThrough"] > 0:
		return "passthrough"
	}
	return "no-driver"
}

// sole returns the one value that all have, "mixed" if they differ, and "" if there is none.
func sole(values []string) string {
	if len(slices.Compact(values)) > 1 {
		return "mixed"
	}
	return cmp.Or(values...)
}

// amdKind tells integrated GPUs from discrete ones by tables, since both have the same PCI class. The driver
// hides board_info on APUs, but old kernels lack it everywhere, so only its presence is proof.
func amdKind(h *host.Host, card host.PCIFunction, target uint64) string {
	apuTargets := []uint64{90002, 90012, 100103, 100303, 100305, 100306, 110003, 110500, 110501, 110502}
	apuDevices := []string{"1114", "150e", "1586", "15bf", "15d8", "15dd", "1636", "1638", "164e", "1681", "1900", "74a0"}
	if !h.Exists(card.Dir()+"/board_info") && (slices.Contains(apuTargets, target) || slices.Contains(apuDevices, card.Device)) {
		return "integrated"
	}
	return "discrete"
}

// gfxName writes 90010 as gfx90a. Old kernels report no target.
func gfxName(target uint64) string {
	if target == 0 {
		return ""
	}
	return fmt.Sprintf("gfx%d%x%x", target/10000, target/100%100, target%100)
}

// rocmVersion returns the version in ROCm's version file, in a form that fits a label, or "".
func rocmVersion(text string) string {
	pattern := regexp.MustCompile(`^\x{feff}?v?(\d{1,4}\.\d{1,4}\.\d{1,8}(?:-[0-9A-Za-z.-]{0,30}[0-9A-Za-z])?)(?:\+\S*)?$`)
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// amdPartitions lists the driver's partition slots, used or not. A card itself is its first partition.
func amdPartitions(h *host.Host) []string { return h.Glob("/sys/devices/platform/amdgpu_xcp_*") }

// kfdTopology holds the gfx_target_version of each render node that can compute, by the node's name.
type kfdTopology map[string]uint64

func amdTopology(h *host.Host) (kfdTopology, error) {
	topology := kfdTopology{}
	if !h.Exists(amdKFDDevice) {
		return topology, nil
	}
	for _, file := range h.Glob("/sys/class/kfd/kfd/topology/nodes/*/properties") {
		data, err := h.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			// The kernel refuses a reader that may not open the render node. That is no sign of a missing GPU.
			return nil, fmt.Errorf("reading the GPUs' topology, which needs a privileged pod: %w", err)
		}
		properties := map[string]uint64{}
		for line := range strings.Lines(string(data)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			properties[key], _ = strconv.ParseUint(value, 10, 32) // The wider values are of no interest here.
		}
		if properties["simd_count"] > 0 {
			topology[fmt.Sprintf("renderD%d", properties["drm_render_minor"])] = properties["gfx_target_version"]
		}
	}
	return topology, nil
}

// amdUnit is a card or a partition.
type amdUnit struct {
	nodes    []string
	computes bool
	target   uint64
}

func (t kfdTopology) unit(h *host.Host, dir string) amdUnit {
	var unit amdUnit
	for _, entry := range append(h.Glob(dir+"/drm/card*"), h.Glob(dir+"/drm/renderD*")...) {
		unit.nodes = append(unit.nodes, "/dev/dri/"+path.Base(entry))
		if target, ok := t[path.Base(entry)]; ok {
			unit.computes, unit.target = true, target
		}
	}
	return unit
}

func (t kfdTopology) ready(h *host.Host, dirs []string) []amdUnit {
	var units []amdUnit
	for _, dir := range dirs {
		if unit := t.unit(h, dir); unit.computes {
			units = append(units, unit)
		}
	}
	return units
}
