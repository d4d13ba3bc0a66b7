package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/host"
	"github.com/kubectl-accel/kubectl-accel/internal/agent/host/hosttest"
)

func nvidiaFunction(bus int, device, class, driver string) hosttest.Files {
	dir := fmt.Sprintf("/sys/bus/pci/devices/0000:%02x:00.0/", bus)
	files := hosttest.Files{dir + "vendor": "0x10de", dir + "device": "0x" + device, dir + "class": "0x" + class}
	if driver != "" {
		files[dir+"driver"] = "-> ../../drivers/" + driver
	}
	return files
}

func TestNVIDIAFacts(t *testing.T) {
	const (
		lib, gpu = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.", "/sys/bus/pci/devices/0000:00:00.0/"
		query    = "nvidia-smi --query-gpu=name,memory.total,mig.mode.current --format=csv,noheader,nounits"
		h100     = "NVIDIA H100 80GB HBM3, 81559, "
		ctk      = "/usr/bin/nvidia-ctk"

		contained = "/run/nvidia/driver" + lib
	)
	type programs = map[string]string
	driver := hosttest.Files{"/sys/module/nvidia/version": "580.65.06\n", lib + "580.65.06": "", lib + "1": "-> libnvidia-ml.so.580.65.06"}
	with := func(more hosttest.Files) hosttest.Files { all := maps.Clone(driver); maps.Copy(all, more); return all }
	nvswitch := nvidiaFunction(9, "22a3", "068000", "nvidia-nvswitch")
	for name, c := range map[string]struct {
		drivers  string
		files    hosttest.Files
		programs programs
		want     string
	}{
		"ready": {"nvidia,nvidia", with(hosttest.Files{"/dev/nvidia-uvm": ""}), programs{query: h100 + "Disabled\n" + h100 + "Disabled\n"},
			"state=ready ready=2 units=2 product=NVIDIA-H100-80GB-HBM3 memory=81559 driverVersion=580.65.06 driverMajor=580 driverMinor=65 " +
				"driverRevision=06 root=/ library=" + lib + "1 uvm=true migLayout= modelsDiffer= migGPUs= smiError= ctk= fullToolkit=false"},
		"no driver":       {"", nil, nil, "state=no-driver unbound=1 driverVersion="},
		"nouveau":         {"nouveau,vfio-pci", nil, nil, "state=nouveau"},
		"passthrough":     {"vfio-pci,nvgrace_gpu_vfio_pci", driver, nil, "state=passthrough passedThrough=2"},
		"some usable":     {"nvidia,vfio-pci,nouveau", driver, nil, "state=ready units=1 passedThrough=1 unbound=1"},
		"vGPU by module":  {"nvidia", with(hosttest.Files{"/sys/module/nvidia_vgpu_vfio/": ""}), nil, "state=vgpu-host"},
		"vGPU by mdev":    {"nvidia", with(hosttest.Files{gpu + "mdev_supported_types/": ""}), nil, "state=vgpu-host"},
		"vGPU by SR-IOV":  {"nvidia", with(hosttest.Files{gpu + "virtfn0": "-> ../0000:00:00.4"}), nil, "state=vgpu-host"},
		"no library":      {"nvidia", hosttest.Files{lib + "1": "-> gone"}, nil, "state=no-library"},
		"awaits a reboot": {"nvidia", with(hosttest.Files{"/sys/module/nvidia/version": "570.1"}), nil, "state=mismatch driverVersion=570.1"},

		"NVSwitch":          {"nvidia", with(nvswitch), nil, "state=no-fabric-manager"},
		"NVLink 5":          {"nvidia", with(hosttest.Files{"/sys/class/infiniband/0/device/vpd": "SW_MNG"}), nil, "state=no-fabric-manager"},
		"switch for a VM":   {"nvidia", with(nvidiaFunction(9, "22a3", "068000", "vfio-pci")), nil, "state=ready"},
		"chipset's bridge":  {"nvidia", with(nvidiaFunction(9, "03ef", "068000", "forcedeth")), nil, "state=ready"},
		"manager as a unit": {"nvidia", with(nvswitch), programs{"systemctl is-active --quiet nvidia-fabricmanager": ""}, "state=ready"},
		"manager in a pod": {"nvidia", with(hosttest.Files{"/proc/driver/nvidia-nvswitch/devices/0/": "", "/proc/7/comm": "nv-fabricmanage\n"}),
			nil, "state=ready"},

		"no nvidia-smi": {"nvidia", with(hosttest.Files{"/proc/driver/nvidia/gpus/0000:00:00.0/information": "Model: \t\t Tesla T4\nIRQ: 1\n"}),
			nil, "state=ready product=Tesla-T4 memory= smiError=failed"},
		"two models": {"nvidia,nvidia", driver, programs{query: h100 + "Disabled\nTesla T4, 15360, [N/A]\n"},
			"ready=2 modelsDiffer=true product= memory="},
		"shared memory": {"nvidia", driver, programs{query: "NVIDIA GB10, [N/A], [N/A]\n"}, "product=NVIDIA-GB10 memory="},
		"driver container": {"nvidia", hosttest.Files{contained + "1": "-> " + lib + "550.54", contained + "550.54": ""},
			nil, "state=ready root=/run/nvidia/driver driverVersion=550.54 driverRevision= uvm=false"},
		"uniform MIG": {"nvidia", driver,
			programs{query: h100 + "Enabled\n", "nvidia-smi -L": "GPU 0: H100\n  MIG 3g.40gb  Device 0: (UUID: a)\n  MIG 3g.40gb  Device 1:\n"},
			"ready=1 units=2 migGPUs=1 migProfiles=3g.40gb migUniform=true migLayout=459ffaca"},
		"MIG on one GPU": {"nvidia,nvidia", driver,
			programs{query: h100 + "Enabled\n" + h100 + "Disabled\n", "nvidia-smi -L": "GPU 0: H100\n  MIG 7g.80gb  Device 0: ()\nGPU 1: H100\n"},
			"units=2 migGPUs=1 migUniform=false"},

		"old toolkit": {"nvidia", with(hosttest.Files{ctk: "#!", "/usr/bin/nvidia-container-runtime-hook": "#!"}),
			programs{ctk + " --version": "NVIDIA Container Toolkit CLI version 1.17.8\ncommit: f"},
			"toolkitVersion=1.17.8 hooks=false fullToolkit=true"},
		"new toolkit": {"nvidia", with(hosttest.Files{ctk: "#!"}), programs{ctk + " --version": "CLI version 1.18.0"}, "hooks=true ctk=" + ctk},
	} {
		h := hosttest.New(t, c.files)
		for bus, driver := range strings.Split(c.drivers, ",") {
			hosttest.Write(t, h, nvidiaFunction(bus, "2330", "030200", driver))
		}
		h.Runner = func(_ context.Context, command host.Command) (string, error) {
			if out, ok := c.programs[strings.Join(command.Args, " ")]; ok {
				return out, nil
			}
			return "", errors.New("failed")
		}
		cards, err := h.PCIFunctions(func(string) bool { return true })
		if err != nil {
			t.Fatal(err)
		}
		facts, err := nvidia(t.Context(), h, slices.DeleteFunc(cards, func(f host.PCIFunction) bool { return f.Class != "030200" }))
		if err != nil {
			t.Fatal(err)
		}
		for pair := range strings.FieldsSeq(c.want) {
			if fact, want, _ := strings.Cut(pair, "="); facts["nvidia."+fact] != want {
				t.Errorf("%s: nvidia.%s is %q, want %q", name, fact, facts["nvidia."+fact], want)
			}
		}
	}
}
