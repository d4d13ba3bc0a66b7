package probe

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
)

const (
	nvidiaVendor = "10de"
	nvmlName     = "libnvidia-ml.so"
)

// nvidia finds the state of the GPUs, the driver's files and the container toolkit. docs/nvidia.md lists its facts.
func nvidia(ctx context.Context, h *host.Host, cards []host.PCIFunction) (map[string]string, error) {
	functions, err := h.PCIFunctions(func(vendor string) bool { return vendor == nvidiaVendor })
	if err != nil {
		return nil, err
	}
	gpus := slices.DeleteFunc(slices.Clone(cards), func(card host.PCIFunction) bool { return card.Vendor != nvidiaVendor })
	bound := slices.DeleteFunc(slices.Clone(gpus), func(gpu host.PCIFunction) bool { return gpu.Driver != "nvidia" })
	passed := len(slices.DeleteFunc(slices.Clone(gpus), func(gpu host.PCIFunction) bool { return !isVFIO(gpu) }))
	facts := nvidiaDriver(h)
	facts["ready"], facts["units"] = strconv.Itoa(len(bound)), strconv.Itoa(len(bound))
	facts["passedThrough"], facts["unbound"] = strconv.Itoa(passed), strconv.Itoa(len(gpus)-len(bound)-passed)
	switch {
	case len(gpus) == 0: // The survey was for another vendor's cards too.
		return nil, nil
	case len(bound) == 0 && slices.ContainsFunc(gpus, func(gpu host.PCIFunction) bool { return gpu.Driver == "nouveau" }):
		facts["state"] = "nouveau"
	case len(bound) == 0 && passed > 0:
		facts["state"] = "passthrough"
	case len(bound) == 0:
		facts["state"] = "no-driver"
	case h.Exists("/sys/module/nvidia_vgpu_vfio") || slices.ContainsFunc(bound, func(gpu host.PCIFunction) bool {
		return len(h.Glob(gpu.Dir()+"/virtfn0"))+len(h.Glob(gpu.Dir()+"/mdev_supported_types")) > 0
	}):
		facts["state"] = "vgpu-host"
	case facts["library"] == "":
		facts["state"] = "no-library"
	case facts["libraryVersion"] != "" && facts["libraryVersion"] != facts["driverVersion"]:
		facts["state"] = "mismatch"
	case needsFabricManager(h, functions) && !runsFabricManager(ctx, h):
		facts["state"] = "no-fabric-manager"
	default:
		facts["state"] = "ready"
		facts["product"] = labelText(submatch(`(?m)^Model:(.*)`, h.Text("/proc/driver/nvidia/gpus/"+bound[0].Address+"/information")))
		if err := askNvidiaSMI(ctx, h, facts); err != nil {
			facts["smiError"] = strings.ReplaceAll(strings.Join(strings.Fields(err.Error()), " "), ",", ";")
		}
	}
	if ctk, err := h.LookPath("nvidia-ctk"); err == nil {
		out, _ := h.Output(ctx, ctk, "--version") // A version that it does not tell is unknown.
		facts["ctk"], facts["toolkitVersion"] = ctk, submatch(`version (\d[\w.-]*)`, out)
		// Before 1.18, a hook that nvidia-ctk does not know fails the container.
		facts["hooks"] = strconv.FormatBool(submatch(`^(1\.1?[0-7]\.|1\.[89]\.)`, facts["toolkitVersion"]) == "")
	}
	_, noHook := h.LookPath("nvidia-container-runtime-hook")
	facts["fullToolkit"] = strconv.FormatBool(noHook == nil)

	named := map[string]string{}
	for name, value := range facts {
		if value != "" && value != "0" {
			named["nvidia."+name] = value
		}
	}
	return named, nil
}

// isVFIO also knows the variants of vfio-pci, such as Grace's.
func isVFIO(f host.PCIFunction) bool { return strings.Contains(f.Driver, "vfio") }

// nvidiaDriver describes the driver on the host, or else the one in the GPU Operator's driver container.
func nvidiaDriver(h *host.Host) map[string]string {
	facts := map[string]string{}
	for _, root := range []string{"/", "/run/nvidia/driver"} {
		tree := within(h, root)
		// The device plugin looks in the same folders.
		found := slices.Concat(tree.Glob("/usr/lib64/"+nvmlName+".1"), tree.Glob("/usr/lib/*64-linux-gnu/"+nvmlName+".1"),
			tree.Glob("/lib64/"+nvmlName+".1"), tree.Glob("/lib/*64-linux-gnu/"+nvmlName+".1"),
			tree.Glob("/usr/lib/*64-linux-gnu/nvidia/current/"+nvmlName+".1"))
		if i := slices.IndexFunc(found, tree.Exists); i >= 0 {
			file, _ := tree.Resolve(found[i]) // It exists.
			facts["root"], facts["library"] = root, path.Join(root, found[i])
			facts["libraryVersion"] = submatch(`\.so\.(\d+\.[\d.]+)$`, file)
			facts["uvm"] = strconv.FormatBool(tree.Exists("/dev/nvidia-uvm"))
			break
		}
	}
	loaded := cmp.Or(h.Text("/sys/module/nvidia/version"), h.Text("/proc/driver/nvidia/version"))
	facts["driverVersion"] = cmp.Or(submatch(`(\d{3,}\.[\d.]+)`, loaded), facts["libraryVersion"])
	numbers := strings.Split(facts["driverVersion"]+"..", ".")
	facts["driverMajor"], facts["driverMinor"], facts["driverRevision"] = numbers[0], numbers[1], numbers[2]
	return facts
}

// within returns a folder of the node as a root of its own.
func within(h *host.Host, root string) *host.Host {
	tree := *h
	if local, err := h.Local(root); err == nil {
		tree.Root = local
	}
	return &tree
}

// needsFabricManager looks for NVSwitches. Those of NVLink 5 are no PCI functions, and show only in their bridges' product data.
func needsFabricManager(h *host.Host, functions []host.PCIFunction) bool {
	isSwitch := func(f host.PCIFunction) bool {
		// NVIDIA's old chipsets have bridges of the same class.
		return strings.HasPrefix(f.Class, "0680") && !isVFIO(f) &&
			(strings.HasPrefix(f.Driver, "nvidia") || slices.Contains([]string{"1af1", "22a3"}, f.Device))
	}
	isBridge := func(vpd string) bool { return strings.Contains(h.Text(vpd), "SW_MNG") }
	return slices.ContainsFunc(functions, isSwitch) || len(h.Glob("/proc/driver/nvidia-nvswitch/devices/*")) > 0 ||
		slices.ContainsFunc(h.Glob("/sys/class/infiniband/*/device/vpd"), isBridge)
}

// runsFabricManager also finds one that runs in a container. The kernel cuts a program's name at 15 bytes.
func runsFabricManager(ctx context.Context, h *host.Host) bool {
	if slices.ContainsFunc(h.Glob("/proc/[0-9]*/comm"), func(file string) bool { return h.Text(file) == "nv-fabricmanage" }) {
		return true
	}
	_, err := h.Output(ctx, "systemctl", "is-active", "--quiet", "nvidia-fabricmanager")
	return err == nil
}

// askNvidiaSMI adds what only the driver's tool tells: the memory, and how MIG has divided the GPUs.
func askNvidiaSMI(ctx context.Context, h *host.Host, facts map[string]string) error {
	tree := within(h, facts["root"])
	out, err := tree.Output(ctx, "nvidia-smi", "--query-gpu=name,memory.total,mig.mode.current", "--format=csv,noheader,nounits")
	if err != nil {
		return err
	}
	rows := regexp.MustCompile(`(?m)^(.+), *(.+), *(.+)$`).FindAllStringSubmatch(out, -1)
	if len(rows) > 0 {
		// A GPU that shares the system's memory reports none.
		facts["product"], facts["memory"] = labelText(rows[0][1]), submatch(`^(\d+)$`, rows[0][2])
	}
	if slices.ContainsFunc(rows, func(row []string) bool { return row[1] != rows[0][1] }) {
		// A pod that selects the node by one model could get a GPU of another.
		facts["product"], facts["memory"], facts["modelsDiffer"] = "", "", "true"
	}
	divided := len(slices.DeleteFunc(slices.Clone(rows), func(row []string) bool { return row[3] != "Enabled" }))
	if divided == 0 {
		return nil
	}
	facts["migGPUs"] = strconv.Itoa(divided)
	if out, err = tree.Output(ctx, "nvidia-smi", "-L"); err != nil {
		return err
	}
	profiles, units := map[string]bool{}, len(rows)-divided
	for _, device := range regexp.MustCompile(`(?m)^\s+MIG (\S+)`).FindAllStringSubmatch(out, -1) {
		profiles[device[1]] = true
		units++
	}
	facts["units"], facts["migProfiles"] = strconv.Itoa(units), strings.Join(slices.Sorted(maps.Keys(profiles)), ",")
	// Without the UUIDs, nodes that are divided alike can share a DaemonSet.
	facts["migLayout"] = fmt.Sprintf("%.4x", sha256.Sum256([]byte(regexp.MustCompile(`\(UUID.*`).ReplaceAllString(out, ""))))
	facts["migUniform"] = strconv.FormatBool(divided == len(rows) && len(profiles) == 1)
	return nil
}

// labelText spells a product's name as NVIDIA's own labels do: NVIDIA-A100-SXM4-80GB.
func labelText(name string) string {
	return strings.Join(strings.Fields(regexp.MustCompile(`[^\w. -]`).ReplaceAllString(name, "")), "-")
}

// submatch returns the first group of a pattern's first match, or "".
func submatch(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
